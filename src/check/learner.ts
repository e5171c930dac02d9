import { stripVTControlCharacters } from 'node:util';
import { KdevproxyError } from '../base/errors.js';
import type { Logger } from '../base/logger.js';
import { hideSecrets } from '../observe/hiding/in-text.js';
import { Baseline } from './baseline.js';
import { isAmong } from './causes.js';
import type { Lane } from './lane.js';
import { describeDifference } from './report/words.js';
import { type Failure, type Run, runScenario, type Script } from './run.js';
import { firstStepLike, type Step } from './scenario.js';
import type { Mismatch } from './state/compare.js';
import { type IgnoredField, isIgnored } from './state/ignored.js';
import { failureSymptom, hasClusters, type Symptom, symptomOf, symptomsOf } from './symptoms.js';

const FIRST_CLEAN_RUNS = 3;
const ADMISSION_RUNS = 3;
/** Clean runs that a finding must survive: any, one that a coin's toss could explain, and one that is in doubt. */
const CLEAN_RUNS = { any: 5, values: 8, doubted: 12 };
const MIN_WAIT_MS = 2500;
/** However much patience is asked for. */
const MAX_FIRST_WAIT_MS = 15_000;
/** For a later clean run that differs. With less, a slow run would pass for noise, and hide a true finding. */
const CLEAN_WAIT_MS = 8000;
/** By default, patience is so many times the work of a clean run, within these limits. */
const PATIENCE = { factor: 10, minMs: 12_000, maxMs: 65_000 };
const CLEAN_OVERTIME_MS = 120_000;
const SHOWN_LINES = 30;
const SHOWN_OBJECTS = 5;

export interface Brief {
  readonly steps: readonly Step[];
  readonly ignored: readonly IgnoredField[];
  readonly patienceMs: number | undefined;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

export function cleanFailure(failure: Failure, step: Step | undefined, logger: Logger): KdevproxyError {
  const { difference } = failureSymptom(failure, step, false);
  if (failure.type === 'restless') {
    return new KdevproxyError(
      'COMMAND_FAILED',
      `with no fault at all, ${difference.kind} ${difference.name} ${String(difference.got)}`,
      {
        hint: `If that is meant to be, give --ignore-field ${difference.kind}.`,
      },
    );
  }
  const subject = failure.type === 'died' ? 'the operator' : `the step ${JSON.stringify(difference.name)}`;
  const lines = hideSecrets(stripVTControlCharacters(failure.output))
    .replaceAll('\t', '  ')
    .split(/\r?\n/)
    .filter(Boolean);
  if (lines.length > 0) logger.error(`the last output of ${subject}:`);
  for (const line of lines.slice(-SHOWN_LINES)) logger.error(`  ${line}`);
  return new KdevproxyError('COMMAND_FAILED', `with no fault at all, ${subject} ${failure.what}`, {
    hint: 'The scenario must pass before faults can be tried. `kdevproxy run --sandbox` lets you take it step by step.',
  });
}

/** Such as a port, a certificate or a hash, which each sandbox has for itself. */
const isSandboxsOwn = (mismatch: Mismatch) =>
  mismatch.type === 'field' &&
  [mismatch.expected, mismatch.got].every((side) => /\d{4}|[\w+/]{20}/.test(String(side?.value)));

/** Makes the clean runs, and holds what they have taught: what is right, and how long it takes. */
export class Learner {
  readonly #brief: Brief;
  readonly #ignored: IgnoredField[];
  readonly #doubted = new Set<string>();
  /** Kinds of failure that came with no fault, and so prove nothing. */
  readonly #flaky = new Set<Failure['type']>();
  #slowestMs = 0;
  baseline!: Baseline;

  constructor(brief: Brief) {
    this.#brief = brief;
    this.#ignored = [...brief.ignored];
  }

  get ignored(): readonly IgnoredField[] {
    return this.#ignored;
  }

  /** How long a quiet operator is given before its result is held against it. */
  get patienceMs(): number {
    const workMs = this.#brief.steps.reduce(
      (sum, _, index) => sum + this.baseline.longest(index + 1, 'settleMs'),
      0,
    );
    const byDefault = Math.min(Math.max(PATIENCE.factor * workMs, PATIENCE.minMs), PATIENCE.maxMs);
    return this.#brief.patienceMs ?? Math.max(byDefault, 2 * this.#slowestMs);
  }

