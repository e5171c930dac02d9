import { describeObject } from '../../kube/request-info.js';
import type { LogFields, Logger } from '../../logger.js';
import { Recent } from '../../recent.js';
import type { Observation } from './observation.js';

/** One failure is printed this often in a row, and after that once a period. */
const FREE_REPEATS = 5;
const REPEAT_PERIOD_MS = 30_000;
const MAX_FAILURES = 2000;

/** Operators provoke these all the time, and their messages add nothing. */
const ROUTINE_FAILURES = new Set([404, 409]);

interface Repeats {
  printed: number;
  held: number;
  printedAt: number;
}

function formatDuration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)}ms` : `${(ms / 1000).toFixed(1)}s`;
}

function lineOf({ call, info }: Observation): string {
  const { context, verb, method, status, durationMs, dryRun, error } = call;
  const outcome = `${status || 'no answer'} ${formatDuration(durationMs)}${dryRun ? ' (dry run)' : ''}`;
  const reason = error && status !== 0 && !ROUTINE_FAILURES.has(status) ? `: ${error}` : '';
  return `${context} ${verb || method} ${describeObject(info)} ${outcome}${reason}`;
}

function fieldsOf({ call }: Observation): LogFields {
  const { time: _, ...fields } = call;
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== ''));
}

/** One line for each write and each failure. Reads and Lease renewals are for the debug level. */
export class CallLog {
  readonly #logger: Logger;
  readonly #now: () => number;
  readonly #failures = new Recent<string, Repeats>(MAX_FAILURES);

  constructor(logger: Logger, now = () => performance.now()) {
    this.#logger = logger;
    this.#now = now;
  }

  get showsEverything(): boolean {
    return this.#logger.isDebugEnabled?.() ?? true;
  }

  add(seen: Observation): void {
    const suffix = seen.failed ? this.#admitFailure(seen) : seen.kind === 'write' ? '' : undefined;
    if (suffix === undefined) {
      if (this.showsEverything) this.#logger.debug(lineOf(seen), fieldsOf(seen));
      return;
    }
    const level = seen.failed && !ROUTINE_FAILURES.has(seen.call.status) ? 'warn' : 'info';
    this.#logger[level](lineOf(seen) + suffix, fieldsOf(seen));
  }

  /** What to add to the failure's line, or nothing if it has been printed often enough. */
  #admitFailure({ call, info }: Observation): string | undefined {
    const key = `${call.context} ${call.verb} ${describeObject(info)} ${call.status}`;
    const now = this.#now();
    const repeats = this.#failures.get(key) ?? { printed: 0, held: 0, printedAt: now };
    this.#failures.set(key, repeats);

    const isDue = now - repeats.printedAt >= REPEAT_PERIOD_MS;
    if (!isDue && repeats.printed >= FREE_REPEATS) {
      repeats.held++;
      return undefined;
    }
    const { held } = repeats;
    repeats.printed = isDue && held === 0 ? 1 : repeats.printed + 1;
    repeats.held = 0;
    repeats.printedAt = now;
    if (held > 0) return ` (and ${held} more like it)`;
    return repeats.printed === FREE_REPEATS ? ` (repeats now show every ${REPEAT_PERIOD_MS / 1000} s)` : '';
  }
}
