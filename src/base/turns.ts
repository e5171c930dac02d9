import { ignore } from './ignore.js';

/** Runs steps one after another, whether or not the earlier ones failed. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  take<T>(step: () => T | Promise<T>): Promise<T> {
    const done = this.#last.then(step);
    this.#last = done.catch(ignore);
    return done;
  }

  /** Resolves when the steps taken so far have ended. */
  get over(): Promise<unknown> {
    return this.#last;
  }
}
