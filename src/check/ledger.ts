import { byCause, explains, type Suspect } from './causes.js';
import type { Learner } from './learner.js';
import type { CheckReport, Finding, TrialResult, TrialSummary } from './report/report.js';
import type { Run } from './run.js';
import type { Symptom } from './symptoms.js';
import { describeTrial, PATTERN_OF, type Trial } from './trial.js';

export const FLAKY = 'it failed as runs with no fault sometimes do';

type Outcome = Pick<TrialResult, 'outcome' | 'reason'>;

/** A trial that has gone wrong again. */
interface Proven extends Suspect {
  readonly again: Run;
  readonly patienceMs: number;
}

const summaryOf = (trial: Trial): TrialSummary => {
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

/** Keeps how each trial has ended, and makes the report's findings of that. */
export class Ledger {
  readonly #learner: Learner;
  readonly #outcomes = new Map<Trial, Outcome>();
  readonly #spentMs = new Map<Trial, number>();
  readonly #proven: (Proven & { readonly alike: Trial[] })[] = [];

  constructor(learner: Learner) {
    this.#learner = learner;
  }

  get progress(): { done: number; findings: number; typicalMs: number | undefined } {
    const times = [...this.#spentMs.values()];
    const typicalMs = times.length > 0 ? times.reduce((sum, each) => sum + each) / times.length : undefined;
    return { done: this.#outcomes.size, findings: this.#proven.length, typicalMs };
  }

  outcomeOf(trial: Trial): TrialResult['outcome'] {
    return this.#outcomes.get(trial)?.outcome ?? 'skipped';
  }

  note(trial: Trial, outcome: TrialResult['outcome'], reason?: string): void {
    this.#outcomes.set(trial, { outcome, ...(reason && { reason }) });
  }

  noteTime(trial: Trial, ms: number): void {
    this.#spentMs.set(trial, (this.#spentMs.get(trial) ?? 0) + ms);
  }

  /** For a run that went wrong in a way that clean runs have since been seen to. */
  dismiss(trial: Trial, run: Run): void {
    this.#outcomes.set(trial, this.#excuse(run));
  }

  convict(proven: Proven): void {
    this.#proven.push({ ...proven, alike: [] });
    this.note(proven.trial, 'failed');
  }

  /** Gives whether a proven trial explains this one, which then fails with it. */
  joinsItsCause(suspect: Suspect, symptoms: readonly Symptom[]): boolean {
    const cause = this.#judged().find((each) => explains(each, { ...suspect, symptoms }));
    cause?.alike.push(suspect.trial);
    if (cause) this.note(suspect.trial, 'failed');
    return !!cause;
  }

  conclude(planned: readonly Trial[]): Pick<CheckReport, 'findings' | 'results'> {
    const asPlanned = (one: Suspect, other: Suspect) =>
      planned.indexOf(one.trial) - planned.indexOf(other.trial);
    const judged = this.#judged();
    const excused = new Map<Trial, Outcome>();
    for (const { trial, alike, again, symptoms } of judged)
      if (symptoms.length === 0) for (const each of [trial, ...alike]) excused.set(each, this.#excuse(again));
    const worstFirst = judged
      .filter(({ symptoms }) => symptoms.length > 0)
      .toSorted((one, other) => other.symptoms.length - one.symptoms.length || asPlanned(one, other));
    return {
      findings: byCause(worstFirst)
        .toSorted(asPlanned)
        .map((each) => this.#findingOf(each, each.symptoms, each.alike)),
      results: planned.map((trial) => ({
        ...summaryOf(trial),
        ...(excused.get(trial) ?? this.#outcomes.get(trial) ?? { outcome: 'skipped' }),
        seconds: Math.round(this.#spentMs.get(trial) ?? 0) / 1000,
      })),
    };
  }

  /** Anew each time, since clean runs that came later may have shown more to be noise. */
  #judged() {
    return this.#proven.map((each) => ({ ...each, symptoms: this.#learner.recurring(each.run, each.again) }));
  }

  #excuse(run: Run): Outcome {
    return this.#learner.isFlaky(run) ? { outcome: 'inconclusive', reason: FLAKY } : { outcome: 'held' };
  }

  #findingOf(
    { trial, run, again, patienceMs }: Proven,
    symptoms: readonly Symptom[],
    alike: readonly Trial[],
  ): Finding {
    const [{ baseline }, { steps, failure }] = [this.#learner, again];
    const mayHeal = !failure && !baseline.judge(steps.length, steps.at(-1)!).isFinal;
    return {
      ...summaryOf(trial),
      seenInStep: Math.max(steps.length, 1),
      ...(mayHeal && { quietSeconds: Math.round(patienceMs / 1000) }),
      ...(run.isRightAfterRestart && { isMendedByRestart: true }),
      differences: symptoms.map(({ difference }) => difference),
      alike: alike.map(summaryOf),
      writes: { clean: writesOf(baseline.runs[0]!, steps.length), faulty: writesOf(again, steps.length) },
    };
  }
}
