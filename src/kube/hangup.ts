/**
 * Tells that a caller left before its answer was complete. Every request has one, and on Node 20
 * an AbortSignal is too slow to make for that.
 */
export class Hangup {
  #happened = false;
  #listeners: (() => void)[] = [];

  get happened(): boolean {
    return this.#happened;
  }

  /** Calls `listener` once; at once if the caller has already left. */
  subscribe(listener: () => void): void {
    if (this.#happened) listener();
    else this.#listeners.push(listener);
  }

  trigger(): void {
    this.#happened = true;
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
