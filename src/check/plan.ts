import { createHash } from 'node:crypto';
import type { Baseline } from './baseline.js';
import type { Run } from './run.js';
import { firstStepLike, type Step } from './scenario.js';
import { type IgnoredField, isIgnored } from './state/ignored.js';
import { addressKey, collectionKey, type Life, ownersOf } from './state/life.js';
import type { Names } from './state/names.js';
import { pastVersions, WHEN_NEW } from './strikes/past.js';
import type { Mishap, Target, Trial } from './trial.js';

/** Of one step's writes to one object. */
const MAX_OCCURRENCES = 10;

/** A trial, and how late it goes. */
type Ranked = Omit<Trial, 'id'> & { readonly rank: number };

const digest = (...parts: readonly unknown[]) => createHash('sha256').update(parts.join('\n')).digest('hex');
const callKey = (target: Target) => `${target.verb} ${target.subresource} ${addressKey(target)}`;
const idOf = ({ mishap, step, target, occurrence, version }: Ranked) =>
  `${mishap.split(' ')[0]}-${digest(step, callKey(target), occurrence, version).slice(0, 6)}`;

/** Most bugs lie between a deletion and what follows it, and fewest behind a status. */
const VERB_RANK: Readonly<Record<string, number>> = { delete: 0, deletecollection: 0, create: 1 };
const MISHAP_RANK = { crash: 0, 'lost answer': 2, refusal: 2.5, conflict: 4 } as const satisfies Partial<
  Record<Mishap, number>
>;

function writeTrials({ writes, lives }: Run, names: Names, ignored: readonly IgnoredField[]): Ranked[] {
  const counts = new Map<string, number>();
  return writes.flatMap(({ target: written, paths, step, isConditional }) => {
    const kind = lives.find((life) => collectionKey(life) === collectionKey(written)) ?? {
      ...written,
      kind: '',
    };
    if (paths.every((path) => isIgnored(ignored, kind, path))) return [];
    const target = { ...names.steady(written), verb: written.verb, subresource: written.subresource };
    const occurrence = (counts.get(`${step} ${callKey(target)}`) ?? 0) + 1;
    counts.set(`${step} ${callKey(target)}`, occurrence);
    if (occurrence > MAX_OCCURRENCES) return [];
    const rank = (VERB_RANK[target.verb] ?? (target.subresource === 'status' ? 3 : 2)) + (occurrence - 1) / 2;
    return (['crash', 'lost answer', 'refusal', 'conflict'] as const)
      .filter((mishap) => mishap !== 'conflict' || isConditional)
      .map((mishap) => ({ mishap, step, target, occurrence, rank: rank + MISHAP_RANK[mishap] }));
  });
}

function lagTrials({ lives, calls }: Run, names: Names): Ranked[] {
  return lives.flatMap((life) => {
    const steps = new Set([...life.versions.map(({ step }) => step), life.end?.step ?? 0]);
    const target = { ...names.steady(life), verb: 'watch', subresource: '' };
    const rank = calls.ownObjects.has(addressKey(life)) ? 1.5 : 3.5;
    return [...steps]
      .filter((step) => step > 0 && calls.heard.has(`${step} ${collectionKey(life)}`))
      .map((step) => ({ mishap: 'lag' as const, step, target, occurrence: 1, rank }));
  });
}

function staleTrials({ lives, calls, steps }: Run, names: Names): Ranked[] {
  const families = new Map<string, Life[]>();
  for (const life of lives.filter((each) => calls.readOld.has(collectionKey(each))))
    families.set(names.keyOf(life), [...(families.get(names.keyOf(life)) ?? []), life]);
  return [...families.values()].flatMap((family) =>
    steps.flatMap((_, index) =>
      pastVersions(family, index + 1).flatMap(({ life, occurrence, label }) => {
        const isOwn = calls.ownObjects.has(addressKey(life));
        const isDerived = !isOwn && ownersOf(life.versions[0]!.object).length > 0;
        // What the operator made itself misleads it only once another stands in its place.
        const isReplaced = family.some(
          ({ versions }, at) => at >= occurrence && versions[0]!.step <= index + 1,
        );
        if (isDerived || (isOwn && (label === WHEN_NEW || (life.end?.step === index + 1 && !isReplaced))))
          return [];
        const target = { ...names.steady(life), verb: 'list', subresource: '' };
        return [
          {
            mishap: 'stale' as const,
            step: index + 1,
            target,
            occurrence,
            version: label,
            rank: isOwn ? 6 : 0.5,
          },
        ];
      }),
    ),
  );
}

/** Everything that the clean runs suggest, the likeliest to find a bug first. */
export function planTrials(
  { runs, names }: Baseline,
  steps: readonly Step[],
  ignored: readonly IgnoredField[],
): Trial[] {
  const planned = new Map<string, { trial: Ranked; runs: Set<Run> }>();
  for (const run of runs) {
    for (const trial of [
      ...writeTrials(run, names, ignored),
      ...lagTrials(run, names),
      ...staleTrials(run, names),
    ]) {
      // A lag is one of a whole kind, whichever object it is named after.
      const id = idOf(
        trial.mishap === 'lag' ? { ...trial, target: { ...trial.target, namespace: '', name: '' } } : trial,
      );
      if (!planned.has(id)) planned.set(id, { trial, runs: new Set() });
      planned.get(id)!.runs.add(run);
    }
  }
  const isRepeat = (trial: Ranked) => {
    const earlier = firstStepLike(steps, trial.step);
    return (
      trial.mishap in MISHAP_RANK && earlier < trial.step && planned.has(idOf({ ...trial, step: earlier }))
    );
  };
  return (
    [...planned]
      // A step that is taken twice repeats its writes. A crash may still find more there, since more is to be lost.
      .filter(([, { trial }]) => trial.mishap === 'crash' || !isRepeat(trial))
      .map(([id, { trial, runs: seenIn }]) => {
        const rank = trial.rank + (isRepeat(trial) ? 4 : 0) + (seenIn.size < runs.length ? 5 : 0);
        return { ...trial, id, rank };
      })
      .toSorted((one, other) => one.rank - other.rank || one.step - other.step)
  );
}

/**
 * One machine's share. Each machine plans for itself, and a large plan can differ by a write or two. So there a
 * trial goes by its own name, and not by its place among the others.
 */
export function shardOf(trials: readonly Trial[], index: number, count: number): Trial[] {
  const ids = trials.map(({ id }) => id).toSorted();
  const numberOf = (id: string) =>
    ids.length <= 8 * count ? ids.indexOf(id) : Number.parseInt(digest(id).slice(0, 8), 16);
  return trials.filter(({ id }) => numberOf(id) % count === index - 1);
}
