import { abortForMany, onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { explain } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { Logger } from '../base/logger.js';
import type { Examiner } from './examiner.js';
import type { Lane } from './lane.js';
import type { Lanes } from './lanes.js';
import type { Learner } from './learner.js';
import type { Trial } from './trial.js';

export interface Work {
  readonly learner: Learner;
  readonly examiner: Examiner;
  /** The trials that nobody has begun. */
  readonly queue: Trial[];
}

/** A further lane, from the start of its sandbox to the end of its last trial. */
interface Hand {
  readonly dismiss: AbortController;
  readonly done: Promise<void>;
  isAtWork: boolean;
  sharesPorts: boolean;
}

/** Shares the trials among the lanes. The further ones start while the first makes its clean runs. */
export class Crew {
  readonly #hands: Hand[] = [];
  readonly #logger: Logger;
  readonly #signal: AbortSignal;
  #begin!: (work: Work | undefined) => void;
  readonly #work = new Promise<Work | undefined>((resolve) => (this.#begin = resolve));

  constructor(lanes: Lanes, jobs: number, logger: Logger, signal: AbortSignal) {
    this.#logger = logger;
    this.#signal = signal;
    // One after another, so that the first lane's clean runs keep a core.
    let turn: Promise<unknown> = Promise.resolve();
    while (this.#hands.length < jobs - 1) {
      const dismiss = abortForMany();
      const stopListening = onAbort(signal, () => dismiss.abort());
      const cleanup = new CleanupStack();
      const spare = turn.then(() => lanes.prepareSpare(cleanup, dismiss.signal));
      turn = spare.catch(ignore);
      const serve = async () => {
        const prepared = await spare;
        if (!prepared) return this.#workAlone("the operator's webhooks have a fixed port");
        hand.sharesPorts = prepared.sharesPorts;
        // It must not take a port from under a clean run.
        if (prepared.sharesPorts) await this.#work;
        const lane = await prepared.open();
        const hasStarted = !lane.death() && !lane.hasMetTakenPort();
        if (hasStarted) await lane.prepare();
        const work = await this.#work;
        if (!work) return undefined;
        if (!hasStarted || !(await work.learner.admits(lane, dismiss.signal)))
          return this.#workAlone(
            'the operator or the steps do not work as usual beside a copy of themselves',
          );
        hand.isAtWork = true;
        return this.#drain(work, lane, dismiss.signal);
      };
      const done = serve()
        .catch(
          (error: unknown) =>
            dismiss.signal.aborted || logger.warn(`a further sandbox has failed: ${explain(error)}`),
        )
        .then(() => cleanup.close().catch(ignore))
        .then(() => {
          hand.isAtWork = false;
          stopListening();
        });
      const hand: Hand = { dismiss, done, isAtWork: false, sharesPorts: false };
      this.#hands.push(hand);
    }
  }

  get size(): number {
    return 1 + this.#hands.filter(({ isAtWork }) => isAtWork).length;
  }

  /** Resolves when every trial has run, or the signal has aborted. */
  async run(work: Work, first: Lane): Promise<void> {
    this.#begin(work);
    await this.#drain(work, first, this.#signal);
    for (const { isAtWork, dismiss } of this.#hands) if (!isAtWork) dismiss.abort();
    await Promise.all(this.#hands.map(({ done }) => done));
    // What a dismissed lane had begun.
    await this.#drain(work, first, this.#signal);
  }

  async close(): Promise<void> {
    this.#begin(undefined);
    for (const { dismiss } of this.#hands) dismiss.abort();
    await Promise.all(this.#hands.map(({ done }) => done));
  }

  async #drain({ queue, examiner }: Work, lane: Lane, signal: AbortSignal): Promise<void> {
    for (let trial; !signal.aborted && (trial = queue.shift());) {
      const isDone = await examiner.examine(trial, lane, signal).then(
        () => true,
        () => false,
      );
      const hasRivals = this.#hands.some(
        ({ sharesPorts, dismiss }) => sharesPorts && !dismiss.signal.aborted,
      );
      const hasCollided = hasRivals && lane.hasMetTakenPort();
      if (!isDone || hasCollided) queue.unshift(trial);
      if (hasCollided) this.#workAlone('the operator listens on a fixed port');
    }
    await examiner.resume(lane, signal).catch(ignore);
  }

  /** Lanes that disturb each other now and then are as bad as those that always do. */
  #workAlone(reason: string): void {
    if (this.#hands.every(({ dismiss }) => dismiss.signal.aborted)) return;
    this.#logger.info(`the trials run one at a time: ${reason}`);
    for (const { dismiss } of this.#hands) dismiss.abort();
  }
}
