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

  /** A step of the start. If it fails, it stops the other steps. If another did so first, that is the failure. */
  step<T>(work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      this.#failure.abort(error);
      throw this.#failure.signal.reason;
    });
  }

  /** The last steps. All have ended when this does, so none outlives the clean-up. */
  async finish<T>(starts: readonly Promise<T>[]): Promise<T[]> {
    await Promise.allSettled(starts.map((start) => this.step(start)));
    this.#failure.signal.throwIfAborted();
    this.#hasStarted = true;
    return Promise.all(starts);
  }

  /** Ends what still waits on `signal`. */
  close(): void {
    this.#failure.abort();
  }
}
