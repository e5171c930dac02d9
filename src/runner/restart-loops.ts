import { relative } from 'node:path';
import type { Logger } from '../base/logger.js';

const SUSPICIOUS_BUILDS = 3;
const SUSPICIOUS_STARTS = 5;
/** Longer than the longest burst, which is how late a file that is written all the time is reported. */
const SOON_MS = 15_000;
/** An editor that saves by itself changes these as steadily as any loop. */
const SOURCE = /\.(go|rs|py|sh|[cm]?[jt]sx?)$/;

/** The system does not say who wrote a file, so a loop cannot be broken, only pointed out. */
export class LoopWarner {
  readonly #logger: Logger;
  readonly #now: () => number;
  readonly #named = new Set<string>();
  /** Builds in a row during which a file that caused them changed again. */
  #builds = 0;
  /** Starts in a row that a change soon followed. */
  #starts = 0;
  /** Nothing once a change has followed the start. */
  #startedAt: number | undefined;

  constructor(logger: Logger, now = () => performance.now()) {
    this.#logger = logger;
    this.#now = now;
  }

  built(causes: readonly string[], changedMeanwhile: ReadonlySet<string>): void {
    const again = causes.find((path) => changedMeanwhile.has(path));
    this.#builds = again ? this.#builds + 1 : 0;
    if (again && this.#builds === SUSPICIOUS_BUILDS)
      this.#warn(again, 'during every build', 'the build or the operator');
  }

  started(): void {
    this.#startedAt = this.#now();
  }

  changed(paths: readonly string[]): void {
    if (this.#startedAt === undefined) return;
    const isSoon = this.#now() - this.#startedAt < SOON_MS;
    this.#startedAt = undefined;
    const suspect = isSoon && !paths.some((path) => SOURCE.test(path)) ? paths[0] : undefined;
    this.#starts = suspect ? this.#starts + 1 : 0;
    if (suspect && this.#starts === SUSPICIOUS_STARTS)
      this.#warn(suspect, 'after every start', 'the operator');
  }

  #warn(path: string, when: string, writer: string): void {
    if (this.#named.has(path)) return;
    this.#named.add(path);
    this.#logger.warn(`${relative('', path)} changes ${when}. If ${writer} writes it, pass it to --ignore.`);
  }
}
