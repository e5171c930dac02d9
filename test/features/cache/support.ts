import { randomBytes } from 'node:crypto';
import { on, once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { WebSocket } from 'ws';
import { startSlowLink } from '../../../bench/slow-link.js';
import type { ProxyOptions } from '../../../src/index.js';
import { parseProtobufObject, PROTOBUF } from '../../../src/kube/protobuf.js';
import { afterTest, closeAfterTest } from '../../support/cleanup.js';
import { CRDS } from '../../support/operator.js';
import { endpointOf, sandboxProxy } from '../../support/proxied.js';
import { direct, type jsonClient, sharedSandbox } from '../../support/sandbox.js';

export type Client = ReturnType<typeof jsonClient>;
export type Headers = Record<string, string>;

export const AS_PROTOBUF = { accept: `${PROTOBUF}, */*` };
export const STREAM =
  'watch=true&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan';

export const uniqueName = (prefix: string) => `${prefix}-${randomBytes(4).toString('hex')}`;
export const isProtobuf = ({ headers }: Pick<IncomingMessage, 'headers'>) =>
  !!headers['content-type']?.startsWith(PROTOBUF);

/** For what the server does a moment after a write, and tells no one of. */
export async function eventually(what: string, holds: () => Promise<unknown>): Promise<void> {
  for (const deadline = Date.now() + 30_000; !(await holds()); await sleep(20))
    if (Date.now() > deadline) throw new Error(`it never came true that ${what}`);
}

/** The server answers 429 while its own cache of a kind starts. */
export async function openWhenReady(client: Client, target: string, headers?: Headers) {
  let answer!: IncomingMessage;
  await eventually(`${target} is served`, async () => {
    answer = await client.open('GET', target, undefined, headers);
    return answer.statusCode !== 429 || !answer.resume();
  });
  return answer.on('error', () => {});
}

export async function read(client: Client, target: string, headers?: Headers) {
  const answer = await openWhenReady(client, target, headers);
  const sent = await buffer(answer);
  const bytes = answer.headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent;
  return {
    status: answer.statusCode,
    headers: answer.headers,
    bytes,
    json: () => JSON.parse(bytes.toString()),
  };
}

export function listMetaOf(list: Awaited<ReturnType<typeof read>>): {
  resourceVersion: string;
  continue?: string;
} {
  if (!isProtobuf(list)) return list.json().metadata;
  const meta = parseProtobufObject(list.bytes).object.message(1);
  return { resourceVersion: meta.string(2), continue: meta.string(3) };
}

/** Gives a function that reads a watch's frames up to the first that has `text` in it. */
export function frameReader(watch: IncomingMessage) {
  afterTest(() => watch.destroy());
  const chunks = watch[Symbol.asyncIterator]();
  let rest = Buffer.alloc(0);
  const frameEnd = () =>
    isProtobuf(watch) ? (rest.length < 4 ? 0 : 4 + rest.readUInt32BE()) : rest.indexOf('\n') + 1;
  return async (text: string): Promise<Buffer[]> => {
    const frames: Buffer[] = [];
    for (;;) {
      while (frameEnd() === 0 || frameEnd() > rest.length) {
        const { done, value } = await chunks.next();
        if (done) throw new Error(`the watch ended before ${text}: ${String(frames.at(-1)).slice(0, 300)}`);
        rest = Buffer.concat([rest, value]);
      }
      frames.push(rest.subarray(0, frameEnd()));
      rest = rest.subarray(frameEnd());
      if (frames.at(-1)!.includes(text)) return frames;
    }
  };
}

/** A watch over WebSocket, as fabric8 makes. `framesUntil` is as that of `frameReader`, with a message for a frame. */
export async function openWebSocket(kubeconfigPath: string, target: string, extra?: Headers) {
  const { url, ca, token } = endpointOf(kubeconfigPath);
  const headers = { authorization: `Bearer ${token}`, ...extra };
  const socket = new WebSocket(url + target, { ca, headers, origin: url });
  afterTest(() => socket.terminate());
  const messages = on(socket, 'message', { close: ['close'] });
  await once(socket, 'open');
  async function framesUntil(text: string): Promise<Buffer[]> {
    const frames: Buffer[] = [];
    for (;;) {
      const { done, value } = await messages.next();
      if (done) throw new Error(`the watch ended before ${text}`);
      if (value[1]) throw new Error('a message is not text');
      frames.push(value[0]);
      if (value[0].includes(text)) return frames;
    }
  }
  return { socket, framesUntil };
}

/** A kubeconfig whose calls cross a link that counts them. */
export async function linkTo(context: string, megabits = 10_000, roundTripMs = 0) {
  const { origin, kubeconfigWith } = await sharedSandbox();
  const link = closeAfterTest(
    await startSlowLink({ port: Number(new URL(origin).port), roundTripMs, megabits }),
  );
  const server = `https://127.0.0.1:${link.port}/k8s/clusters/${context}`;
  return { link, kubeconfig: kubeconfigWith({ cluster: { server } }) };
}

export async function cachingProxy(context: string, options: ProxyOptions = {}) {
  const started = await sandboxProxy({
    ...(!options.kubeconfig && { contexts: [context] }),
    cache: true,
    ...options,
  });
  const { proxy, api } = started;
  const wasWarm = () => proxy.calls().at(-1)!.cached;
  const list = async (target: string, headers?: Headers) => ({
    ...(await read(api, target, headers)),
    isWarm: wasWarm(),
  });
  return { ...started, wasWarm, list };
}

/** A user who may do to `resource` what `allow` last said. */
export async function newUser(context: string, group: string, resource: string) {
  const server = direct(context);
  const name = uniqueName('user');
  const RBAC = '/apis/rbac.authorization.k8s.io/v1';
  await server.create(`${RBAC}/clusterroles`, { metadata: { name } });
  await server.create(`${RBAC}/clusterrolebindings`, {
    metadata: { name },
    roleRef: { kind: 'ClusterRole', name },
    subjects: [{ kind: 'User', name }],
  });
  async function may(verb: string): Promise<boolean> {
    const spec = { user: name, resourceAttributes: { group, resource, verb } };
    return (await server.create('/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).body.status
      .allowed;
  }
  async function allow(...verbs: string[]): Promise<void> {
    const rules = [{ apiGroups: [group], resources: [resource], verbs: ['create', ...verbs] }];
    await server.patch(`${RBAC}/clusterroles/${name}`, { rules });
    for (const verb of ['list', 'watch'])
      await eventually('the role applies', async () => (await may(verb)) === verbs.includes(verb));
  }
  await allow('list', 'watch');
  return { name, headers: { 'impersonate-user': name }, allow };
}

/** A new kind `Widget` in a group of its own. */
export async function newWidgetKind(context: string) {
  const server = direct(context);
  const group = `${uniqueName('cache')}.example`;
  const crdPath = `${CRDS}/widgets.${group}`;
  const version = (name: string, properties = {}) => ({
    name,
    served: true,
    storage: name === 'v1',
    schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true, properties } },
  });
  await server.create(CRDS, {
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { plural: 'widgets', kind: 'Widget' },
      versions: [version('v1')],
    },
  });
  afterTest(() => server.delete(crdPath));
  const root = `/apis/${group}/v1`;
  await eventually('widgets are served', async () => (await read(server, `${root}/widgets`)).status === 200);
  return {
    group,
    root,
    crdPath,
    version,
    type: { apiVersion: `${group}/v1`, kind: 'Widget' },
    /** Returns before the server serves by it. */
    addDefault: (field: string) =>
      server.patch(crdPath, {
        spec: { versions: [version('v1', { [field]: { type: 'string', default: 'red' } })] },
      }),
  };
}
