import { once } from 'node:events';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createServer as createPlainServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createSecureServer } from 'node:http2';
import { createServer } from 'node:https';
import type { AddressInfo, Server, Socket } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import { KdevproxyError } from '../../src/base/errors.js';
import { type CertificateAuthority, createAuthority, type KeyPair } from '../../src/base/pki/authority.js';
import { connect, type ConnectOptions } from '../../src/cluster/access.js';
import type { KubeconfigOptions } from '../../src/cluster/kubeconfig/options.js';
import { resolveRemotes } from '../../src/cluster/kubeconfig/resolve.js';
import type { ApiRequest, Handler } from '../../src/kube/handler.js';
import { parseRequestInfo } from '../../src/kube/request-info.js';
import { afterTest, closeAfterTest, tempFolder } from './cleanup.js';
import { keptLog } from './log.js';
import { ROOT } from './processes.js';

export let authority: CertificateAuthority;
export let serving: KeyPair;
export let alice: KeyPair;
export let bob: KeyPair;

// Not a top-level await: mocha would load such a file another way, with its own copy of the clean-up stack.
before(async () => {
  authority = await createAuthority('Far End CA');
  serving = await authority.issueServer(['127.0.0.1', '::1', 'localhost', 'cluster.test']);
  [alice, bob] = [await authority.issueClient('alice'), await authority.issueClient('bob')];
});

/** What a server learned from one request. */
export interface Seen {
  url: string;
  headers: IncomingMessage['headers'];
  /** The name in the client certificate. */
  client: string | undefined;
  serverName: string | undefined;
  resumed: boolean;
  body: Buffer;
}

/** Listens on loopback until the test ends, and gives the port. */
export async function listenForTest(server: Server, host = '127.0.0.1'): Promise<number> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, host), 'listening');
  afterTest(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}

interface FarEndOptions {
  /** `false` for plain HTTP. */
  tls?: KeyPair | false;
  host?: string;
  /** Offers HTTP/2 as well. */
  http2?: boolean;
}

/** A server that records who calls. It answers like `/version` until a test sets `answer`, and echoes upgrades. */
export async function startFarEnd({ tls = serving, host = '127.0.0.1', http2 }: FarEndOptions = {}) {
  const seen: Seen[] = [];
  const script = {
    answer: (_: Seen, response: ServerResponse): unknown =>
      response.end('{"major":"1","minor":"34","gitVersion":"v1.34.3"}'),
  };
  async function serve(request: IncomingMessage, response: ServerResponse) {
    const socket = request.socket as Partial<TLSSocket>;
    const call = {
      url: request.url!,
      headers: request.headers,
      client: socket.getPeerCertificate?.().subject?.CN as string | undefined,
      serverName: (socket as any).servername || undefined,
      resumed: !!socket.isSessionReused?.(),
      body: await buffer(request).catch(() => Buffer.alloc(0)),
    };
    seen.push(call);
    if (response.headersSent) return;
    response.setHeader('content-type', 'application/json');
    script.answer(call, response);
  }
  const asking = { requestCert: true, rejectUnauthorized: false, ca: authority.cert };
  const create = http2 ? (createSecureServer as unknown as typeof createServer) : createServer;
  const secure = { ...tls, ...asking, allowHTTP1: true };
  const server = tls ? create(secure, serve) : createPlainServer(serve);
  server.on('upgrade', (_, socket) => {
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n');
    socket.on('error', () => {}).pipe(socket);
  });
  const port = await listenForTest(server, host);
  const origin = `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`;
  return Object.assign(script, {
    server,
    port,
    origin,
    seen,
    tokens: () => seen.map(({ headers }) => headers.authorization?.replace('Bearer ', '')),
    /** From now on, any token for which `isGood` is false gets a 401. */
    acceptOnly(isGood: (token: string, call: Seen) => boolean) {
      script.answer = (call, response) =>
        response.writeHead(isGood(call.headers.authorization?.slice(7) ?? '', call) ? 200 : 401).end('{}');
    },
  });
}

export type FarEnd = Awaited<ReturnType<typeof startFarEnd>>;

/** A kubeconfig with one context, `dev`, that trusts the far end. */
export function configFor(server: string, user: object | null = { token: 'first' }, cluster: object = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'dev',
    clusters: [
      { name: 'c', cluster: { server, 'certificate-authority-data': btoa(authority.cert), ...cluster } },
    ],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'dev', context: { cluster: 'c', user: 'u' } }],
  };
}

export const certificateFields = ({ cert, key }: KeyPair) => ({
  'client-certificate-data': btoa(cert),
  'client-key-data': btoa(key),
});

/** Writes by rename, as editors and Rancher's command do. Gives the path. */
export function save(content: object | string, path = join(tempFolder(), 'config')): string {
  writeFileSync(`${path}.new`, typeof content === 'string' ? content : JSON.stringify(content));
  renameSync(`${path}.new`, path);
  return path;
}

/** A connection that is closed after the test, and what it logs. */
export async function connectTo(config: object | string, options: ConnectOptions & KubeconfigOptions = {}) {
  const kubeconfig = typeof config === 'string' ? config : save(config);
  const { lines: log, logger } = keptLog();
  const { remotes } = await resolveRemotes({ kubeconfig, ...options });
  const connection = closeAfterTest(await connect(remotes[0]!, { logger, ...options }));
  const status = async (path = '/version') => (await connection.unguardedClient.send('GET', path)).status;
  return { connection, kubeconfig, log, status };
}

export function send(handler: Handler, method: string, target: string, rest: Partial<ApiRequest> = {}) {
  return handler({
    method,
    target,
    headers: [],
    info: parseRequestInfo(method, target),
    signal: new AbortController().signal,
    ...rest,
  });
}

export async function failureOf(work: Promise<unknown>): Promise<KdevproxyError> {
  const outcome = await work.then(
    () => new Error('expected a failure, but it succeeded'),
    (error) => error,
  );
  if (outcome instanceof KdevproxyError) return outcome;
  throw outcome;
}

/** For changes that raise no event that a test could wait on. */
export async function eventually(isThere: () => unknown): Promise<void> {
  const deadline = Date.now() + 40_000;
  while (!(await isThere())) {
    if (Date.now() > deadline) throw new Error(`never came true: ${isThere.toString()}`);
    await sleep(25);
  }
}

/** Sets variables of this process until the test ends. */
export function setEnv(variables: Record<string, string | undefined>): void {
  const assign = (name: string, value: string | undefined) =>
    value === undefined ? delete process.env[name] : (process.env[name] = value);
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    afterTest(() => assign(name, before));
    assign(name, value);
  }
}

/** A user whose exec plugin is `fixtures/plugins/from-folder.sh`. Its tokens are t1, t2 and so on. */
export function steeredPlugin(status: object = { token: 'tRUN' }, exec: object = {}) {
  const folder = tempFolder({ status: JSON.stringify(status), runs: '' });
  const command = `${ROOT}fixtures/plugins/from-folder.sh`;
  const apiVersion = 'client.authentication.k8s.io/v1beta1';
  return {
    user: { exec: { apiVersion, command, args: [folder], ...exec } },
    file: (name: string) => join(folder, name),
    set: (name: string, content: object | string = '') => save(content, join(folder, name)),
    runs: (): any[] =>
      readFileSync(join(folder, 'runs'), 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}
