import type { Logger } from '../logger.js';

/** A flag that repeats takes one value or a list. */
export type OneOrMany<T = string> = T | readonly T[];

export function listOf(value: OneOrMany | undefined): readonly string[] {
  return typeof value === 'string' ? [value] : (value ?? []);
}

/** What every function of the library takes beside its settings. */
export interface CommonOptions {
  /** Nothing is printed without one. */
  readonly logger?: Logger | undefined;
  /** Aborts a start, and closes what has started. */
  readonly signal?: AbortSignal | undefined;
}
