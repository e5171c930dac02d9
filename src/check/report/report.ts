import type { Pattern } from '../trial.js';

export interface Trigger {
  readonly verb: string;
  /** The plural, as in URLs. */
  readonly resource: string;
  readonly namespace: string;
  /** A part that is random is `*`. */
  readonly name: string;
  readonly group: string;
  readonly subresource: string;
  readonly cluster: string;
}

/** The kinds `operator` and `step` are no objects: the operator died, or a step failed. */
export interface Difference {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** Only on a sandbox of several clusters. */
  readonly cluster?: string;
  readonly path?: string;
  /** For a field, its value, and nothing where it is absent. Otherwise words such as `present`. */
  readonly expected?: unknown;
  readonly got?: unknown;
}

export interface TrialSummary {
  /** For `replay`. */
  readonly id: string;
  readonly pattern: Pattern;
  /** The step in which the trial struck, from 1. */
  readonly step: number;
  readonly trigger: Trigger;
  /** What was done to the operator. */
  readonly description: string;
}

export interface Finding extends TrialSummary {
  /** The step at whose end the differences were seen. */
  readonly seenInStep: number;
  /** How long the operator had let them stand. Nothing where no wait could mend them. */
  readonly quietSeconds?: number;
  /** The operator puts it right when it starts again. */
  readonly isMendedByRestart?: true;
  readonly differences: readonly Difference[];
  /** Other trials that ended in the same way. */
  readonly alike: readonly TrialSummary[];
  /** For each step, the operator's writes with their statuses. The line that begins with `!` is the trial's doing. */
  readonly writes: {
    readonly clean: readonly (readonly string[])[];
    readonly faulty: readonly (readonly string[])[];
  };
}

export interface TrialResult extends TrialSummary {
  readonly outcome: 'held' | 'failed' | 'inconclusive' | 'skipped';
  /** Why it is inconclusive. */
  readonly reason?: string;
  readonly seconds: number;
}

export interface CheckReport {
  readonly version: 1;
  /** How many ran, the inconclusive ones among them. */
  readonly trials: number;
  /** How many the budget or an abort left out. */
  readonly skipped: number;
  readonly inconclusive: number;
  readonly findings: readonly Finding[];
  readonly steps: readonly string[];
  readonly results: readonly TrialResult[];
  readonly seconds: number;
  /** Why the check stopped before its first trial. */
  readonly problem?: string;
}

export const hasPassed = ({ trials, inconclusive, findings }: CheckReport): boolean =>
  findings.length === 0 && trials > inconclusive;
