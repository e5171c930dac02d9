import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { codeOf } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { poll } from '../../base/waiting.js';
import { closeGently, splice } from '../../http/listener/tunnel.js';
import type { Dial } from './dialer.js';

/** Time for the kernel to deliver what it still holds. A reset would throw that away. */
const LINGER_MS = 1000;
/** It holds nothing back of this many bytes, since they fit into the reader's own buffer. */
const WINDOW_BYTES = 32 * 1024;
/** At our exit, the wait for a caller's last bytes. */
const DRAINING = { pauseMs: 10, timeoutMs: 10_000 };
/** It ends after so many looks in a row that find its bytes stuck, or that find none. */
const [STUCK_LOOKS, QUIET_LOOKS] = [200, 5];

function reset(end: Duplex): void {
  if (end instanceof Socket && end.writable) end.resetAndDestroy();
  // Without an error, a stream of HTTP/2 would end plainly.
  else end.destroy('rstCode' in end ? new Error('reset') : undefined);
}

/** A failure arrives as a reset, or half an answer would pass for a whole one. */
function closeAlike(open: Duplex, closed: Duplex): void {
  const isWhole = closed.readableEnded && codeOf(closed.errored) !== 'ECONNRESET';
  if (isWhole || !open.writable) return closeGently(open, LINGER_MS);
  const waitMs = open instanceof Socket && open.bytesWritten > WINDOW_BYTES ? LINGER_MS : 0;
  open.unpipe().resume();
  open.write('', () => setTimeout(reset, waitMs, open).unref());
}

/** Node takes a reset that comes together with bytes for a plain end. An empty write brings it out. */
function checkEnd(end: Duplex): void {
  if (end instanceof Socket && end.writable && end.writableLength === 0) end.write('');
}

/** Joins a caller to what it has dialled, so that each sees the other as if nobody were between them. */
export function join(caller: Socket, far: Duplex): void {
  caller.setNoDelay().allowHalfOpen = true;
  for (const end of [caller, far]) end.once('end', () => checkEnd(end));
  splice(caller, far, closeAlike);
}

/** A program may send its last bytes and exit at once. Small talk is no reason to wait. */
function untilDrained(caller: Socket): Promise<unknown> {
  let [read, stuck, quiet] = [caller.bytesRead, 0, 0];
  const isDrained = () => {
    if (caller.bytesRead - read > WINDOW_BYTES) [stuck, quiet] = [0, 0];
    else if (caller.readableFlowing && !caller.readableEnded) quiet++;
    else [stuck, quiet] = [stuck + 1, 0];
    read = caller.bytesRead;
    return caller.destroyed || stuck > STUCK_LOOKS || quiet > QUIET_LOOKS;
  };
  return poll(isDrained, DRAINING);
}

/** The connections that came through one door. */
export class Links {
  readonly #callers = new Set<Socket>();
  readonly #farEnds = new Set<Duplex>();

  /** The caller is connected already, so a reset is the nearest thing to a refusal. */
  add(caller: Socket, dial: Dial): void {
    this.#callers.add(caller.on('error', ignore).on('close', () => this.#callers.delete(caller)));
    dial().then(
      (far) => {
        if (!far.destroyed) this.#farEnds.add(far.on('close', () => this.#farEnds.delete(far)));
        join(caller, far);
      },
      () => reset(caller),
    );
  }

  async close(): Promise<void> {
    await Promise.all([...this.#callers].map(untilDrained));
    for (const end of [...this.#callers, ...this.#farEnds]) end.destroy();
  }
}
