import type { Duplex } from 'node:stream';
import { ignore } from '../../base/ignore.js';

/** How long a peer may keep its side open after the other side has gone. */
const LINGER_MS = 30_000;

/** `end` would uncork it, and whoever has corked it wants its bytes to wait. */
const endInTurn = (socket: Duplex) =>
  socket.writableCorked ? socket.write('', () => socket.end()) : socket.end();

/** Closes without a reset, which would throw away what the peer has yet to read. */
export function closeGently(socket: Duplex, lingerMs = LINGER_MS): void {
  if (socket.destroyed) return;
  socket.unpipe().resume();
  const linger = () => {
    const timer = setTimeout(() => socket.destroy(), lingerMs).unref();
    socket.once('close', () => clearTimeout(timer));
  };
  if (socket.writableFinished) linger();
  else endInTurn(socket.once('finish', linger));
}

/** Closes one connection because the other has closed. */
type Follow = (open: Duplex, closed: Duplex) => void;

function forward(from: Duplex, to: Duplex, follow: Follow): void {
  const passOnTheRest = () => {
    from.unpipe(to);
    // A reset leaves bytes behind that had already arrived.
    const rest: unknown = from.read();
    if (rest && to.writable) to.write(rest);
    follow(to, from);
  };
  if (from.destroyed) return passOnTheRest();
  from.on('error', ignore).once('close', passOnTheRest);
  from.pipe(to, { end: false });
  if (from.readableEnded) endInTurn(to);
  else from.once('end', () => from.errored || endInTurn(to));
}

/** Joins two connections after an upgrade. Either may finish sending while the other goes on. */
export function splice(caller: Duplex, server: Duplex, follow: Follow = (open) => closeGently(open)): void {
  server.allowHalfOpen = true;
  forward(caller, server, follow);
  forward(server, caller, follow);
}
