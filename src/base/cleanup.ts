import { ignore } from './ignore.js';

type Step = () => unknown;

/** Undoes what was opened, in reverse order. */
export class CleanupStack {
  readonly #steps: Step[] = [];
  #closing: Promise<void> | undefined;

  /** Runs `open`, and unwinds what it had opened if it fails. */
  static async guard<T>(
    open: (cleanup: CleanupStack) => Promise<T>,
    cleanup = new CleanupStack(),
  ): Promise<T> {
    try {
      return await open(cleanup);
    } catch (error) {
      // The failed start is the news; a failure while unwinding would hide it.
      await cleanup.close().catch(ignore);
      throw error;
    }
  }

  /** Runs `work`, and then unwinds what it opened. */
  static during<T>(work: (cleanup: CleanupStack) => Promise<T>): Promise<T> {
    return CleanupStack.guard(async (cleanup) => {
      const result = await work(cleanup);
      await cleanup.close();
      return result;
    });
  }

  defer(step: Step): void {
    this.#steps.push(step);
  }

  use<T extends { close(): unknown }>(resource: T): T {
    this.defer(() => resource.close());
    return resource;
  }

  /** Runs every step once, even if some fail, then throws the first failure. */
  close(): Promise<void> {
    return (this.#closing ??= this.#unwind());
  }

  async #unwind(): Promise<void> {
    const failures: unknown[] = [];
    for (let step = this.#steps.pop(); step; step = this.#steps.pop()) {
      try {
        await step();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }
}
