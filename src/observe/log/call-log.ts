import { LRUCache } from 'lru-cache';
import { type LogFields, type Logger, printable } from '../../base/logger.js';
import { objectKey, type WatchFailure } from '../../kube/call.js';
import { describeObject } from '../../kube/request-info.js';
import type { Observation } from '../calls/observation.js';
import { isPodStream } from '../hiding/redact.js';

/** A refusal that has not come for this long is news again. */
const REFUSALS = { max: 1000, ttl: 60_000, updateAgeOnHas: true };
/** An outage changes its words as it goes on, as from a reset to a refused connection. */
const MAX_REASONS = 3;

interface Outage {
  readonly reasons: Set<string>;
  failedCalls: number;
}

function formatDuration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)}ms` : `${(ms / 1000).toFixed(1)}s`;
}

function lineOf(seen: Observation): string {
  const { context, verb, method, status, durationMs, dryRun, cached, error, caller } = seen.call;
  const outcome = `${status || 'no answer'} ${formatDuration(durationMs)}`;
  const remarks = `${dryRun ? ' (dry run)' : ''}${cached ? ' (warm)' : ''}${seen.isAlarming ? `: ${error}` : ''}`;
  return `${context} ${verb || method} ${describeObject(seen.info)} ${outcome}${remarks}${caller && ` [${caller}]`}`;
}

/** The JSON log has a time of its own. */
function fieldsOf({ call }: Observation): LogFields {
  return Object.fromEntries(Object.entries(call).filter(([name, value]) => name !== 'time' && value !== ''));
}

/** One line for each write and each failure. Reads, Lease renewals and failures that are no news are for the debug level. */
export class CallLog {
  readonly #logger: Logger;
  /** By context. */
  readonly #outages = new Map<string, Outage>();
  readonly #refusals = new LRUCache<string, true>(REFUSALS);

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** Whether even a read that succeeds may get a line. */
  get wantsEveryCall(): boolean {
    return this.#outages.size > 0 || (this.#logger.isDebugEnabled?.() ?? true);
  }

  add(seen: Observation, isExplained: boolean): void {
    const isRepeat = this.#repeatsOutage(seen) || this.#repeatsRefusal(seen);
    const isNotable = (seen.failed || seen.kind === 'write') && !isExplained;
    const level = isRepeat ? 'debug' : seen.isAlarming ? 'warn' : isNotable ? 'info' : 'debug';
    if (level !== 'debug' || (this.#logger.isDebugEnabled?.() ?? true))
      this.#logger[level](printable(lineOf(seen)), fieldsOf(seen));
  }

  addWatchFailure(seen: Observation, { status, error }: WatchFailure): void {
    const { context, caller } = seen.call;
    const line = `${context} watch ${describeObject(seen.info)} ended with ${status}: ${error}${caller && ` [${caller}]`}`;
    // A watch that has expired is routine: the client lists again.
    this.#logger[status === 410 ? 'info' : 'warn'](printable(line), { ...fieldsOf(seen), status, error });
  }

  #repeatsOutage({ call: { context, error, path }, cluster }: Observation): boolean {
    const known = this.#outages.get(context);
    if (cluster === 'answered' && known) {
      this.#outages.delete(context);
      if (known.failedCalls > known.reasons.size)
        this.#logger.info(printable(`${context} answers again, after ${known.failedCalls} failed calls`), {
          context,
        });
    }
    if (cluster !== 'away') return false;
    const outage = known ?? { reasons: new Set(), failedCalls: 0 };
    this.#outages.set(context, outage);
    outage.failedCalls++;
    const reason = error.replaceAll(path, '');
    if (outage.reasons.has(reason) || outage.reasons.size >= MAX_REASONS) return true;
    outage.reasons.add(reason);
    return false;
  }

  /** A client tries an exec in two protocols, and an operator tries again and again. */
  #repeatsRefusal({ call, info, isAlarming }: Observation): boolean {
    if (!isAlarming || !isPodStream(info)) return false;
    const key = [objectKey(call), call.subresource, call.error].join(' ');
    if (this.#refusals.has(key)) return true;
    this.#refusals.set(key, true);
    return false;
  }
}
