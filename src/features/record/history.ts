import { inspect } from 'node:util';
import { onAbort } from '../../base/abort.js';
import { abortedError, KdevproxyError } from '../../base/errors.js';
import { isMapping } from '../../base/mapping.js';
import { Ring } from '../../base/ring.js';
import type { Call, CallMatch } from '../../kube/call.js';
import { checkOptionNames } from '../../options/check.js';

export interface WaitOptions {
  readonly signal?: AbortSignal | undefined;
  readonly timeoutMs?: number | undefined;
}

interface Waiter {
  offer(call: Call): void;
  fail(error: unknown): void;
}

/** Node fires a longer timer at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

const FIELD_TYPES = new Map<string, string>(
  Object.entries({
    id: 'number',
    time: 'string',
    context: 'string',
    verb: 'string',
    group: 'string',
    version: 'string',
    resource: 'string',
    subresource: 'string',
    namespace: 'string',
    name: 'string',
    method: 'string',
    path: 'string',
    query: 'string',
    dryRun: 'boolean',
    status: 'number',
    durationMs: 'number',
    error: 'string',
    caller: 'string',
    cached: 'boolean',
  } satisfies Record<keyof Call, string>),
);

const WAIT_OPTIONS = ['signal', 'timeoutMs'];

function badMatch(problem: string): KdevproxyError {
  return new KdevproxyError('INVALID_OPTION', problem, {
    hint: `Match by a function, or by the exact value of ${[...FIELD_TYPES.keys()].join(', ')}.`,
  });
}

/** A time limit that is passed over would leave a test waiting for ever. */
function checkWaitOptions(options: WaitOptions): WaitOptions {
  if (!isMapping(options)) {
    throw new KdevproxyError('INVALID_OPTION', `the options of nextCall() are ${inspect(options)}`, {
      hint: 'Give an object, such as { timeoutMs: 5000 }.',
    });
  }
  checkOptionNames(options, WAIT_OPTIONS);
  return options;
}

/** A misspelt field would match nothing, and a test that expects no such call would pass. */
function toPredicate(match: CallMatch): (call: Call) => boolean {
  if (typeof match === 'function') return match;
  if (!isMapping(match)) throw badMatch(`${inspect(match)} is no match for a call`);
  const wanted = Object.entries(match).filter(([, value]) => value !== undefined);
  for (const [field, value] of wanted) {
    const type = FIELD_TYPES.get(field);
    if (type === typeof value) continue;
    throw badMatch(type ? `a call's ${field} is a ${type}` : `a call has no field ${JSON.stringify(field)}`);
  }
  return (call) => wanted.every(([field, value]) => Reflect.get(call, field) === value);
}

const closedError = () => new KdevproxyError('ABORTED', 'the proxy was closed before a matching call came');

function lateError(match: CallMatch, timeoutMs: number): KdevproxyError {
  const wanted = inspect(match, { breakLength: Infinity });
  return new KdevproxyError('ABORTED', `no call matched ${wanted} within ${timeoutMs} ms`, {
    hint: 'Call nextCall() before the step that causes the call; calls() has the earlier ones.',
  });
}

/** The calls so far and the wait for the next, for tests that use the library. */
export class History {
  readonly #calls: Ring<Call>;
  readonly #keeps: boolean;
  readonly #waiters = new Set<Waiter>();
  #closed = false;

  constructor(keep: number) {
    this.#calls = new Ring(keep);
    this.#keeps = keep > 0;
  }

  get isListening(): boolean {
    return this.#keeps || this.#waiters.size > 0;
  }

  add(call: Call): void {
    this.#calls.push(call);
    for (const waiter of this.#waiters) waiter.offer(call);
  }

  calls(match: CallMatch = {}): Call[] {
    const matches = toPredicate(match);
    return this.#calls.toArray().filter((call) => matches(call));
  }

  next(match: CallMatch = {}, options: WaitOptions = {}): Promise<Call> {
    const waiting = this.#wait(match, options);
    // A test that failed earlier never awaits it, and `close()` must not crash that test's process.
    waiting.catch(() => {});
    return waiting;
  }

  close(): void {
    this.#closed = true;
    for (const waiter of this.#waiters) waiter.fail(closedError());
  }

  #wait(match: CallMatch, options: WaitOptions): Promise<Call> {
    return new Promise((resolve, reject) => {
      const matches = toPredicate(match);
      const { signal, timeoutMs = Infinity } = checkWaitOptions(options);
      if (this.#closed) throw closedError();
      if (signal?.aborted) throw abortedError(signal);

      const leave = () => {
        this.#waiters.delete(waiter);
        clearTimeout(timer);
        stopListening();
      };
      const waiter: Waiter = {
        offer(call) {
          try {
            if (!matches(call)) return;
            leave();
            resolve(call);
          } catch (error) {
            waiter.fail(error);
          }
        },
        fail(error) {
          leave();
          reject(error);
        },
      };
      const giveUp = () => waiter.fail(lateError(match, timeoutMs));
      const timer = timeoutMs <= MAX_TIMER_MS ? setTimeout(giveUp, timeoutMs) : undefined;
      const stopListening = onAbort(signal, () => waiter.fail(abortedError(signal)));
      this.#waiters.add(waiter);
    });
  }
}
