import { Activity, MAX_PLAN_MS, plannedTime } from './activity.js';
import type { Baseline, Verdict } from './baseline.js';
import type { Lane } from './lane.js';
import { firstStepLike, type Step } from './scenario.js';
import type { IgnoredField } from './state/ignored.js';
import { type Life, type Moment, momentOf } from './state/life.js';
import type { Names } from './state/names.js';
import { looksRandom } from './state/noise.js';
import { type Effect, perform } from './strikes/effect.js';
import { strikeLag } from './strikes/lag.js';
import { strikeStale } from './strikes/stale.js';
import type { Stage, Strike } from './strikes/strike.js';
import { strikeWrite } from './strikes/write.js';
import { Calls } from './tap.js';
import { describeTrial, type Trial } from './trial.js';

/** How much quiet ends a step whose result is right: any step, the last, one with a mishap, and one that awaits a retry. */
const QUIET_MS = { usual: 120, last: 400, struck: 1300, beforeRetry: 5500 };
/** Longer pauses of a clean run are waited out only while the result is not right. */
const MAX_QUIET_MS = 4000;
const MIN_HOLD_MS = 2200;
const MIN_SETTLE_LIMIT_MS = 6000;
const CLEAN_SETTLE_LIMIT_MS = 60_000;
/** The first run waits so many times as long: in a new step in which the operator works, and while it has not yet begun to. */
const FIRST_FACTORS = { working: 2.2, called: 4 };

export interface StepEnd {
  readonly moment: Moment;
  readonly ownObjects: ReadonlySet<string>;
  readonly commandMs: number;
  /** From the command's end to the last change, and the longest pause on the way. */
  readonly settleMs: number;
  readonly pauseMs: number;
}

export type Failure =
  | {
      readonly type: 'died' | 'step';
      readonly what: string;
      readonly output: string;
      /** We ended the step's command, which may have been waiting for the operator. */
      readonly isCutShort?: boolean;
    }
  | { readonly type: 'restless'; readonly life: Life; readonly path: string };

export interface Write extends Effect {
  readonly step: number;
  /** It names the version that it is meant for, and so can meet a conflict. */
  readonly isConditional: boolean;
}

export interface Run {
  /** A trial ends with the first step that goes wrong. */
  readonly steps: readonly StepEnd[];
  readonly failure: Failure | undefined;
  readonly hasStruck: boolean;
  /** Known only if the script asks for it. */
  readonly isRightAfterRestart?: boolean;
  readonly lives: readonly Life[];
  readonly calls: Calls;
  /** Only of a clean run. */
  readonly writes: readonly Write[];
}

export interface Script {
  readonly steps: readonly Step[];
  /** A clean run adds the heartbeats that it finds. */
  readonly ignored: IgnoredField[];
  /** With it, a step ends soon after its result is right. */
  readonly baseline?: Baseline | undefined;
  /** The quiet that ends a step whose result is wrong, or not known. */
  readonly waitMs: (step: number) => number;
  /** Also a right result of this step is watched for so long after its command. */
  readonly linger?: { readonly step: number; readonly ms: number } | undefined;
  /** How much longer than in a clean run a command may take. */
  readonly overtimeMs?: number;
  readonly trial?: (Trial & { readonly names: Names }) | undefined;
  /** At the end the operator is restarted, to see whether the state is right then. Of a trial, only if it is wrong. */
  readonly triesRestart?: boolean;
  /** Lets someone at a debugger say when to go on. */
  readonly pause?: ((question: string) => Promise<unknown>) | undefined;
  readonly signal: AbortSignal;
}

export const isCutShort = ({ failure }: Run): boolean => failure?.type === 'step' && !!failure.isCutShort;

const STRIKES: Partial<Record<Trial['mishap'], typeof strikeWrite>> = { lag: strikeLag, stale: strikeStale };

/** One pass through the scenario, clean or with one trial's mishap. */
class Pass {
  readonly #lane: Lane;
  readonly #script: Script;
  readonly #calls = new Calls();
  readonly #writes: Write[] = [];
  readonly #strike: Strike | undefined;
  #activity!: Activity;
  #pauseMs = 0;
  #callsAtStrike = 0;
  #judged: { changes: number; step: number; verdict: Verdict } | undefined;
  /** The last step in which the mishap was felt. */
  #struckIn: number | undefined;

