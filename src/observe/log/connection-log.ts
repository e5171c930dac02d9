import { type Logger, printable } from '../../base/logger.js';
import type { Connection } from '../connection.js';

/** Whoever makes a connection tells of its start, and of what went wrong. */
export function logItsEnd(connection: Connection, logger: Logger): void {
  if ('refusal' in connection) return;
  const [{ direction, destination, stream }, start] = [connection, performance.now()];
  stream.once('close', () => {
    const what = `${direction === 'in' ? "the cluster's" : 'the'} connection to ${destination}`;
    const bytes = `${stream.bytesWritten} bytes to it, ${stream.bytesRead} back`;
    logger.debug(printable(`${what} ended after ${Math.round(performance.now() - start)}ms: ${bytes}`));
  });
}
