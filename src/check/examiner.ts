import { codeOf, explain } from '../base/errors.js';
import type { Logger } from '../base/logger.js';
import { explains, type Suspect } from './causes.js';
import type { Lane } from './lane.js';
import type { Learner } from './learner.js';
import { FLAKY, type Ledger } from './ledger.js';
import { describeDifference, inTime } from './report/words.js';
import type { Retries } from './retries.js';
import { isCutShort, type Run, runScenario, type Script } from './run.js';
import type { Names } from './state/names.js';
import { describeTrial, PATTERN_OF, type Trial } from './trial.js';

/** How much longer than usual a command may take when its trial is repeated. It may have a time limit of its own. */
const PATIENT_OVERTIME_MS = 75_000;
/** A longer pause is not waited out in every trial. */
const LATE_MS = 15_000;
/** A trial that needs more patience waits until all others have begun. */
const LONG_PATIENCE_MS = 70_000;

const wasRefusedFirst = ({ mishap, step }: Trial, { calls }: Run) =>
  mishap === 'refusal' && !!calls.log.find((entry) => entry.step === step)?.isMishap;

/** Runs trials, and lets nothing become a finding that has not happened twice, and never without a fault. */
export class Examiner {
  readonly #learner: Learner;
  readonly #retries: Retries;
  readonly #ledger: Ledger;
  readonly #logger: Logger;
  /** Those that the plan was made with. */
  readonly #names: Names;
  /** Suspects that are being run again, each with those that wait to hear how that ends. */
  readonly #onTrial = new Map<Suspect, Suspect[]>();
  readonly #putOff: Suspect[] = [];

  constructor(learner: Learner, retries: Retries, ledger: Ledger, logger: Logger) {
    this.#learner = learner;
    this.#retries = retries;
    this.#ledger = ledger;
    this.#logger = logger;
    this.#names = learner.baseline.names;
  }

