import { changedPaths } from '../state/fields.js';
import type { Life, Stored } from '../state/life.js';

/** Of an object that changed often, only so many of the last versions are tried. */
const MAX_CHANGES = 3;

export const WHILE_DELETED = 'as it was while it was being deleted';
export const WHEN_NEW = 'as it was when it was created';

/** An earlier version of an object that is worth showing to the operator. */
export interface PastVersion {
  readonly life: Life;
  /** Which of the objects that have had this name, from 1. */
  readonly occurrence: number;
  /** Names the version in any run. */
  readonly label: string;
  readonly object: Stored;
}

const isWish = (path: string) => !/^(?:status|metadata(?!\.labels))\b/.test(path);

function lastOf(life: Life): Pick<PastVersion, 'label' | 'object'> {
  const terminating = life.versions.find(({ object }) => object.metadata.deletionTimestamp);
  if (terminating) return { label: WHILE_DELETED, object: terminating.object };
  return { label: 'as it was before it was deleted', object: life.versions.at(-1)!.object };
}

/** What this step has made out of date, among the lives of one name. They are oldest first. */
export function pastVersions(lives: readonly Life[], step: number): PastVersion[] {
  const born = lives.filter(({ versions }) => versions[0]!.step <= step);
  const [life, previous] = [born.at(-1), born.at(-2)];
  if (!life) return [];
  const present = { life, occurrence: born.length };
  if (life.end && life.end.step <= step)
    return life.end.step === step ? [{ ...present, ...lastOf(life) }] : [];

  const versions = life.versions.filter((each) => each.step <= step);
  const changed = versions.slice(0, -1).filter(({ object }, index) => {
    const next = versions[index + 1]!;
    return next.step === step && changedPaths(life, object, next.object).some(isWish);
  });
  const found: PastVersion[] = changed
    .map(({ object }, index) => {
      const label = `as it was before ${index === 0 ? 'it changed' : `change ${index + 1} of the step`}`;
      return { ...present, label, object };
    })
    .slice(-MAX_CHANGES);
  const [first] = versions;
  if (first!.step !== step) return found;
  if (previous) found.unshift({ life: previous, occurrence: born.length - 1, ...lastOf(previous) });
  if (versions.length > 1 && changed[0] !== first)
    found.push({ ...present, label: WHEN_NEW, object: first!.object });
  return found;
}
