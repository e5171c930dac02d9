import { excerpts } from '../observe/diffs/text-diff.js';
import { type Spot, whyHidden } from '../observe/hiding/in-object.js';
import { hideSecrets } from '../observe/hiding/in-text.js';
import { clip, isSecret } from '../observe/hiding/redact.js';
import type { Baseline } from './baseline.js';
import type { Difference } from './report/report.js';
import { counted } from './report/words.js';
import type { Failure, Run } from './run.js';
import type { Step } from './scenario.js';
import type { CountMismatch, FieldMismatch, Mismatch } from './state/compare.js';
import { collectionKey, type Life } from './state/life.js';
import { SECRET_MARK } from './state/view.js';

const MAX_VALUE = 400;

/** One way in which a run went wrong. */
export interface Symptom {
  /** Equal in two runs that went wrong in this way. */
  readonly signature: string;
  /** Also equal if it befalls another object of the kind. */
  readonly shape: string;
  readonly difference: Difference;
}

function valuesOf({ life, expected, got }: FieldMismatch): Pick<Difference, 'expected' | 'got'> {
  const sides = [expected, got].filter((side) => side !== undefined);
  const isMarked = (side: Spot) => String(side.value).includes(SECRET_MARK);
  // Where one run has a Secret's value, the other may have one that was never stored.
  const isUnmarkedSecret = sides.some(isMarked) && !sides.every(isMarked);
  const reason = sides.map((side) => whyHidden(side, isSecret(life))).find(Boolean);
  const shown = (side: Spot | undefined) => {
    if (side && reason) return `[hidden: ${reason}]`;
    if (side && isUnmarkedSecret && !isMarked(side)) return '[hidden: in place of a secret]';
    return typeof side?.value === 'string' ? hideSecrets(side.value) : side?.value;
  };
  const [clean, faulty] = [shown(expected), shown(got)];
  if (typeof clean === 'string' && typeof faulty === 'string') {
    const [one, other] = excerpts(clean, faulty);
    return { expected: one, got: other };
  }
  const short = (value: unknown) => (typeof value === 'string' ? clip(value, MAX_VALUE) : value);
  return { ...(expected && { expected: short(clean) }), ...(got && { got: short(faulty) }) };
}

function countsOf({ type, expected, got }: CountMismatch): Pick<Difference, 'expected' | 'got'> {
  const inWords = (count: number) => {
    if (type !== 'living')
      return count === 0 ? `never ${type}` : `${type} ${count === 1 ? 'once' : counted(count, 'time')}`;
    if (count === 0) return 'absent';
    return Math.max(expected, got) === 1 ? 'present' : `${count} of them`;
  };
  return { expected: inWords(expected), got: inWords(got) };
}

const about = ({ kind, namespace, name, cluster }: Life, hasClusters: boolean) => ({
  kind,
  namespace,
  name,
  ...(hasClusters && { cluster }),
});

export function symptomOf(mismatch: Mismatch, hasClusters: boolean): Symptom {
  const { type, key, life } = mismatch;
  const subject = about(life, hasClusters);
  if (type === 'field')
    return {
      signature: `${key} ${mismatch.path}`,
      shape: `${life.kind} ${mismatch.path}`,
      difference: { ...subject, path: mismatch.path, ...valuesOf(mismatch) },
    };
  // What no clean run has may have a random name that we could not learn.
  const what = mismatch.expected === 0 && type !== 'deleted' ? collectionKey(life) : key;
  const how = `${type} ${mismatch.got > mismatch.expected ? 'more' : 'fewer'}`;
  return {
    signature: `${how} ${what}`,
    shape: `${how} ${life.kind}`,
    difference: { ...subject, ...countsOf(mismatch) },
  };
}

export function failureSymptom(failure: Failure, step: Step | undefined, hasClusters: boolean): Symptom {
  if (failure.type === 'restless') {
    const difference = {
      ...about(failure.life, hasClusters),
      expected: 'settles',
      got: `never settles${failure.path && `, at ${failure.path}`}`,
    };
    return { signature: 'restless', shape: 'restless', difference };
  }
  const [kind, name, expected] =
    failure.type === 'died' ? ['operator', '', 'keeps running'] : ['step', step!.name, 'succeeds'];
  return {
    signature: `${kind} ${name}`,
    shape: kind,
    difference: { kind, namespace: '', name, expected, got: failure.what },
  };
}

export const hasClusters = ({ lives }: Run): boolean => new Set(lives.map(({ cluster }) => cluster)).size > 1;

/** What is wrong at the end of a run's last step. */
export function symptomsOf(run: Run, baseline: Baseline, steps: readonly Step[]): Symptom[] {
  const { failure, steps: ends } = run;
  const several = hasClusters(run);
  const failed = failure ? [failureSymptom(failure, steps[ends.length - 1], several)] : [];
  // Of a run that was cut short, the state is only one on the way.
  if (failure && failure.type !== 'step') return failed;
  const { mismatches } = baseline.judge(ends.length, ends.at(-1)!);
  return [...failed, ...mismatches.map((mismatch) => symptomOf(mismatch, several))];
}
