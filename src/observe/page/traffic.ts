import type { Call } from '../../kube/call.js';
import { hasFailed, type Second } from './protocol.js';

const SHOWN_SECONDS = 60;

const quietSecond = (): Second => ({ calls: 0, failed: 0, totalMs: 0, slowestMs: 0 });

export const currentSecond = (): number => Math.floor(performance.now() / 1000);

/** Counts every call for the plots, also those that are too many to list. */
export class Traffic {
  readonly #seconds = new Map<number, Second>();

  count(call: Call, now: number): void {
    let second = this.#seconds.get(now);
    if (!second) {
      this.#seconds.set(now, (second = quietSecond()));
      for (const old of this.#seconds.keys()) if (old < now - SHOWN_SECONDS) this.#seconds.delete(old);
    }
    second.calls++;
    if (hasFailed(call)) second.failed++;
    second.totalMs += call.durationMs;
    second.slowestMs = Math.max(second.slowestMs, call.durationMs);
  }

  before(now: number): Second[] {
    const first = now - SHOWN_SECONDS;
    return Array.from(
      { length: SHOWN_SECONDS },
      (_, index) => this.#seconds.get(first + index) ?? quietSecond(),
    );
  }
}
