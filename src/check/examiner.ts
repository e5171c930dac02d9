import { codeOf, explain } from '../base/errors.js';
import type { Logger } from '../base/logger.js';
import { byCause, explains, isAmong, type Suspect } from './causes.js';
import type { Lane } from './lane.js';
import type { Learner } from './learner.js';
import type { CheckReport, Finding, TrialResult, TrialSummary } from './report/report.js';
import { describeDifference, inTime } from './report/words.js';
import type { Retries } from './retries.js';
import { type Run, runScenario, type Script } from './run.js';
import type { Step } from './scenario.js';
import { isIgnored } from './state/ignored.js';
import type { Names } from './state/names.js';
import { type Symptom, symptomsOf } from './symptoms.js';
import { describeTrial, PATTERN_OF, type Trial } from './trial.js';

/** How much longer than usual a command may take when its trial is repeated. It may have a time limit of its own. */
const PATIENT_OVERTIME_MS = 75_000;
/** A longer pause is not waited out in every trial. */
const LATE_MS = 15_000;
/** A trial that needs more patience waits until all others have begun. */
const LONG_PATIENCE_MS = 70_000;

const FLAKY = 'it failed as runs with no fault sometimes do';

/** A trial that has gone wrong again. */
interface Proven extends Suspect {
  readonly again: Run;
  readonly alike: Trial[];
  readonly patienceMs: number;
}

const summaryOfTrial = (trial: Trial): TrialSummary => {
  const { verb, resource, namespace, name, group, subresource, cluster } = trial.target;
  return {
    id: trial.id,
    pattern: PATTERN_OF[trial.mishap],
    step: trial.step,
    trigger: { verb, resource, namespace, name, group, subresource, cluster },
    description: describeTrial(trial),
  };
};

const writesOf = ({ calls }: Run, steps: number) =>
  Array.from({ length: steps }, (_, index) =>
    calls.log
      .filter(({ step }) => step === index + 1)
      .map(({ text, isMishap }) => (isMishap ? `! ${text}` : text)),
  );

const wasRefusedFirst = ({ mishap, step }: Trial, { calls }: Run) =>
  mishap === 'refusal' && !!calls.log.find((entry) => entry.step === step)?.isMishap;

/** A wrong state that a later retry may mend. */
const mayHeal = ({ steps, failure }: Run, { baseline }: Learner) =>
  !failure && !baseline.judge(steps.length, steps.at(-1)!).isFinal;

/** Runs trials, and lets nothing become a finding that has not happened twice, and never without a fault. */
export class Examiner {
  readonly #learner: Learner;
  readonly #retries: Retries;
  readonly #steps: readonly Step[];
  readonly #logger: Logger;
  /** Those that the plan was made with. */
  readonly #names: Names;
  readonly #results = new Map<Trial, Pick<TrialResult, 'outcome' | 'reason' | 'seconds'>>();
  readonly #proven: Proven[] = [];
  /** Suspects that are being run again, each with those that wait to hear how that ends. */
  readonly #onTrial = new Map<Suspect, Suspect[]>();
  readonly #putOff: Suspect[] = [];

  constructor(learner: Learner, retries: Retries, steps: readonly Step[], logger: Logger) {
    this.#learner = learner;
    this.#retries = retries;
    this.#steps = steps;
    this.#logger = logger;
    this.#names = learner.baseline.names;
  }

