import { relative } from 'node:path';
import { inTime } from './report/words.js';
import { type StatedWait, statedWait } from './stated-wait.js';
import type { Pattern } from './trial.js';

/** For an operator that has not been seen to try again: if its source names no long wait, and if there is no source. */
const UNSEEN_MS = { withSource: 32_000, withoutSource: 310_000 };
/** Timers have jitter, and the work that follows takes its time. */
const withRoom = (ms: number) => 1.1 * ms + 2000;

/**
 * What is known of when the operator comes back to something that it has left undone. It matters only for a wrong
 * state that a restart mends: no retry does more than a new process would.
 */
export class Retries {
  readonly #folders: readonly string[];
  readonly #late = new Set<Pattern>();
  #read: { stated: StatedWait | undefined } | undefined;
  #isPrompt = false;

  constructor(folders: readonly string[]) {
    this.#folders = folders;
  }

  /** It has repeated a refused write soon, with no event to remind it. */
  notePrompt(): void {
    this.#isPrompt = true;
  }

  /** It has mended a trial by itself, after a long wait. */
  noteLate(pattern: Pattern): void {
    this.#late.add(pattern);
  }

  /** If so, a restart stands in for that wait, which would take hours for all trials. */
  comesLate(pattern: Pattern): boolean {
    return this.#late.has(pattern);
  }

  /** How long its next try may take to come, and why we think so. */
  get longest(): { ms: number; reason: string } {
    const { stated } = (this.#read ??= { stated: statedWait(this.#folders) });
    const unseenMs = this.#isPrompt ? 0 : UNSEEN_MS[stated ? 'withSource' : 'withoutSource'];
    if (!stated || withRoom(stated.ms) < unseenMs)
      return { ms: unseenMs, reason: 'the operator has not been seen to try again' };
    return {
      ms: withRoom(stated.ms),
      reason: `${relative('', stated.place)} names a wait of ${inTime(stated.ms / 1000)}`,
    };
  }
}
