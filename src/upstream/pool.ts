import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import { KdevproxyError } from '../base/errors.js';
import type { LineClient, MakeClient } from './line.js';

/** Supplies the byte stream to the server, TLS included. */
export type Connect = (signal: AbortSignal) => Promise<Duplex>;

const MAX_IDLE = 128;

export interface Line {
  readonly kind: MakeClient;
  readonly client: LineClient;
  readonly generation: number;
  socket: Duplex | undefined;
  /** The socket on which the server last showed who it is. */
  checked: Duplex | undefined;
  /** While it is being checked, it stays with the call that waits for it. */
  isReserved: boolean;
  /** False for a write whose connection was checked: another one might lead elsewhere. */
  mayConnect: boolean;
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
  readonly #idle = new Map<MakeClient, Line[]>();
  #generation = 0;

  constructor(origin: string, connect: Connect) {
    this.#origin = origin;
    this.#connect = connect;
    setMaxListeners(0, this.#closing.signal);
  }

  take(kind: MakeClient): Line {
    return this.#idle.get(kind)?.pop() ?? this.takeNew(kind);
  }

  takeNew(kind: MakeClient): Line {
    const client = kind(this.#origin, () => this.#open(line));
    const line: Line = {
      kind,
      client,
      generation: this.#generation,
      socket: undefined,
      checked: undefined,
      isReserved: false,
      mayConnect: true,
    };
    return line;
  }

  giveBack(line: Line): void {
    if (line.isReserved) return;
    let idle = this.#idle.get(line.kind);
    if (!idle) this.#idle.set(line.kind, (idle = []));
    if (line.generation === this.#generation && idle.length < MAX_IDLE) idle.push(line);
    else this.drop(line);
  }

  drop(line: Line): void {
    // Deferred, because we are usually inside a callback of this client's parser.
    queueMicrotask(() => void line.client.destroy());
  }

  /** Connections made so far take no new request. */
  retire(): void {
    this.#generation++;
    for (const line of [...this.#idle.values()].flat()) this.drop(line);
    this.#idle.clear();
  }

  close(): void {
    this.#closing.abort();
    this.retire();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #open(line: Line): Promise<Duplex> {
    const { signal } = this.#closing;
    signal.throwIfAborted();
    if (!line.mayConnect) throw closedAfterCheck();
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
    });
    return socket;
  }
}

function closedAfterCheck(): KdevproxyError {
  return new KdevproxyError(
    'UNREACHABLE',
    "the write was not sent: the server closed the connection on which the cluster's UID was checked",
    { hint: 'Try again. If it keeps failing, turn keep-alive on in the proxy in front of the cluster.' },
  );
}