  constructor(lane: Lane, script: Script) {
    this.#lane = lane;
    this.#script = script;
    const { trial } = script;
    this.#strike = trial && (STRIKES[trial.mishap] ?? strikeWrite)(trial, this.#stageFor(trial));
    this.#calls.intercept =
      this.#strike?.intercept ??
      (async (call) => {
        if (!call.isWrite) return call.next(call.request);
        const [{ step }, { body }] = [lane.world, call.request];
        const { response, effect } = await perform(call);
        const isConditional =
          call.target.verb === 'update' ||
          (call.target.verb === 'patch' && Buffer.isBuffer(body) && body.includes('resourceVersion'));
        if (effect && step > 0) this.#writes.push({ ...effect, step, isConditional });
        return response;
      });
  }

  async run(): Promise<Run> {
    try {
      const run = await this.#takeSteps();
      if (!this.#script.triesRestart || (run.failure && !isCutShort(run))) return run;
      const { isFinal, mismatches } = this.#verdict()!;
      if (this.#script.trial && (!run.hasStruck || isFinal || mismatches.length === 0)) return run;
      await this.#lane.crash();
      await this.#settle();
      return { ...run, isRightAfterRestart: this.#verdict()!.mismatches.length === 0 };
    } finally {
      this.#calls.isDeaf = true;
    }
  }

  async #takeSteps(): Promise<Run> {
    const { steps, trial, pause, signal } = this.#script;
    const { world } = this.#lane;
    const ends: StepEnd[] = [];
    let failure: Failure | undefined;
    try {
      await this.#lane.begin(this.#calls, signal);
      await pause?.('The operator runs. Attach your debugger, and press Enter to begin.');
      for (const step of steps) {
        if ((failure ??= this.#lane.death())) break;
        world.step++;
        const outcome = await this.#take(step);
        ends.push(outcome.end);
        failure = this.#lane.death() ?? outcome.failure;
        if (
          trial &&
          world.step >= trial.step &&
          !this.#strike?.isUnderWay?.() &&
          (!this.#struckIn || this.#verdict()!.mismatches.length > 0)
        )
          break;
      }
    } finally {
      this.#strike?.close?.();
    }
    // The lane's objects change on while it waits for its next run.
    const lives = world.lives.map((life) => ({ ...life, versions: [...life.versions] }));
    return {
      steps: ends,
      failure,
      hasStruck: !!this.#struckIn,
      lives,
      calls: this.#calls,
      writes: this.#writes,
    };
  }

  #stageFor(trial: Trial & { names: Names }): Stage {
    const { steps, ignored, baseline, pause } = this.#script;
    const { world } = this.#lane;
    const holdMs = Math.min(
      Math.max(MIN_HOLD_MS, 1.5 * baseline!.longest(trial.step, 'pauseMs')),
      MAX_QUIET_MS,
    );
    return {
      world,
      ignored,
      holdMs,
      names: trial.names,
      lastStep: steps.length,
      hasStruck: () => !!this.#struckIn,
      onStruck: () => {
        if (!this.#struckIn)
          this.#calls.note({ step: world.step, text: describeTrial(trial), isMishap: true });
        [this.#struckIn, this.#callsAtStrike] = [world.step, this.#calls.total];
      },
      crash: () => this.#lane.crash(),
      settle: () => this.#settle(),
      letItAct: async () => {
        const isQuiet = await this.#activity.untilQuiet(
          (quietMs) => quietMs >= holdMs,
          () => holdMs,
        );
        await pause?.('The operator is behind. Press Enter to let it catch up.');
        if (this.#struckIn) this.#struckIn = world.step;
        return isQuiet && this.#verdict()!.mismatches.length === 0;
      },
    };
  }

  async #take(step: Step): Promise<{ end: StepEnd; failure: Failure | undefined }> {
    const { ignored, baseline, trial, linger, waitMs, overtimeMs = Infinity, pause, signal } = this.#script;
    const lane = this.#lane;
    const { world } = lane;
    const activity = (this.#activity = new Activity({
      world,
      calls: this.#calls,
      ignored,
      signal,
      findsHeartbeats: !trial,
      isRestarting: () => lane.isRestarting,
      isOver: () => !!lane.death(),
    }));
    const limitMs = pause ? Infinity : 2 * (baseline?.longest(world.step, 'commandMs') ?? 0) + overtimeMs;
    const startedAt = performance.now();
    let endedAt = startedAt;
    const command = () => step.run(lane, limitMs, signal).finally(() => (endedAt = performance.now()));
    let failure = await (this.#strike?.around?.(world.step, command) ?? command());
    // An operator at a breakpoint is as quiet as one that is done.
    await pause?.(
      `When the operator is done with step ${world.step}, press Enter to compare it with a clean run.`,
    );
    if (!failure && !this.#strike?.isUnderWay?.() && !(await this.#settle(endedAt)))
      failure = { type: 'restless', life: activity.latest!.life, path: activity.latest!.paths[0]! };
    if (!trial) ignored.push(...activity.heartbeats());
    // What changes by itself, long after the other clean runs had ended, says nothing of a fault.
    if (linger?.step === world.step)
      ignored.push(
        ...activity.changedSince(
          endedAt + baseline!.longest(world.step, 'settleMs') + waitMs(world.step) / 2,
        ),
      );
    return {
      failure,
      end: { ...this.#present(), commandMs: endedAt - startedAt, ...activity.timing(endedAt) },
    };
  }

  #present() {
    return { moment: momentOf(this.#lane.world.lives), ownObjects: new Set(this.#calls.ownObjects) };
  }

  #verdict(): Verdict | undefined {
    const { baseline } = this.#script;
    const { step, changes } = this.#lane.world;
    if (baseline && (this.#judged?.step !== step || this.#judged.changes !== changes.length))
      this.#judged = { step, changes: changes.length, verdict: baseline.judge(step, this.#present()) };
    return this.#judged?.verdict;
  }

  /** The quiet after which a right result is taken to last. */
  #quietMs(step: number): number {
    const { steps, baseline, trial } = this.#script;
    const pauseMs = Math.min(1.5 * baseline!.longest(step, 'pauseMs'), MAX_QUIET_MS);
    // The harm of a lost answer is done by the retry.
    if (
      trial?.mishap === 'lost answer' &&
      this.#struckIn === step &&
      trial.target.verb === 'create' &&
      this.#calls.total === this.#callsAtStrike
    )
      return QUIET_MS.beforeRetry;
    if (this.#struckIn === step || (trial?.step === step && trial.mishap !== 'stale'))
      return Math.max(QUIET_MS.struck, pauseMs);
    return step === steps.length ? QUIET_MS.last : QUIET_MS.usual;
  }

  /** With nothing known, the operator's own pauses so far are the best guide. */
  #firstQuietMs(step: number, since: number): number {
    const last = this.#writes.at(-1);
    const isCalled = [...this.#calls.heard].some((key) => key.startsWith(`${step} `));
    const isNewWork = firstStepLike(this.#script.steps, step) === step;
    let factor = last?.step === step && isNewWork ? FIRST_FACTORS.working : 1;
    if (!last && isCalled) factor = FIRST_FACTORS.called;
    this.#pauseMs = Math.max(this.#pauseMs, this.#activity.timing(since).pauseMs);
    return Math.max(factor * this.#script.waitMs(step), 1.2 * this.#pauseMs);
  }

  /** Gives false if the clusters never settle. */
  #settle(since = performance.now()): Promise<boolean> {
    const { baseline, trial, linger, waitMs } = this.#script;
    const { step } = this.#lane.world;
    const earliest = linger?.step === step ? since + linger.ms : 0;
    let plannedAt: number | undefined;
    const isEnough = (quietMs: number) => {
      if (!baseline) return quietMs >= waitMs(step) && quietMs >= this.#firstQuietMs(step, since);
      if (quietMs < this.#quietMs(step) || performance.now() < earliest) return false;
      const { mismatches, isFinal, isEarly } = this.#verdict()!;
      if (isFinal && trial) return true;
      if (mismatches.length === 0) return !isEarly || quietMs >= 1.5 * baseline.longest(step, 'pauseMs');
      const isNoise = !trial && looksRandom(mismatches);
      if (
        quietMs < (isNoise ? Math.max(QUIET_MS.struck, 2 * baseline.longest(step, 'pauseMs')) : waitMs(step))
      )
        return false;
      plannedAt ??= plannedTime(mismatches.map(({ life }) => life));
      return !plannedAt || Date.now() > plannedAt + waitMs(step);
    };
    const usualMs = baseline
      ? Math.max(MIN_SETTLE_LIMIT_MS, 3 * baseline.longest(step, 'settleMs'))
      : CLEAN_SETTLE_LIMIT_MS;
    return this.#activity.untilQuiet(
      isEnough,
      () => usualMs + 2 * waitMs(step) + (linger?.ms ?? 0) + (plannedAt ? MAX_PLAN_MS : 0),
    );
  }
}

export const runScenario = (lane: Lane, script: Script): Promise<Run> => new Pass(lane, script).run();
