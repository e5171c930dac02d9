import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { unlessAborted } from './abort.js';
import { abortedError, invalidOption } from './errors.js';
import { ignore } from './ignore.js';
import { isMapping } from './mapping.js';

export interface WaitOptions {
  readonly signal?: AbortSignal | undefined;
  readonly timeoutMs?: number | undefined;
}

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** A time limit that is passed over would leave a test waiting for ever. */
export function checkWaitOptions(options: WaitOptions): WaitOptions {
  const isKnown = (name: string) => name === 'signal' || name === 'timeoutMs';
  if (isMapping(options) && Object.keys(options).every(isKnown)) return options;
  throw invalidOption(
    `the options of a wait are ${inspect(options)}`,
    'Give an object with timeoutMs or signal, such as { timeoutMs: 5000 }.',
  );
}

/** Rejects when the time is up or the signal aborts. After any failure, the signal that `work` got is aborted. */
export async function withinLimit<T>(
  { signal, timeoutMs = Infinity }: WaitOptions,
  lateError: () => Error,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (signal?.aborted) throw abortedError(signal);
  const failed = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    if (timeoutMs <= MAX_TIMER_MS) timer = setTimeout(() => reject(lateError()), timeoutMs);
  });
  try {
    return await unlessAborted(Promise.race([late, work(failed.signal)]), signal);
  } catch (error) {
    failed.abort();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** Resolves when `work` has, or when the time is up. */
export async function waitAtMost(timeoutMs: number, work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, timeoutMs)))]);
  clearTimeout(timer);
}

/** A match, a condition or a value, on one line of an error. */
export function inWords(value: unknown): string {
  return typeof value === 'function'
    ? String(value).replace(/\s+/g, ' ')
    : inspect(value, { breakLength: Infinity, depth: 4, compact: true });
}

/** A test that failed earlier never awaits its wait, and `close()` must not crash that test's process. */
export function mayGoUnawaited<T>(waiting: Promise<T>): Promise<T> {
  waiting.catch(ignore);
  return waiting;
}

export interface PollOptions extends WaitOptions {
  readonly pauseMs: number;
  /** With this, each pause is twice the last, up to this length. */
  readonly maxPauseMs?: number;
}

/**
 * Calls `attempt` at once, and again after each pause, until it gives something truthy. Gives nothing when the
 * time is up. Rejects when `attempt` throws, and with `ABORTED` when the signal aborts.
 */
export async function poll<T>(
  attempt: (earlierTries: number) => T | false | undefined | Promise<T | false | undefined>,
  { pauseMs, maxPauseMs = pauseMs, timeoutMs = Infinity, signal }: PollOptions,
): Promise<T | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (let tries = 0; ; tries++) {
    if (signal?.aborted) throw abortedError(signal);
    const result = await attempt(tries);
    if (result) return result;
    if (performance.now() >= deadline) return undefined;
    await sleep(Math.min(pauseMs * 2 ** tries, maxPauseMs), undefined, { signal }).catch(ignore);
  }
}
