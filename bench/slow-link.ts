// A VPN on loopback: a TCP relay with a delay and a rate. It loses no packet and has no slow start.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** What one connection may have under way in one direction, like Linux's largest TCP window. */
const WINDOW_BYTES = 4 * 1024 * 1024;
/** Connections take turns of this size, so a download does not queue a small call behind its whole window. */
const TURN_BYTES = 16 * 1024;

export interface LinkOptions {
  /** The far end's port on 127.0.0.1. */
  readonly port: number;
  readonly roundTripMs?: number;
  /** For each direction, shared by all connections. */
  readonly megabits?: number;
}

export interface LinkCounts {
  /** Bytes towards the far end, and from it. */
  up: number;
  down: number;
  connections: number;
}

interface Piece {
  readonly bytes: number;
  /** When it reached the link. */
  readonly since: number;
  readonly deliver: () => void;
}

/** One direction of the link. */
class Wire {
  readonly #delayMs: number;
  readonly #bytesPerMs: number;
  /** A queue for each sender, in the order of their turns. */
  readonly #waiting = new Map<Socket, Piece[]>();
  readonly #flying: { readonly due: number; readonly deliver: () => void }[] = [];
  #freeAt = 0;

  constructor(delayMs: number, megabits: number) {
    this.#delayMs = delayMs;
    this.#bytesPerMs = megabits * 125;
  }

  send(from: Socket, piece: Piece): void {
    if (!this.#isBusy) setTimeout(() => this.#advance(), 1);
    const queue = this.#waiting.get(from) ?? [];
    this.#waiting.set(from, queue);
    queue.push(piece);
  }

  get #isBusy(): boolean {
    return this.#waiting.size > 0 || this.#flying.length > 0;
  }

  /** Works from the clock, so that a late timer delays the link but does not narrow it. */
  #advance(): void {
    const now = performance.now();
    for (const [from, queue] of this.#waiting) {
      if (this.#freeAt > now) break;
      const { bytes, since, deliver } = queue.shift()!;
      this.#waiting.delete(from);
      if (queue.length > 0) this.#waiting.set(from, queue);
      this.#freeAt = Math.max(this.#freeAt, since) + bytes / this.#bytesPerMs;
      this.#flying.push({ due: this.#freeAt + this.#delayMs, deliver });
    }
    while (this.#flying[0] && this.#flying[0].due <= now) this.#flying.shift()!.deliver();
    if (this.#isBusy) setTimeout(() => this.#advance(), 1);
  }
}

/** `notBefore` holds the first bytes back, for the round trip of TCP's handshake. */
function carry(from: Socket, to: Socket, wire: Wire, count: (bytes: number) => void, notBefore = 0): void {
  let underWay = 0;
  const send = (bytes: number, deliver: () => void) =>
    wire.send(from, { bytes, since: performance.now(), deliver });
  const sendData = (piece: Buffer) =>
    send(piece.length, () => {
      count(piece.length);
      to.write(piece, () => (underWay -= piece.length) < WINDOW_BYTES && from.resume());
    });
  from.on('error', () => {}).on('end', () => send(0, () => to.end()));
  from.on('close', () => send(0, () => to.destroySoon()));
  const start = () =>
    from.on('data', (chunk: Buffer) => {
      for (let at = 0; at < chunk.length; at += TURN_BYTES) sendData(chunk.subarray(at, at + TURN_BYTES));
      if ((underWay += chunk.length) >= WINDOW_BYTES) from.pause();
    });
  setTimeout(start, notBefore);
}

export async function startSlowLink({ port, roundTripMs = 60, megabits = 50 }: LinkOptions) {
  const counts: LinkCounts = { up: 0, down: 0, connections: 0 };
  const [up, down] = [new Wire(roundTripMs / 2, megabits), new Wire(roundTripMs / 2, megabits)];
  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    const far = connect({ host: '127.0.0.1', port, allowHalfOpen: true, noDelay: true });
    for (const socket of [near, far]) sockets.add(socket.on('close', () => sockets.delete(socket)));
    counts.connections++;
    carry(near, far, up, (bytes) => (counts.up += bytes), roundTripMs);
    carry(far, near, down, (bytes) => (counts.down += bytes));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    /** Connect here, on 127.0.0.1. */
    port: (server.address() as AddressInfo).port,
    /** What has crossed since the last call. */
    takeCounts(): LinkCounts {
      const taken = { ...counts };
      Object.assign(counts, { up: 0, down: 0, connections: 0 });
      return taken;
    },
    async close(): Promise<void> {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), 'close');
    },
  };
}
