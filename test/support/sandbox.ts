import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type IncomingHttpHeaders, type IncomingMessage, request as plainRequest } from 'node:http';
import { request } from 'node:https';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { json, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Backend, type FrontCluster, mintToken } from '../../src/sandbox/front/model.js';
import { openSandbox } from '../../src/sandbox/open.js';
import { afterRun, afterTest, tempFolder } from './cleanup.js';
import { addUser } from './rancher-users.js';

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  rules: [{ level: 'None', users: ['system:apiserver'] }, { level: 'Metadata' }],
};

/** Without its cache, an API server serves `sendInitialEvents` from an old etcd too. */
const WATCH_LIST_ON_ANY_ETCD = ['--watch-cache=false', '--feature-gates=WatchList=true'];

/** Sets properties until the current test ends. */
function changeForTest<T extends object>(object: T, changes: Partial<T>): void {
  const before = { ...object };
  afterTest(() => Object.assign(object, before));
  Object.assign(object, changes);
}

async function startShared() {
  const folder = tempFolder({ 'policy.json': JSON.stringify(AUDIT_POLICY) });
  const auditLog = (context: string) => join(folder, `${context}.log`);
  const starting = openSandbox({
    clusters: ['c-m-east', 'c-m-west'],
    apiServerFlags: (id) => [
      `--audit-policy-file=${join(folder, 'policy.json')}`,
      `--audit-log-path=${auditLog(id)}`,
      '--audit-log-mode=blocking',
      ...(id === 'c-m-west' ? WATCH_LIST_ON_ANY_ETCD : []),
    ],
  });
  // Also if the run ends meanwhile, or the servers would keep mocha alive.
  afterRun(() =>
    starting.then(
      ({ close }) => close(),
      () => {},
    ),
  );
  const sandbox = await starting;
  const { front, model, ca, token } = sandbox;
  const backends = new Map([...model.clusters].map(([id, { backend }]) => [id, backend]));
  const server = (context: string) => `${front.origin}/k8s/clusters/${context}`;

  return {
    kubeconfigPath: sandbox.kubeconfigPath,
    clusters: sandbox.clusters,
    origin: front.origin,
    ca,
    token,
    /** A cluster's URL at the front. */
    server,
    /** The URL, CA and token of a cluster's own API server, without the front. */
    apiServer: (context: string) => backends.get(context)!,
    /** A further token for the front. With a cluster's id, it is good only there and cannot list. */
    mintToken: (scope?: string) => mintToken(model, { scope }),
    addUser: addUser.bind(undefined, sandbox),
    expireToken: (minted: string) => void model.tokens.delete(minted),

    /** Until the test ends: another display name, state or backend (an `apiServer`), or no impersonation. */
    changeCluster: (id: string, changes: Partial<FrontCluster>) =>
      changeForTest(model.clusters.get(id)!, changes),
    /** Until the test ends: how many clusters a page of `/v3/clusters` holds. */
    setPageSize: (pageSize: number) => changeForTest(model, { pageSize }),
    /** Until the test ends: bodies of any size reach the API servers. */
    liftBodyLimit: () => changeForTest(model, { bodyLimit: () => Infinity }),
    /** Cuts every connection and refuses new ones, until `startFront` or the end of the test. */
    stopFront: async () => {
      afterTest(() => front.reopen());
      await front.close();
    },
    startFront: () => front.reopen(),
    restartFront: () => front.close().then(() => front.reopen()),

    /** From now on `c-m-west`, which has no cache, finds resource version 1 too old. */
    async forgetFirstVersions() {
      const where = { socketPath: sandbox.etcd.socketPath, path: '/v3/kv/compaction', agent: false };
      const [answer] = await once(
        plainRequest({ ...where, method: 'POST' }).end('{"revision":5}'),
        'response',
      );
      await text(answer);
    },

    /** The audit events so far. A call's `RequestReceived` event is there before its answer is sent. */
    auditEvents: (context: string): any[] =>
      readFileSync(auditLog(context), 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),

    /** Writes a kubeconfig with one context, `test`, and gives its path. */
    kubeconfigWith: ({
      cluster = {},
      user = { token },
    }: { cluster?: object; user?: object } = {}): string => {
      const east = { server: server('c-m-east'), 'certificate-authority-data': btoa(ca) };
      const config = {
        apiVersion: 'v1',
        kind: 'Config',
        clusters: [{ name: 'test', cluster: { ...east, ...cluster } }],
        users: [{ name: 'test', user }],
        contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
        'current-context': 'test',
      };
      return join(tempFolder({ config: JSON.stringify(config) }), 'config');
    },
  };
}

