import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import {
  connect,
  createSecureServer,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
  type SecureServerOptions,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { afterTest } from './cleanup.js';
import { configFor, listenForTest, save, serving } from './far-end.js';
import { PREFIX } from './proxied.js';

export type StreamScript = (stream: ServerHttp2Stream, head: IncomingHttpHeaders, raw: string[]) => unknown;

export function answerWith(stream: ServerHttp2Stream, text = '{}', head: OutgoingHttpHeaders = {}) {
  stream.respond(head);
  stream.resume().end(text);
}

/** A scripted server that speaks only HTTP/2, unless `options` say more. `seen` leaves out `/version`. */
export async function http2Cluster(script: StreamScript, options: SecureServerOptions = {}) {
  const seen: IncomingHttpHeaders[] = [];
  const sessions: ServerHttp2Session[] = [];
  const server = createSecureServer({ ...serving, maxSessionMemory: 1000, ...options });
  server.on('session', (session) => {
    sessions.push(session);
    session.on('stream', (stream, head, _, raw: string[] = []) => {
      stream.on('error', () => {});
      if (head[':path']!.endsWith('/version')) return answerWith(stream);
      seen.push(head);
      return script(stream, head, raw);
    });
  });
  const port = await listenForTest(server);
  const kubeconfigAt = (at: number) => save(configFor(`https://127.0.0.1:${at}${PREFIX}`));
  return { server, port, seen, sessions, kubeconfigAt, kubeconfig: kubeconfigAt(port) };
}

/** One HTTP/2 connection, made from a kubeconfig that we wrote. */
export function http2Client(kubeconfigPath: string) {
  const { clusters, users } = JSON.parse(readFileSync(kubeconfigPath, 'utf8'));
  const { server, 'certificate-authority-data': ca } = clusters[0].cluster;
  const session = connect(server, { ca: atob(ca), maxSessionMemory: 1000 }).on('error', () => {});
  afterTest(() => session.destroy());
  const authorization = `Bearer ${users[0].user.token}`;
  const start = (path: string, head: OutgoingHttpHeaders = {}, endStream = !head[':method']) =>
    session.request({ ':path': path, authorization, ...head }, { endStream }).on('error', () => {});
  async function open(path: string, head?: OutgoingHttpHeaders, body?: string | Buffer) {
    const stream = start(path, head, body === undefined);
    if (body !== undefined) stream.end(body);
    const [headers, , raw] = await once(stream, 'response');
    return { stream, status: headers[':status'], headers, raw };
  }
  async function send(...call: Parameters<typeof open>) {
    const answer = await open(...call);
    return { ...answer, body: await buffer(answer.stream) };
  }
  return { session, start, open, send };
}