  /** Rejects only for an abort. */
  async examine(trial: Trial, lane: Lane, signal: AbortSignal): Promise<void> {
    await this.#workOn(trial, signal, async () => {
      const run = await this.#strike(trial, lane, { signal, triesRestart: true });
      if (typeof run === 'string') return this.#ledger.note(trial, 'inconclusive', run);
      if (this.#learner.symptomsOf(run).length > 0) return this.#pursue({ trial, run }, lane, signal, true);
      if (wasRefusedFirst(trial, run)) this.#retries.notePrompt();
      return this.#ledger.note(trial, 'held');
    });
  }

  /** Takes up the trials that need a long wait. Rejects only for an abort. */
  async resume(lane: Lane, signal: AbortSignal): Promise<void> {
    while (!signal.aborted && this.#putOff.length > 0) {
      const suspect = this.#putOff.shift()!;
      await this.#workOn(suspect.trial, signal, () => this.#pursue(suspect, lane, signal, false));
    }
  }

  async #workOn(trial: Trial, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    const startedAt = performance.now();
    try {
      await work();
    } catch (error) {
      if (codeOf(error) === 'ABORTED' || signal.aborted) throw error;
      this.#logger.warn(`the trial ${trial.id} could not be run: ${explain(error)}`);
      this.#ledger.note(trial, 'inconclusive', explain(error));
    }
    this.#ledger.noteTime(trial, performance.now() - startedAt);
    this.#logger.debug(
      `${trial.id}: ${this.#ledger.outcomeOf(trial)}: step ${trial.step}: ${describeTrial(trial)}`,
    );
  }

  /**
   * Once, and with all patience, since it has been proven before. A first try on `aside` tells whether a retry may be
   * on its way. Someone at a debugger decides that for themselves.
   */
  async replay(trial: Trial, aside: Lane, open: () => Promise<Lane>, pause: Script['pause']): Promise<void> {
    const first = pause ? undefined : await this.#strike(trial, aside, { triesRestart: true });
    const suspect = typeof first === 'object' ? { trial, run: first } : undefined;
    const patienceMs = suspect ? this.#patienceFor(suspect) : this.#learner.patienceMs;
    if (patienceMs > LONG_PATIENCE_MS && suspect?.run.isRightAfterRestart)
      this.#tellOfWait(trial, patienceMs);
    const again = await this.#strike(trial, await open(), { ...this.#patiently(() => patienceMs), pause });
    if (typeof again === 'string') return this.#ledger.note(trial, 'inconclusive', again);
    const run = { ...again, isRightAfterRestart: !!suspect?.run.isRightAfterRestart };
    this.#ledger.convict({ trial, run, again, patienceMs });
  }

  #tellOfWait({ id }: Trial, patienceMs: number): void {
    if (this.#learner.isPatienceGiven) return;
    this.#logger.info(
      `waiting up to ${inTime(patienceMs / 1000)} for a retry in ${id}, since ${this.#retries.longest.reason}. --patience sets another limit.`,
    );
  }

  /** The operator has shown that it comes back to such things, however late. */
  #willHeal({ trial, run }: Suspect): boolean {
    return !!run.isRightAfterRestart && this.#retries.comesLate(PATTERN_OF[trial.mishap]);
  }

  /** It shrinks when other trials have taught more. */
  #patienceFor(suspect: Suspect): number {
    const { patienceMs, isPatienceGiven } = this.#learner;
    if (this.#willHeal(suspect)) return 0;
    const awaitsRetry = suspect.run.isRightAfterRestart && !isPatienceGiven;
    return awaitsRetry ? Math.max(patienceMs, this.#retries.longest.ms) : patienceMs;
  }

  #patiently(patienceMs: () => number): Partial<Script> {
    return {
      waitMs: (step) => Math.max(patienceMs(), this.#learner.waitMs(step)),
      overtimeMs: Math.max(PATIENT_OVERTIME_MS, patienceMs()),
    };
  }

  /** A run in which the mishap happened, or else the reason that there is none. */
  async #strike(trial: Trial, lane: Lane, changes: Partial<Script>): Promise<Run | string> {
    const script = this.#learner.script({
      trial: { ...trial, names: this.#names },
      overtimeMs: 3 * this.#learner.waitMs(trial.step),
      ...changes,
    });
    let reason = '';
    for (let tries = 0; tries < 2; tries++) {
      const run = await runScenario(lane, script);
      const isPortTaken = run.failure && lane.hasMetTakenPort();
      if (run.failure?.type === 'died' && !run.hasStruck && !isPortTaken) this.#learner.noteFlaky(run);
      if (isPortTaken) reason = 'a port of the operator was taken';
      else if (this.#learner.isFlaky(run)) reason = FLAKY;
      else if (run.hasStruck) return run;
      else reason = run.failure ? 'the run failed before its trigger' : 'its trigger never came';
    }
    return reason;
  }

  async #pursue(suspect: Suspect, lane: Lane, signal: AbortSignal, mayPutOff: boolean): Promise<void> {
    const { trial, run } = suspect;
    const symptoms = this.#learner.symptomsOf(run);
    if (symptoms.length === 0) return this.#ledger.dismiss(trial, run);
    if (this.#willHeal(suspect)) return this.#ledger.note(trial, 'held');
    this.#logger.debug(
      `${trial.id}: ${symptoms.map(({ difference }) => describeDifference(difference)).join('; ')}`,
    );
    this.#ledger.note(trial, 'inconclusive', 'it went wrong, and was not run again');
    if (this.#ledger.joinsItsCause(suspect, symptoms)) return;
    for (const [other, waiting] of this.#onTrial)
      if (explains({ ...other, symptoms: this.#learner.symptomsOf(other.run) }, { ...suspect, symptoms }))
        return void waiting.push(suspect);

    const patienceMs = this.#patienceFor(suspect);
    if (patienceMs > LONG_PATIENCE_MS && run.isRightAfterRestart) {
      const needed = inTime(patienceMs / 1000);
      this.#ledger.note(
        trial,
        'inconclusive',
        `it went wrong, and there was no time to wait ${needed} for a retry`,
      );
      if (mayPutOff) return void this.#putOff.push(suspect);
      this.#tellOfWait(trial, patienceMs);
    }

    const waiting: Suspect[] = [];
    this.#onTrial.set(suspect, waiting);
    await this.#prove(suspect, lane, signal).finally(() => this.#onTrial.delete(suspect));
    for (const each of waiting) await this.#pursue(each, lane, signal, mayPutOff);
  }

  /** If a command outlasted the first run, the operator has paused within it. */
  #longestPause({ steps }: Run, first: Run): number {
    const excessMs = steps.map(
      ({ commandMs }, index) => commandMs - this.#learner.baseline.longest(index + 1, 'commandMs'),
    );
    return Math.max(0, ...steps.map(({ pauseMs }) => pauseMs), ...(isCutShort(first) ? excessMs : []));
  }

  async #prove(suspect: Suspect, lane: Lane, signal: AbortSignal): Promise<void> {
    const [learner, { trial, run: first }] = [this.#learner, suspect];
    const patience = () => this.#patienceFor(suspect);
    const runs = [first];
    // What depends on a race need not happen every time.
    while (runs.length < 3) {
      const again = await this.#strike(trial, lane, { ...this.#patiently(patience), signal });
      if (this.#willHeal(suspect)) return this.#ledger.note(trial, 'held');
      if (typeof again === 'string')
        return this.#ledger.note(trial, 'inconclusive', `it went wrong once, and then ${again}`);
      const pauseMs = this.#longestPause(again, first);
      if (learner.symptomsOf(again).length === 0 && pauseMs > 0.7 * learner.waitMs(trial.step)) {
        if (pauseMs > LATE_MS && first.isRightAfterRestart) this.#retries.noteLate(PATTERN_OF[trial.mishap]);
        else learner.notePause(pauseMs);
        return this.#ledger.note(trial, 'held');
      }
      const run = runs.find((earlier) => learner.recurring(earlier, again).length > 0);
      runs.push(again);
      if (!run) {
        learner.doubt(learner.symptomsOf(first));
        continue;
      }
      // A clean run that is watched for as long might end like this one.
      const linger = { step: again.steps.length, ms: (again.steps.at(-1)?.settleMs ?? 0) + 500 };
      await learner.control(lane, () => learner.recurring(run, again), linger);
      if (learner.recurring(run, again).length === 0) return this.#ledger.dismiss(trial, again);
      this.#logger.info(`found: in step ${trial.step}, ${describeTrial(trial)}`);
      return this.#ledger.convict({
        trial,
        run: { ...run, isRightAfterRestart: !!first.isRightAfterRestart },
        again,
        patienceMs: patience(),
      });
    }
    await learner.control(lane, () => []);
    if (learner.symptomsOf(runs.at(-1)!).length === 0) this.#ledger.dismiss(trial, runs.at(-1)!);
    else this.#ledger.note(trial, 'inconclusive', 'it went wrong, but never twice in the same way');
  }
}