  get progress(): { done: number; findings: number; typicalSeconds: number | undefined } {
    const times = [...this.#results.values()].map(({ seconds }) => seconds).filter(Boolean);
    const typicalSeconds =
      times.length > 0 ? times.reduce((sum, each) => sum + each) / times.length : undefined;
    return { done: this.#results.size, findings: this.#proven.length, typicalSeconds };
  }

  /** Rejects only for an abort. */
  async examine(trial: Trial, lane: Lane, signal: AbortSignal): Promise<void> {
    await this.#workOn(trial, signal, async () => {
      const run = await this.#strike(trial, lane, { signal, triesRestart: true });
      if (typeof run === 'string') return this.#note(trial, 'inconclusive', run);
      if (this.#symptoms(run).length > 0) return this.#pursue({ trial, run }, lane, signal, true);
      if (wasRefusedFirst(trial, run)) this.#retries.notePrompt();
      return this.#note(trial, 'held');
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
    const startedAt = performance.now() - 1000 * (this.#results.get(trial)?.seconds ?? 0);
    try {
      await work();
    } catch (error) {
      if (codeOf(error) === 'ABORTED' || signal.aborted) throw error;
      this.#logger.warn(`the trial ${trial.id} could not be run: ${explain(error)}`);
      this.#note(trial, 'inconclusive', explain(error));
    }
    const result = this.#results.get(trial)!;
    this.#results.set(trial, { ...result, seconds: Math.round(performance.now() - startedAt) / 1000 });
    this.#logger.debug(`${trial.id}: ${result.outcome}: step ${trial.step}: ${describeTrial(trial)}`);
  }

  /** Once, and with all patience, since it has been proven before. */
  async replay(trial: Trial, lane: Lane, changes: Partial<Script>): Promise<void> {
    const { patienceMs } = this.#learner;
    const run = await this.#strike(trial, lane, { ...this.#patiently(() => patienceMs), ...changes });
    if (typeof run === 'string') return this.#note(trial, 'inconclusive', run);
    this.#note(trial, 'held');
    this.#proven.push({ trial, run, again: run, alike: [], patienceMs });
  }

  /** Everything is judged anew, since clean runs that came later may have shown more to be noise. */
  conclude(planned: readonly Trial[]): Pick<CheckReport, 'findings' | 'results'> {
    const proven = this.#proven
      .map((each) => ({ ...each, symptoms: this.#recurring(each) }))
      .toSorted(
        (one, other) =>
          other.symptoms.length - one.symptoms.length ||
          planned.indexOf(one.trial) - planned.indexOf(other.trial),
      );
    const outcomes = new Map<Trial, Pick<TrialResult, 'outcome' | 'reason'>>();
    for (const each of proven)
      for (const trial of [each.trial, ...each.alike])
        outcomes.set(trial, each.symptoms.length > 0 ? { outcome: 'failed' } : this.#excuse(each.again));
    const findings = byCause(proven.filter(({ symptoms }) => symptoms.length > 0))
      .toSorted((one, other) => planned.indexOf(one.trial) - planned.indexOf(other.trial))
      .map(({ trial, run, again, alike, symptoms, patienceMs }): Finding => ({
        ...summaryOfTrial(trial),
        seenInStep: Math.max(again.steps.length, 1),
        ...(mayHeal(again, this.#learner) && { quietSeconds: Math.round(patienceMs / 1000) }),
        ...(run.isRightAfterRestart && { isMendedByRestart: true }),
        differences: symptoms.map(({ difference }) => difference),
        alike: alike.map(summaryOfTrial),
        writes: {
          clean: writesOf(this.#learner.baseline.runs[0]!, again.steps.length),
          faulty: writesOf(again, again.steps.length),
        },
      }));
    const results = planned.map((trial): TrialResult => {
      const result = this.#results.get(trial) ?? { outcome: 'skipped', seconds: 0 };
      const outcome = outcomes.get(trial);
      return { ...summaryOfTrial(trial), ...(outcome ? { ...outcome, seconds: result.seconds } : result) };
    });
    return { findings, results };
  }

  #note(trial: Trial, outcome: TrialResult['outcome'], reason?: string): void {
    this.#results.set(trial, {
      outcome,
      seconds: this.#results.get(trial)?.seconds ?? 0,
      ...(reason && { reason }),
    });
  }

  #dismiss(trial: Trial, run: Run): void {
    const { outcome, reason } = this.#excuse(run);
    this.#note(trial, outcome, reason);
  }

  #isFlaky({ failure }: Run): boolean {
    return !!failure && this.#learner.flaky.has(failure.type);
  }

  /** For a run that went wrong in a way that clean runs have since been seen to. */
  #excuse(run: Run): Pick<TrialResult, 'outcome' | 'reason'> {
    return this.#isFlaky(run) ? { outcome: 'inconclusive', reason: FLAKY } : { outcome: 'held' };
  }

  #symptoms(run: Run): Symptom[] {
    const { baseline, ignored } = this.#learner;
    const { failure } = run;
    const isHeartbeat = failure?.type === 'restless' && isIgnored(ignored, failure.life, failure.path);
    return isHeartbeat || this.#isFlaky(run) ? [] : symptomsOf(run, baseline, this.#steps);
  }

  #recurring({ run, again }: Pick<Proven, 'run' | 'again'>): Symptom[] {
    const first = this.#symptoms(run);
    return this.#symptoms(again).filter((symptom) => isAmong([symptom], first));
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
      else if (this.#isFlaky(run)) reason = FLAKY;
      else if (run.hasStruck) return run;
      else reason = run.failure ? 'the run failed before its trigger' : 'its trigger never came';
    }
    return reason;
  }

  async #pursue(suspect: Suspect, lane: Lane, signal: AbortSignal, mayPutOff: boolean): Promise<void> {
    const { trial, run } = suspect;
    const symptoms = this.#symptoms(run);
    if (symptoms.length === 0) return this.#dismiss(trial, run);
    if (this.#willHeal(suspect)) return this.#note(trial, 'held');
    this.#logger.debug(
      `${trial.id}: ${symptoms.map(({ difference }) => describeDifference(difference)).join('; ')}`,
    );
    this.#note(trial, 'inconclusive', 'it went wrong, and was not run again');
    const cause = this.#proven.find((each) =>
      explains({ ...each, symptoms: this.#recurring(each) }, { ...suspect, symptoms }),
    );
    if (cause) {
      cause.alike.push(trial);
      return this.#note(trial, 'failed');
    }
    for (const [other, waiting] of this.#onTrial)
      if (explains({ ...other, symptoms: this.#symptoms(other.run) }, { ...suspect, symptoms }))
        return void waiting.push(suspect);

    const patienceMs = this.#patienceFor(suspect);
    if (patienceMs > LONG_PATIENCE_MS && run.isRightAfterRestart) {
      const needed = inTime(patienceMs / 1000);
      this.#note(trial, 'inconclusive', `it went wrong, and there was no time to wait ${needed} for a retry`);
      if (mayPutOff) return void this.#putOff.push(suspect);
      if (!this.#learner.isPatienceGiven)
        this.#logger.info(
          `waiting up to ${needed} for a retry in ${trial.id}, since ${this.#retries.longest.reason}. --patience sets another limit.`,
        );
    }

    const waiting: Suspect[] = [];
    this.#onTrial.set(suspect, waiting);
    await this.#prove(suspect, lane, signal).finally(() => this.#onTrial.delete(suspect));
    for (const each of waiting) await this.#pursue(each, lane, signal, mayPutOff);
  }

  async #prove(suspect: Suspect, lane: Lane, signal: AbortSignal): Promise<void> {
    const [learner, { trial, run: first }] = [this.#learner, suspect];
    const patience = () => this.#patienceFor(suspect);
    const runs = [first];
    // What depends on a race need not happen every time.
    while (runs.length < 3) {
      const again = await this.#strike(trial, lane, { ...this.#patiently(patience), signal });
      if (this.#willHeal(suspect)) return this.#note(trial, 'held');
      if (typeof again === 'string')
        return this.#note(trial, 'inconclusive', `it went wrong once, and then ${again}`);
      const pauseMs = Math.max(0, ...again.steps.map((end) => end.pauseMs));
      if (this.#symptoms(again).length === 0 && pauseMs > 0.7 * learner.waitMs(trial.step)) {
        if (pauseMs > LATE_MS && first.isRightAfterRestart) this.#retries.noteLate(PATTERN_OF[trial.mishap]);
        else learner.notePause(pauseMs);
        return this.#note(trial, 'held');
      }
      const run = runs.find((earlier) => this.#recurring({ run: earlier, again }).length > 0);
      runs.push(again);
      if (!run) {
        learner.doubt(this.#symptoms(first));
        continue;
      }
      // A clean run that is watched for as long might end like this one.
      const linger = { step: again.steps.length, ms: (again.steps.at(-1)?.settleMs ?? 0) + 500 };
      await learner.control(lane, () => this.#recurring({ run, again }), linger);
      if (this.#recurring({ run, again }).length === 0) return this.#dismiss(trial, again);
      this.#logger.info(`found: in step ${trial.step}, ${describeTrial(trial)}`);
      this.#proven.push({
        trial,
        run: { ...run, isRightAfterRestart: !!first.isRightAfterRestart },
        again,
        alike: [],
        patienceMs: patience(),
      });
      return this.#note(trial, 'failed');
    }
    await learner.control(lane, () => []);
    if (this.#symptoms(runs.at(-1)!).length === 0) this.#dismiss(trial, runs.at(-1)!);
    else this.#note(trial, 'inconclusive', 'it went wrong, but never twice in the same way');
  }
}
