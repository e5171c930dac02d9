import { explain } from '../../base/errors.js';
import { Ring } from '../../base/ring.js';
import type { Connection } from '../connection.js';
import type { ConnectionList, ConnectionRow } from './protocol.js';

/** Of each kind: open, closed and failed. So a flood of good connections pushes out no refusal. */
const KEPT = 60;

/** The connections that the page shows. An open one is held only for as long as its stream is. */
export class Connections {
  readonly #open = new Set<() => ConnectionRow>();
  readonly #closed = new Ring<ConnectionRow>(KEPT);
  readonly #failed = new Ring<ConnectionRow>(KEPT);
  #count = 0;

  add(connection: Connection): void {
    const { direction, destination, ledTo } = connection;
    const begun = { id: ++this.#count, time: new Date().toISOString(), direction, destination, ledTo };
    if ('refusal' in connection) return this.#failed.push({ ...begun, error: connection.refusal });
    const [{ stream }, start] = [connection, performance.now()];
    const soFar = () => ({ ...begun, bytes: { sent: stream.bytesWritten, received: stream.bytesRead } });
    const end = () => {
      this.#open.delete(soFar);
      const row = { ...soFar(), durationMs: performance.now() - start };
      if (stream.errored) this.#failed.push({ ...row, error: explain(stream.errored) });
      else this.#closed.push(row);
    };
    this.#open.add(soFar);
    if (stream.closed) end();
    else stream.once('close', end);
  }

  list(): ConnectionList {
    const open = [...this.#open].slice(-KEPT).map((soFar) => soFar());
    const ended = [...this.#failed.toArray(), ...this.#closed.toArray()].toSorted((a, b) => a.id - b.id);
    return { count: this.#count, rows: [...ended, ...open].toReversed() };
  }
}