  get isPatienceGiven(): boolean {
    return this.#brief.patienceMs !== undefined;
  }

  /** How long it is given at first sight. */
  readonly waitMs = (step: number): number =>
    Math.max(MIN_WAIT_MS, 2 * this.baseline.longest(step, 'pauseMs'), 1.3 * this.#slowestMs);

  /** The operator has put things right after a pause of this length. */
  notePause(pauseMs: number): void {
    this.#slowestMs = Math.max(this.#slowestMs, pauseMs);
  }

  /** It has failed as runs with no fault sometimes do. */
  isFlaky({ failure }: Run): boolean {
    return !!failure && this.#flaky.has(failure.type);
  }

  /** What is wrong with a run, by all that clean runs have shown so far. */
  symptomsOf(run: Run): Symptom[] {
    const { failure } = run;
    const isHeartbeat = failure?.type === 'restless' && isIgnored(this.#ignored, failure.life, failure.path);
    return isHeartbeat || this.isFlaky(run) ? [] : symptomsOf(run, this.baseline, this.#brief.steps);
  }

  /** What is wrong with both runs. */
  recurring(run: Run, again: Run): Symptom[] {
    const first = this.symptomsOf(run);
    return this.symptomsOf(again).filter((symptom) => isAmong([symptom], first));
  }

  script(changes: Partial<Script> = {}): Script {
    const { steps, signal } = this.#brief;
    return {
      steps,
      signal,
      ignored: this.#ignored,
      baseline: this.baseline,
      waitMs: this.waitMs,
      ...changes,
    };
  }

  /** The first clean runs. Rejects if they fail, or cannot be made to agree. */
  async learn(lane: Lane, onRun: () => void): Promise<void> {
    const { steps, logger, patienceMs = 0 } = this.#brief;
    const firstMs = Math.min(Math.max(MIN_WAIT_MS, patienceMs / 8), MAX_FIRST_WAIT_MS);
    // Runs that disagree may only have been cut short.
    for (const quietMs of [firstMs, 3 * firstMs]) {
      const runs: Run[] = [];
      do {
        const run = await (runs.length === 0
          ? runScenario(lane, this.script({ waitMs: () => quietMs, baseline: undefined }))
          : this.#runAgain(lane, quietMs > firstMs ? { waitMs: () => 2 * quietMs } : {}));
        if (run.failure) throw cleanFailure(run.failure, steps[run.steps.length - 1], logger);
        this.baseline = new Baseline([...runs, run], this.#ignored);
        runs.push(run);
        onRun();
      } while (runs.length < FIRST_CLEAN_RUNS && this.baseline.disagreements().length === 0);
      if (this.baseline.disagreements().length === 0) return this.#refuseIfStuck(lane);
      logger.debug(`with ${quietMs} ms of quiet, ${this.#disagreement().message}`);
    }
    throw this.#disagreement();
  }

  /**
   * Makes further clean runs, in case that what a trial showed can happen by itself. `remaining` gives the symptoms
   * that the clean runs so far do not explain.
   */
  async control(lane: Lane, remaining: () => readonly Symptom[], linger?: Script['linger']): Promise<void> {
    const needed = () => {
      const symptoms = remaining();
      if (symptoms.length === 0) return 0;
      if (symptoms.every(({ signature }) => this.#doubted.has(signature))) return CLEAN_RUNS.doubted;
      return symptoms.every(({ difference }) => difference.path) ? CLEAN_RUNS.values : CLEAN_RUNS.any;
    };
    do {
      const run = await this.#runAgain(lane, { linger });
      if (run.failure) return this.noteFlaky(run);
      this.#add(run);
      // One long look is enough.
      linger = undefined;
    } while (this.baseline.runs.length < needed());
  }

  /** For a run that failed before anything was done to it. */
  noteFlaky(run: Run): void {
    if (this.#flaky.has(run.failure!.type)) return;
    this.#flaky.add(run.failure!.type);
    this.#brief.logger.warn(
      `this happens now and then with no fault, so trials that end so are inconclusive: ${this.#inWords(run)}`,
    );
  }

  /** For a symptom that came once and not again, which may be the toss of a coin. */
  doubt(symptoms: readonly Symptom[]): void {
    for (const { signature } of symptoms) this.#doubted.add(signature);
  }

  /** Whether the operator does on this further lane what it does on the first. A race can upset one run. */
  async admits(lane: Lane, signal: AbortSignal): Promise<boolean> {
    const runs: Run[] = [];
    while (runs.length < ADMISSION_RUNS) {
      const run = await this.#runAgain(lane, { signal });
      const odd = run.steps
        .flatMap((end, index) => this.baseline.judge(index + 1, end).mismatches)
        .filter((each) => !isSandboxsOwn(each))
        .map((each) => symptomOf(each, false));
      this.doubt(run.failure ? [this.#symptomOf(run)] : odd);
      const reason = run.failure ? this.#inWords(run) : odd[0] && describeDifference(odd[0].difference);
      runs.push(run);
      if (!reason) {
        for (const each of runs) this.#add(each);
        return true;
      }
      this.#brief.logger.debug(`on a further sandbox, ${reason}`);
      // What fails or is missing only now and then may be the doing of another copy.
      if (run.failure || odd.some(({ difference }) => !difference.path)) break;
    }
    return false;
  }

  /**
   * An operator that waits for ever, as for a Pod that only seems to run, leaves a state that is no end. Each trial
   * that freed it would differ from that. It shows when a step is repeated, and only a restart makes it react.
   */
  async #refuseIfStuck(lane: Lane): Promise<void> {
    const { steps } = this.#brief;
    const lastAtWork = Math.max(
      0,
      ...this.baseline.runs.flatMap(({ writes }) => writes.map(({ step }) => step)),
    );
    const isRepeat = (step: number) => firstStepLike(steps, step) === firstStepLike(steps, lastAtWork);
    const repeated = steps.findIndex((_, index) => index > lastAtWork && isRepeat(index + 1));
    if (repeated < 0) return;
    const linger = { step: steps.length, ms: MIN_WAIT_MS };
    if ((await this.#runAgain(lane, { triesRestart: true, linger })).isRightAfterRestart !== false) return;
    throw new KdevproxyError(
      'COMMAND_FAILED',
      `with no fault at all, the operator seems to be stuck in step ${lastAtWork}: it changes nothing in step ${repeated + 1} (${steps[repeated]!.name}) until it is restarted`,
      {
        hint: "It may wait for something that the sandbox's Pods do not do. Add `pods` rules, or a step that plays their part.",
      },
    );
  }

  #runAgain(lane: Lane, changes: Partial<Script>): Promise<Run> {
    return runScenario(
      lane,
      this.script({
        waitMs: (step) => Math.max(CLEAN_WAIT_MS, 2 * this.waitMs(step)),
        overtimeMs: CLEAN_OVERTIME_MS,
        ...changes,
      }),
    );
  }

  #symptomOf({ failure, steps }: Run): Symptom {
    return failureSymptom(failure!, this.#brief.steps[steps.length - 1], false);
  }

  #inWords(run: Run): string {
    return describeDifference(this.#symptomOf(run).difference);
  }

  #add(run: Run): void {
    this.baseline = new Baseline([...this.baseline.runs, run], this.#ignored);
  }

  #disagreement(): KdevproxyError {
    const { step } = this.baseline.disagreements()[0]!;
    const differences = this.baseline
      .disagreements()
      .filter((each) => each.step === step)
      .map(({ mismatch }) => symptomOf(mismatch, hasClusters(this.baseline.runs[0]!)).difference);
    const where = differences
      .slice(0, SHOWN_OBJECTS)
      .map((each) => describeDifference(each).replace('a clean run', 'the first'));
    return new KdevproxyError(
      'COMMAND_FAILED',
      `two runs with no fault disagree after step ${step}: ${where.join('; ')}`,
      {
        hint: `Make the step wait until the operator is done, or give --ignore-field ${differences[0]!.kind}.`,
      },
    );
  }
}
