import type { ClientHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { ignore } from '../../base/ignore.js';

/** The variables are client-go's. */
function seconds(variable: string, usual: number): number {
  const text = process.env[variable] ?? '';
  return /^\d+$/.test(text) ? Number(text) : usual;
}

/** Pings a quiet connection, and calls `onDead` if it stays quiet. Any byte counts, as a ping can wait behind a list. */
export function watchLiveness(
  session: ClientHttp2Session,
  socket: Socket,
  onDead: (reason: string) => void,
): void {
  const pingAfter = seconds('HTTP2_READ_IDLE_TIMEOUT_SECONDS', 20);
  const patience = seconds('HTTP2_PING_TIMEOUT_SECONDS', 15) || 15;
  if (pingAfter === 0) return;
  let [bytesRead, quietSeconds] = [0, 0];
  const timer = setInterval(() => {
    quietSeconds = socket.bytesRead === bytesRead ? quietSeconds + 1 : 0;
    bytesRead = socket.bytesRead;
    if (quietSeconds === pingAfter + patience)
      onDead(`the link is dead: a ping got no answer within ${patience} s`);
    if (quietSeconds !== pingAfter || session.destroyed) return;
    // After a GOAWAY, with watches still open, Node sends no ping. Settings must be answered too.
    if (session.closed) session.settings({ enablePush: false });
    else session.ping(ignore);
  }, 1000);
  socket.once('close', () => clearInterval(timer));
}
