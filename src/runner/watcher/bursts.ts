import { Turns } from '../../base/turns.js';

/** A file that is written all the time must not hold back every other save for ever. */
const MAX_BURST_MS = 10_000;
/** More files than an editor saves at once: a checkout or a formatter is at work. */
const MANY_PATHS = 8;

export interface BurstOptions {
  /** The quiet that ends a burst which looks like one save. */
  readonly shortMs: number;
  /** The quiet that ends any other. */
  readonly longMs: number;
  readonly isHalfSaved: (path: string) => boolean;
  readonly handle: (paths: string[]) => Promise<void>;
}

/** Gathers paths until they stop coming, and hands them over one burst at a time. */
export class Bursts {
  readonly #paths = new Set<string>();
  readonly #turns = new Turns();
  #timer: NodeJS.Timeout | undefined;
  #startedAt = 0;
  #lastAt = -Infinity;
  #followsAnother = false;

  constructor(private readonly options: BurstOptions) {}

  add(path: string): void {
    const now = performance.now();
    if (this.#paths.size === 0) {
      this.#startedAt = now;
      this.#followsAnother = now - this.#lastAt < this.options.longMs;
    }
    this.#lastAt = now;
    this.#paths.add(path);
    this.#afterQuiet(this.options.shortMs, () => {
      if (this.#looksLikeOneSave()) void this.flush();
      else this.#afterQuiet(this.options.longMs, () => void this.flush());
    });
  }

  /** Resolves when every path added so far has been handled. */
  flush(): Promise<void> {
    clearTimeout(this.#timer);
    const paths = [...this.#paths];
    this.#paths.clear();
    return this.#turns.take(() => this.options.handle(paths));
  }

  #looksLikeOneSave(): boolean {
    if (this.#followsAnother || this.#paths.size > MANY_PATHS) return false;
    return ![...this.#paths].some(this.options.isHalfSaved);
  }

  #afterQuiet(ms: number, then: () => void): void {
    const dueAt = Math.min(this.#lastAt, this.#startedAt + MAX_BURST_MS) + ms;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(then, Math.max(0, dueAt - performance.now()));
  }
}