export type SharedSandbox = Awaited<ReturnType<typeof startShared>>;
let shared: Promise<SharedSandbox> | undefined;

/**
 * One sandbox for the whole run, with the contexts `local`, `c-m-east` (current) and `c-m-west`.
 * `c-m-west` always has WatchList, and the others only with a recent etcd.
 */
export const sharedSandbox = () => (shared ??= startShared());

export interface JsonAnswer {
  status: number;
  headers: IncomingHttpHeaders;
  /** Parsed if it is labelled as JSON, else text. */
  body: any;
}

type Headers = Record<string, string | string[]>;

/** A small client on Node's own HTTPS, so that it shares nothing with the code under test. */
export function jsonClient(where: Backend | Promise<Backend>) {
  /** Resolves with the head of the answer. */
  async function open(
    method: string,
    path: string,
    body?: unknown,
    extra?: Headers,
  ): Promise<IncomingMessage> {
    const { url, ca, token } = await where;
    const payload = Buffer.isBuffer(body) ? body : (JSON.stringify(body) ?? '');
    const length = !extra?.['transfer-encoding'] && { 'content-length': Buffer.byteLength(payload) };
    const content = payload && { 'content-type': 'application/json', ...length };
    const headers = { authorization: `Bearer ${token}`, 'user-agent': 'test-client', ...content, ...extra };
    const prefix = new URL(url).pathname.replace(/\/$/, '');
    const call = request(url, { method, path: prefix + path, ca, headers, agent: false });
    return (await once(call.end(payload), 'response'))[0];
  }
  async function send(...call: Parameters<typeof open>): Promise<JsonAnswer> {
    const answer = await open(...call);
    const body = await text(answer);
    const isJson = answer.headers['content-type']?.startsWith('application/json');
    return {
      status: answer.statusCode!,
      headers: answer.headers,
      body: isJson && body ? JSON.parse(body) : body,
    };
  }
  return {
    open,
    send,
    get: (path: string, headers?: Headers) => send('GET', path, undefined, headers),
    create: (collection: string, object: object) => send('POST', collection, object),
    /** A JSON merge patch. */
    patch: (path: string, changes: object) =>
      send('PATCH', path, changes, { 'content-type': 'application/merge-patch+json' }),
    delete: (path: string) => send('DELETE', path),
  };
}

/** Talks straight to one API server of the shared sandbox, as an administrator. No status is an error. */
export const direct = (context: string) =>
  jsonClient(sharedSandbox().then(({ apiServer }) => apiServer(context)));

/** What tells one cluster from another. */
export const uidOf = async (context: string) =>
  (await direct(context).get('/api/v1/namespaces/kube-system')).body.metadata.uid;

/** Creates a namespace with a new name, the same in each of the given clusters. */
export async function newNamespace(context = 'c-m-east', ...others: string[]): Promise<string> {
  const name = `test-${randomBytes(5).toString('hex')}`;
  for (const each of [context, ...others]) {
    const { status, body } = await direct(each).create('/api/v1/namespaces', { metadata: { name } });
    if (status !== 201) throw new Error(`cannot create a namespace in ${each}: ${body.message}`);
  }
  return name;
}

/** The cache of a new type answers 429 until it has started. */
async function openRead(context: string, target: string): Promise<IncomingMessage> {
  const deadline = Date.now() + 40_000;
  for (;;) {
    const answer = await direct(context).open('GET', target);
    if (answer.statusCode === 200) return answer;
    const body = await text(answer);
    if (answer.statusCode !== 429 || Date.now() > deadline) throw new Error(`cannot read ${target}: ${body}`);
    await sleep(50);
  }
}

/** Waits, through a watch, until the object at `path` exists and `matches`, and gives it. */
export async function until(
  context: string,
  path: string,
  matches: (object: any) => unknown = () => true,
): Promise<any> {
  const [, collection, name] = /^(.*)\/([^/]+)$/.exec(path)!;
  const target = `${collection}?fieldSelector=metadata.name%3D${name}`;
  // A watch alone would begin with what the server's cache holds, which can be older than the last write.
  const { items, metadata }: any = await json(await openRead(context, target));
  if (items[0] && matches(items[0])) return items[0];
  const from = `resourceVersion=${metadata.resourceVersion}`;
  const watch = await openRead(context, `${target}&watch=true&timeoutSeconds=50&${from}`);
  let last = JSON.stringify(items);
  try {
    for await (last of createInterface(watch)) {
      const { type, object } = JSON.parse(last);
      if (type !== 'ERROR' && type !== 'DELETED' && matches(object)) return object;
    }
  } finally {
    watch.on('error', () => {}).destroy();
  }
  throw new Error(`${path} in ${context} never got there; last seen: ${last}`);
}
