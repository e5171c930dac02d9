import { resolve } from 'node:path';
import { abortForMany, onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { abortedError, codeOf, explain, invalidOption } from '../base/errors.js';
import { type Logger, silentLogger } from '../base/logger.js';
import { listOf, type OneOrMany } from '../base/options/options.js';
import { entryReader } from '../runner/environment/entries.js';
import { CHECK_OPTIONS } from '../session/check-options.js';
import { planOperator } from '../session/operator.js';
import { refuseUnusedOptions, without } from '../session/options.js';
import type { RunHooks, RunOptions } from '../session/run-options.js';
import { Crew } from './crew.js';
import { Examiner } from './examiner.js';
import type { Lane } from './lane.js';
import { Lanes } from './lanes.js';
import { cleanFailure, Learner } from './learner.js';
import { Ledger } from './ledger.js';
import { type CheckOptions, type Settings, settingsOf } from './options.js';
import { planTrials, shardOf } from './plan.js';
import { projectFolders } from './project-folders.js';
import { prepareReportFiles, writeReportFiles } from './report/files.js';
import type { CheckReport } from './report/report.js';
import { counted, inTime } from './report/words.js';
import { Retries } from './retries.js';
import type { Script } from './run.js';
import { sampleSteps } from './samples.js';
import { readSteps, type Step } from './scenario.js';
import { PATTERN_OF, type Trial } from './trial.js';

const PROGRESS_MS = 10_000;
/** A budget that is spent waits this long for the first clean run, without which there is nothing to report. */
const FIRST_RUN_GRACE_MS = 25_000;

const hasWrites = (trials: readonly Trial[]) => trials.some(({ mishap }) => mishap === 'crash');

/** What only the command passes. @internal */
export interface CheckHooks extends RunHooks, Pick<Script, 'pause'> {
  /** Where the steps' files are, and their commands run. */
  readonly stepsFolder?: string | undefined;
  readonly replayOf?: (id: string) => string;
  /** Called with a replay's report, while its live page is still there. */
  readonly afterReplay?: (report: CheckReport) => Promise<void>;
}

/** One check, from its options to its report. It can give the report at any moment. */
class Check {
  readonly #named: OneOrMany | undefined;
  readonly #options: CheckOptions;
  readonly #settings: Settings;
  readonly #hooks: CheckHooks;
  readonly #logger: Logger;
  readonly #startedAt = performance.now();
  #steps: readonly Step[] = [];
  #planned: readonly Trial[] = [];
  #ledger: Ledger | undefined;
  #hasLearned!: () => void;
  /** Resolves after the first clean run. */
  readonly hasPlan = new Promise<void>((done) => (this.#hasLearned = done));
  hasBegunTrials = false;

  constructor(named: OneOrMany | undefined, options: CheckOptions, hooks: CheckHooks) {
    this.#named = named;
    this.#options = options;
    this.#settings = settingsOf(options);
    this.#hooks = hooks;
    this.#logger = options.logger ?? silentLogger;
  }

  get budgetMs(): number | undefined {
    return this.#settings.budgetMs;
  }

  report(problem?: string): CheckReport {
    const { findings = [], results = [] } = this.#ledger?.conclude(this.#planned) ?? {};
    const count = (outcome: string) => results.filter((each) => each.outcome === outcome).length;
    return {
      version: 1,
      trials: results.length - count('skipped'),
      skipped: count('skipped'),
      inconclusive: count('inconclusive'),
      findings,
      steps: this.#steps.map(({ name }) => name),
      results,
      seconds: Math.round(performance.now() - this.#startedAt) / 1000,
      ...(problem && { problem }),
    };
  }

  async run(signal: AbortSignal, cleanup: CleanupStack): Promise<void> {
    const { step, command = [], replay } = this.#options;
    const { operator, replayed, ignored, patienceMs, jobs } = this.#settings;
    const { onReady, ...hooks } = this.#hooks;
    const logger = this.#logger;
    this.#steps = await readSteps(listOf(step), command, resolve(hooks.stepsFolder ?? ''));
    const readEntries = entryReader({ ...operator, configEnv: hooks.configEnv });
    const plan = (options: RunOptions) => planOperator(this.#named, options, hooks, readEntries);
    const lanes = new Lanes({ ...(await plan(operator)), echoesOutput: false }, logger, signal);
    const first = await lanes.openFirst(cleanup);
    const death = first.death();
    if (death) throw cleanFailure(death, undefined, logger);
    const folders = projectFolders(this.#named, hooks.home);
    if (this.#steps.length === 0) this.#steps = await sampleSteps(folders, first, logger);
    this.#warnOfUnknownKinds(first);
    await first.prepare();

    const crew = cleanup.use(new Crew(lanes, replay === undefined ? jobs : 1, logger, signal));
    logger.info('learning from runs with no fault');
    const learner = new Learner({ steps: this.#steps, ignored, patienceMs, logger, signal });
    const ledger = (this.#ledger = new Ledger(learner));
    let all: readonly Trial[] = [];
    await learner.learn(first, () => {
      // So that a budget which ends before the trials can say how many it left out.
      all = planTrials(learner.baseline, this.#steps, learner.ignored);
      this.#planned = this.#choose(all);
      this.#hasLearned();
    });
    this.#announce(all);
    const examiner = new Examiner(learner, new Retries(folders), ledger, logger);
    this.hasBegunTrials = true;
    if (replay === undefined) {
      cleanup.defer(this.#showProgress(ledger, crew));
      return crew.run({ learner, examiner, queue: [...this.#planned] }, first);
    }
    async function openShown(): Promise<Lane> {
      const shown = await plan({ ...replayed, logger: silentLogger });
      const lane = await lanes.openForReplay(
        { ...shown, options: { ...shown.options, logger }, hooks: { ...hooks, ...(onReady && { onReady }) } },
        cleanup,
      );
      await lane.prepare();
      return lane;
    }
    await examiner.replay(this.#planned[0]!, first, openShown, hooks.pause);
    return hooks.afterReplay?.(this.report());
  }

  #warnOfUnknownKinds({ world }: Lane): void {
    for (const { text, isAbout } of this.#settings.ignored)
      if (!world.kinds.some(isAbout))
        this.#logger.warn(`--ignore-field ${text} names no kind that is compared`);
  }

  #choose(all: readonly Trial[]): Trial[] {
    const { patterns, shard } = this.#settings;
    const { replay } = this.#options;
    if (replay !== undefined) return all.filter(({ id }) => id === replay.trim());
    // Of an operator that does nothing, every trial would hold.
    if (!hasWrites(all)) return [];
    return shardOf(
      all.filter(({ mishap }) => patterns.includes(PATTERN_OF[mishap])),
      ...shard,
    );
  }

  #announce(all: readonly Trial[]): void {
    const [logger, { patterns }, { replay }] = [this.#logger, this.#settings, this.#options];
    if (replay !== undefined) {
      if (this.#planned.length > 0) return;
      throw invalidOption(
        `this operator and these steps have no trial ${replay}`,
        'Give the same steps as in the check that found it.',
      );
    }
    if (!hasWrites(all))
      return logger.warn(
        'the operator changed nothing during the steps. Check that they make objects which it watches.',
      );
    const counts = patterns.map(
      (pattern) =>
        `${this.#planned.filter(({ mishap }) => PATTERN_OF[mishap] === pattern).length} ${pattern}`,
    );
    logger.info(`${counted(this.#planned.length, 'trial')}: ${counts.join(', ')}`);
    if (patterns.includes('stale') && !all.some(({ mishap }) => mishap === 'stale'))
      logger.info('nothing stale is tried: none of the reads that the steps bear on allows old data');
  }

  #showProgress(ledger: Ledger, crew: Crew): () => void {
    let shown = '';
    const timer = setInterval(() => {
      const { done, findings, typicalMs = Infinity } = ledger.progress;
      const [now, total] = [performance.now(), this.#planned.length];
      const byPace = (typicalMs * (total - done)) / crew.size;
      const leftMs = Math.min(byPace, this.#startedAt + (this.budgetMs ?? Infinity) - now);
      const left =
        done === total
          ? '; repeating those that went wrong'
          : leftMs < Infinity
            ? `; about ${inTime(leftMs / 1000)} left`
            : '';
      const line = `${done} of ${total} trials, ${crew.size} at once, ${counted(findings, 'finding')}${left}`;
      if (line !== shown) this.#logger.info((shown = line), { done, total, findings });
    }, PROGRESS_MS);
    return () => clearInterval(timer);
  }
}

/** @internal */
export async function runCheck(
  named: OneOrMany | undefined,
  options: CheckOptions,
  hooks: CheckHooks,
): Promise<CheckReport> {
  const check = new Check(named, options, hooks);
  const files = listOf(options.report);
  await prepareReportFiles(files);
  const { replayOf = (id) => `kdevproxy check --replay ${id}` } = hooks;
  const stop = abortForMany();
  let problem: string | undefined;
  try {
    await CleanupStack.during(async (cleanup) => {
      cleanup.defer(onAbort(options.signal, () => stop.abort()));
      const { budgetMs } = check;
      const abort = () => stop.abort();
      const timers = budgetMs
        ? [
            setTimeout(() => void check.hasPlan.then(abort), budgetMs),
            setTimeout(abort, budgetMs + FIRST_RUN_GRACE_MS),
          ]
        : [];
      cleanup.defer(() => timers.forEach(clearTimeout));
      await check.run(stop.signal, cleanup);
    });
  } catch (error) {
    if (!stop.signal.aborted) {
      // A report of an earlier check must not pass for this one's.
      if (codeOf(error) === 'COMMAND_FAILED')
        await writeReportFiles(files, { ...check.report(explain(error)), skipped: 0, results: [] }, replayOf);
      throw error;
    }
    if (!check.hasBegunTrials)
      problem = `${options.signal?.aborted ? 'it was stopped' : 'the budget ran out'} before the first trial`;
  }
  const report = check.report(problem);
  await writeReportFiles(files, report, replayOf);
  if (problem && options.signal?.aborted) throw abortedError(options.signal);
  return report;
}

/**
 * Runs a scenario on a sandbox, and again for each crash, error, lag and stale read that could befall the operator.
 * Gives what the JSON report holds; once trials have begun, also when the signal aborts. Rejects if the scenario
 * fails with no fault.
 */
export async function checkOperator(operator: OneOrMany, options: CheckOptions = {}): Promise<CheckReport> {
  refuseUnusedOptions(without(options, Object.keys(CHECK_OPTIONS)));
  return runCheck(operator, options, {});
}
