import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import Client from 'undici/lib/dispatcher/client.js';
import { codeOf } from '../errors.js';
import { MAX_HEAD_BYTES } from '../kube/headers.js';

/** Supplies the byte stream to the server, TLS included. */
export type Connect = (signal: AbortSignal) => Promise<Duplex>;

const MAX_IDLE = 128;

/** Below the 60 s after which common load balancers drop an idle connection. */
const IDLE_MS = 30_000;

/** One HTTP/1.1 connection, made on demand, for one request at a time. */
export interface Line {
  readonly client: Client;
  readonly generation: number;
  socket: Duplex | undefined;
}

/**
 * Lends out connections, as many as are asked for. undici's own Pool searches all of its clients for each
 * request, which thousands of watches make quadratic.
 */
export class Pool {
  readonly #origin: string;
  readonly #connect: Connect;
  readonly #closing = new AbortController();
  readonly #sockets = new Set<Duplex>();
  #idle: Line[] = [];
  #generation = 0;
  #losses = 0;

  constructor(origin: string, connect: Connect) {
    this.#origin = origin;
    this.#connect = connect;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Grows whenever something else could have taken the server's place at its address. */
  get losses(): number {
    return this.#losses;
  }

  take(): Line {
    return this.#idle.pop() ?? this.takeNew();
  }

  takeNew(): Line {
    const line: Line = {
      generation: this.#generation,
      socket: undefined,
      client: new Client(this.#origin, {
        connect: (_, done) => void this.#open(line).then((socket) => done(null, socket), done),
        headersTimeout: 0,
        bodyTimeout: 0,
        keepAliveTimeout: IDLE_MS,
        keepAliveMaxTimeout: IDLE_MS,
        maxHeaderSize: MAX_HEAD_BYTES,
      }),
    };
    return line;
  }

  giveBack(line: Line): void {
    if (line.generation === this.#generation && this.#idle.length < MAX_IDLE) this.#idle.push(line);
    else this.drop(line);
  }

  drop(line: Line): void {
    // Deferred, because we are usually inside a callback of this client's parser.
    queueMicrotask(() => void line.client.destroy());
  }

  /** Connections made so far take no new request. */
  retire(): void {
    this.#generation++;
    for (const line of this.#idle.splice(0)) this.drop(line);
  }

  close(): void {
    this.#closing.abort();
    this.retire();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #open(line: Line): Promise<Duplex> {
    const { signal } = this.#closing;
    signal.throwIfAborted();
    const socket = await this.#connect(signal);
    // undici takes its own listeners off an upgraded socket.
    socket.on('error', () => {});
    if (signal.aborted) socket.destroy();
    signal.throwIfAborted();

    line.socket = socket;
    this.#sockets.add(socket);
    socket.once('close', () => {
      if (line.socket === socket) line.socket = undefined;
      this.#sockets.delete(socket);
      if (this.#sockets.size === 0 || !closedByUs(socket)) this.#losses++;
    });
    return socket;
  }
}

function closedByUs({ errored }: Duplex): boolean {
  return /^UND_ERR_(INFO|DESTROYED)$/.test(codeOf(errored) ?? '');
}
