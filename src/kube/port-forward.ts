// The client's side of port-forward: one SPDY session for each Pod, and in it two streams for each connection.
import { randomBytes } from 'node:crypto';
import { Duplex, finished } from 'node:stream';
import { abortedError, KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import { readBody } from './body.js';
import { apiError } from './client.js';
import type { Handler } from './handler.js';
import { parseRequestInfo } from './request-info.js';
import { SpdySession } from './spdy/session.js';
import { messageBytes, textFrameHead } from './websocket.js';

const PROTOCOL = 'portforward.k8s.io';
const OPEN_MS = 30_000;
/** A session that answers no ping has lost its network, as when a laptop wakes. TCP takes minutes to notice. */
const [PING_MS, SILENT_MS] = [5000, 12_000];
/** SPDY has no flow control here. A reader that is further behind than this stops all connections of its session. */
const READ_AHEAD_BYTES = 64 * 1024 * 1024;
const IDLE_MS = 10 * 60_000;
const [WHOLE_BINARY, IS_MASKED, NO_MASK] = [0x82, 0x80, Buffer.alloc(4)];

export interface PodName {
  readonly namespace: string;
  readonly name: string;
  /** Tells a StatefulSet's Pod from the one that had its name before. */
  readonly uid?: string | undefined;
}

/** It counts its bytes as a `net.Socket` does. */
export type PodConnection = Duplex & { bytesRead: number; bytesWritten: number };

/** The bytes of a WebSocket's messages. A client must mask them, and a mask of zeros changes nothing. */
function insideWebSocket(tunnel: Duplex): Duplex {
  const inner = new Duplex({
    read: () => void tunnel.resume(),
    write(bytes: Buffer, _, sent) {
      const head = textFrameHead(bytes.length);
      head.set([WHOLE_BINARY, head[1]! | IS_MASKED]);
      tunnel.write(Buffer.concat([head, NO_MASK, bytes]), sent);
    },
    destroy: (error, done) => (tunnel.destroy(), done(error)),
  });
  const read = messageBytes((bytes) => inner.push(bytes) || tunnel.pause());
  const end = () => inner.push(null);
  tunnel.on('data', read).on('error', ignore).on('end', end).on('close', end);
  return inner;
}

/** Every API server takes the first, and so does Rancher. Some load balancers pass on only the second. */
const WAYS = [
  {
    method: 'POST',
    upgrade: 'SPDY/3.1',
    headers: () => ['X-Stream-Protocol-Version', PROTOCOL],
    unwrap: (tunnel: Duplex) => tunnel,
  },
  {
    method: 'GET',
    upgrade: 'websocket',
    headers: () =>
      Object.entries({
        'Sec-WebSocket-Version': '13',
        'Sec-WebSocket-Key': randomBytes(16).toString('base64'),
        'Sec-WebSocket-Protocol': `SPDY/3.1+${PROTOCOL}`,
      }).flat(),
    unwrap: insideWebSocket,
  },
];

class Session {
  readonly #tunnel: Duplex;
  readonly #spdy: SpdySession;
  readonly #idle = setTimeout(() => this.#retire(), IDLE_MS).unref();
  #requests = 0;
  #connections = 0;
  #isRetired = false;
  /** By the clock that goes on while a laptop sleeps. */
  #heardAt = Date.now();

  constructor(tunnel: Duplex) {
    this.#tunnel = tunnel;
    this.#spdy = new SpdySession(tunnel);
    const pings = setInterval(() => this.#spdy.ping(), PING_MS).unref();
    tunnel.on('data', () => (this.#heardAt = Date.now()));
    tunnel.on('close', () => [pings, this.#idle].forEach(clearTimeout));
  }

  /** Whether a new connection would get through. */
  isFit(): boolean {
    if (this.#tunnel.isPaused() || Date.now() - this.#heardAt > SILENT_MS) this.#retire();
    return !this.#isRetired && !this.#tunnel.destroyed;
  }

  connect(port: number): PodConnection {
    const ids = { port: String(port), requestid: String(this.#requests++) };
    const open = (streamtype: string) => this.#spdy.open(new Map(Object.entries({ ...ids, streamtype })));
    const [failure, data] = [open('error').end(), open('data')];
    let [reason, isUnanswered, isOver] = ['', false, false];
    this.#connections++;
    this.#idle.refresh();

    const uncounted = new Duplex({
      readableHighWaterMark: READ_AHEAD_BYTES,
      read: () => void data.resume(),
      write(bytes: Buffer, _, sent) {
        if (bytes.length === 0) return sent();
        isUnanswered = true;
        connection.bytesWritten += bytes.length;
        if (isOver) sent();
        else data.write(bytes, () => sent());
      },
      final: (sent) => void data.end(() => sent()),
      destroy: (error, done) => {
        for (const stream of [data, failure]) stream.destroy();
        if (--this.#connections === 0 && this.#isRetired) this.close();
        done(error);
      },
    }).on('error', ignore);
    const connection: PodConnection = Object.assign(uncounted, { bytesRead: 0, bytesWritten: 0 });
    const fail = (message: string) => connection.destroy(new KdevproxyError('UNREACHABLE', message));

    failure
      .on('data', (text: Buffer) => {
        reason ||= text.toString();
        this.#retire();
      })
      // The runtime has finished with the connection, or we have.
      .on('close', () => {
        // It stops reading a fifth of the session's streams over bytes that came too late.
        if (isUnanswered) this.#retire();
        isOver = true;
        // Or a caller that only writes would never learn of it.
        finished(connection, { writable: false }, () => connection.destroy());
      });
    data
      .on('data', (bytes: Buffer) => {
        isUnanswered = false;
        connection.bytesRead += bytes.length;
        if (!connection.push(bytes)) data.pause();
      })
      .on('end', () => (reason ? fail(reason) : connection.push(null)))
      .on('close', () => data.readableEnded || fail('the port-forward to the Pod was lost'));
    return connection;
  }

  close(): void {
    this.#tunnel.destroy();
  }

  /** Its connections go on, and new ones get another session. */
  #retire(): void {
    this.#isRetired = true;
    if (this.#connections === 0) this.#spdy.close();
  }
}

/** Connects to Pods' ports through the API server. With a session open, a connection costs no round trip. */
export class PortForwarder {
  readonly #handler: Handler;
  readonly #sessions = new Map<string, Promise<Session>>();
  readonly #tunnels = new Set<Duplex>();
  #ways = WAYS;
  #isClosed = false;

  constructor(handler: Handler) {
    this.#handler = handler;
  }

  /**
   * Rejects if the Pod cannot be reached, with an `API_ERROR` that has the `status` of a refusal. What goes wrong
   * later, such as a closed port or a lost session, destroys the connection with an error. Nobody has to listen.
   */
  async connect(pod: PodName, port: number): Promise<PodConnection> {
    return (await this.#sessionFor(pod)).connect(port);
  }

  /** Opens the Pod's session ahead of its first connection. */
  async prepare(pod: PodName): Promise<void> {
    await this.#sessionFor(pod);
  }

  close(): void {
    this.#isClosed = true;
    for (const tunnel of this.#tunnels) tunnel.destroy();
  }

  async #sessionFor(pod: PodName): Promise<Session> {
    const key = `${pod.namespace}/${pod.name}/${pod.uid}`;
    const known = this.#sessions.get(key);
    const session = known && (await known);
    if (session?.isFit()) return session;
    if (this.#sessions.get(key) !== known) return this.#sessionFor(pod);
    const forget = () => this.#sessions.get(key) === opening && this.#sessions.delete(key);
    const opening: Promise<Session> = this.#openTunnel(pod).then(
      (tunnel) => new Session(tunnel.on('close', forget)),
    );
    opening.catch(forget);
    this.#sessions.set(key, opening);
    return opening;
  }

  async #openTunnel({ namespace, name }: PodName): Promise<Duplex> {
    const target = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}/portforward`;
    const refusals: KdevproxyError[] = [];
    for (const way of this.#ways) {
      if (this.#isClosed) throw abortedError();
      const { method, upgrade } = way;
      const [headers, info] = [
        [...way.headers(), 'User-Agent', 'kdevproxy'],
        parseRequestInfo(method, target),
      ];
      const patience = new AbortController();
      const late = new KdevproxyError('UNREACHABLE', `port-forward to ${namespace}/${name} got no answer`);
      const timer = setTimeout(() => patience.abort(), OPEN_MS).unref();
      const response = await this.#handler({
        method,
        target,
        headers,
        upgrade,
        info,
        signal: patience.signal,
      })
        .catch((error: unknown) => Promise.reject(patience.signal.aborted ? late : error))
        .finally(() => clearTimeout(timer));
      if (response.tunnel) {
        this.#ways = [way, ...WAYS.filter((other) => other !== way)];
        return this.#keep(way.unwrap(response.tunnel));
      }
      const body = await readBody(response.body);
      const refusal = apiError(`port-forward to ${namespace}/${name}`, { ...response, body });
      // Where Kubernetes or a guard has judged the call itself, the other way gets the same.
      if ([401, 403, 404].includes(response.status) && body.includes('"Status"')) throw refusal;
      refusals.push(refusal);
    }
    throw refusals[0]!;
  }

  #keep(tunnel: Duplex): Duplex {
    this.#tunnels.add(tunnel.on('close', () => this.#tunnels.delete(tunnel)));
    return this.#isClosed ? tunnel.destroy() : tunnel;
  }
}
