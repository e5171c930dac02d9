import { onAbort } from '../../base/abort.js';
import { KdevproxyError } from '../../base/errors.js';
import { printable } from '../../base/logger.js';
import { Ring } from '../../base/ring.js';
import {
  checkWaitOptions,
  inWords,
  mayGoUnawaited,
  type WaitOptions,
  withinLimit,
} from '../../base/waiting.js';
import type { Call, CallMatch } from '../../kube/call.js';
import { describeObject } from '../../kube/request-info.js';
import { conditionsOf, type Vocabulary } from './call-match.js';

const NEAREST_CALLS = 5;
const CLOSED = 'the proxy was closed before a matching call came';

export interface HistoryParts extends Vocabulary {
  /** How many calls to remember. */
  readonly keep: number;
  /** A sentence on how the operator has fared, if this proxy runs one. */
  readonly operatorState: () => string | undefined;
}

function describeCall(call: Call, isEarlier: boolean): string {
  const { context, verb, status, error, caller } = call;
  const outcome = `${status || 'no answer'}${error && `: ${error}`}${caller && ` [${caller}]`}`;
  const line = `${context} ${verb} ${describeObject({ ...call, ambiguous: false })} ${outcome}`;
  return printable(`  ${line}${isEarlier ? ' (before the wait began)' : ''}`);
}

/** The calls so far and the wait for the next, for tests that use the library. */
export class History {
  readonly #parts: HistoryParts;
  readonly #calls: Ring<Call>;
  /** Each is offered every call, and nothing when the proxy closes. */
  readonly #waiters = new Set<(call: Call | undefined) => void>();
  #lastId = 0;
  #closed = false;

  constructor(parts: HistoryParts) {
    this.#parts = parts;
    this.#calls = new Ring(parts.keep);
  }

  get isListening(): boolean {
    return this.#parts.keep > 0 || this.#waiters.size > 0;
  }

  add(call: Call): void {
    this.#lastId = call.id;
    this.#calls.push(call);
    for (const waiter of this.#waiters) waiter(call);
  }

  calls(match: CallMatch = {}): Call[] {
    return this.#calls.toArray().filter(this.#predicateOf(match));
  }

  next(match: CallMatch = {}, options: WaitOptions = {}): Promise<Call> {
    return mayGoUnawaited(this.#wait(match, options));
  }

  /** The error for a wait that came to nothing. It adds the calls that are most like `match`, and the operator's state. */
  failedWait(summary: string, match: CallMatch, { hint = '', afterId = 0 } = {}): KdevproxyError {
    // A test's own function is not called again: it may count, or throw.
    const conditions = typeof match === 'function' ? [] : conditionsOf(match, this.#parts);
    const nearest = this.#calls
      .toArray()
      .map((call) => ({ call, met: conditions.filter((condition) => condition(call)).length }))
      .toSorted((a, b) => a.met - b.met)
      .slice(-NEAREST_CALLS)
      .map(({ call }) => call)
      .toSorted((a, b) => a.id - b.id)
      .map((call) => describeCall(call, call.id <= afterId));
    const heading = nearest.length > 0 ? 'The nearest calls:' : '';
    return this.#aborted([summary, heading, ...nearest], hint || undefined);
  }

  close(): void {
    this.#closed = true;
    for (const waiter of this.#waiters) waiter(undefined);
  }

  #aborted(lines: readonly string[], hint?: string): KdevproxyError {
    const message = [...lines, this.#parts.operatorState()].filter(Boolean).join('\n');
    return new KdevproxyError('ABORTED', message, { hint });
  }

  #predicateOf(match: CallMatch): (call: Call) => boolean {
    const conditions = conditionsOf(match, this.#parts);
    return (call) => conditions.every((condition) => condition(call));
  }

  async #wait(match: CallMatch, options: WaitOptions): Promise<Call> {
    const matches = this.#predicateOf(match);
    const { timeoutMs } = checkWaitOptions(options);
    if (this.#closed) throw this.#aborted([CLOSED]);

    const afterId = this.#lastId;
    const hint = 'Call nextCall() before the step that causes the call; calls() has the earlier ones.';
    const lateError = () =>
      this.failedWait(`no call matched ${inWords(match)} within ${timeoutMs} ms`, match, { hint, afterId });
    return withinLimit(options, lateError, (givenUp) => this.#firstThat(matches, givenUp));
  }

  #firstThat(matches: (call: Call) => boolean, givenUp: AbortSignal): Promise<Call> {
    return new Promise((resolve, reject) => {
      const waiter = (call: Call | undefined) => {
        try {
          if (!call) throw this.#aborted([CLOSED]);
          if (!matches(call)) return;
          resolve(call);
        } catch (error) {
          reject(error);
        }
        this.#waiters.delete(waiter);
      };
      this.#waiters.add(waiter);
      onAbort(givenUp, () => this.#waiters.delete(waiter));
    });
  }
}
