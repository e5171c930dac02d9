import { setMaxListeners } from 'node:events';
import type { Logger } from '../base/logger.js';
import { type Program, sandboxFailure } from './program.js';

/** Notices when a program of the sandbox dies. During the start that fails the start; later it is logged. */
export class Supervisor {
  /** Aborts when the start has failed, or the sandbox is no longer wanted. */
  readonly signal: AbortSignal;
  readonly #failure = new AbortController();
  readonly #logger: Logger;
  #hasStarted = false;

  constructor(logger: Logger, signal: AbortSignal | undefined) {
    this.#logger = logger;
    this.signal = AbortSignal.any([this.#failure.signal, ...(signal ? [signal] : [])]);
    setMaxListeners(0, this.signal);
  }

  /** Gives the way to end the program without a complaint. */
  watch(program: Program): { close(): Promise<void> } {
    let isWanted = true;
    void program.ended.then((how) => {
      if (!isWanted) return;
      if (this.#hasStarted)
        this.#logger.error(`the sandbox is broken, start it again: ${program.describe(how)}`);
      else this.#failure.abort(sandboxFailure(program.describe(how)));
    });
    return {
      close() {
        isWanted = false;
        return program.close();
      },
    };
  }

  /** The first failure stops the other starts. All have ended when this does, so none outlives the clean-up. */
  async finish<T>(starts: readonly Promise<T>[]): Promise<T[]> {
    await Promise.all(starts.map((start) => start.catch((error) => this.#failure.abort(error))));
    this.#failure.signal.throwIfAborted();
    this.#hasStarted = true;
    return Promise.all(starts);
  }

  /** Ends what still waits on `signal`. */
  close(): void {
    this.#failure.abort();
  }
}
