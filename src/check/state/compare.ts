import type { Spot } from '../../observe/hiding/in-object.js';
import { differingPaths, type Fields } from './fields.js';
import type { Life } from './life.js';
import type { Family, View } from './view.js';

interface About {
  /** The family's key. */
  readonly key: string;
  readonly life: Life;
}

export interface FieldMismatch extends About {
  readonly type: 'field';
  readonly path: string;
  readonly expected: Spot | undefined;
  readonly got: Spot | undefined;
}

export interface CountMismatch extends About {
  readonly type: 'living' | 'created' | 'deleted';
  readonly expected: number;
  readonly got: number;
}

export type Mismatch = FieldMismatch | CountMismatch;

/** Many operators add a condition when it first holds, so a false one only tells which way a run has come. */
function isTraceOfTheWay(path: string, sides: readonly Fields[]): boolean {
  const [, condition, list] = /^((.*[cC]onditions)\[[^\]]*\])\./.exec(path) ?? [];
  if (!condition) return false;
  const statuses = sides.map((fields) => fields.get(`${condition}.status`)?.value);
  const hasConditions = (fields: Fields) => [...fields.keys()].some((each) => each.startsWith(`${list}[`));
  return statuses.includes('False') && statuses.includes(undefined) && sides.every(hasConditions);
}

function fieldMismatches(about: About, expected: Fields, got: Fields): FieldMismatch[] {
  return differingPaths(expected, got)
    .filter((path) => !isTraceOfTheWay(path, [expected, got]))
    .map((path) => ({
      ...about,
      type: 'field',
      path,
      expected: expected.get(path),
      got: got.get(path),
    }));
}

/** Objects with random names are paired off with those that they resemble most. */
function pairedMismatches(key: string, [clean, other]: [View, View]): FieldMismatch[] {
  const pairs = clean.families.get(key)!.living.flatMap((expected) =>
    other.families.get(key)!.living.map((got) => ({
      sides: [expected, got],
      found: fieldMismatches({ key, life: got.life }, clean.fieldsOf(expected), other.fieldsOf(got)),
    })),
  );
  const taken = new Set<unknown>();
  return pairs
    .toSorted((one, another) => one.found.length - another.found.length)
    .flatMap(({ sides, found }) => {
      if (sides.some((side) => taken.has(side))) return [];
      for (const side of sides) taken.add(side);
      return found;
    });
}

const countOf = (family: Family | undefined, type: CountMismatch['type']) =>
  (type === 'living' ? family?.living.length : family?.[type]) ?? 0;

/** Everything in which two runs differ at the end of a step. */
export function compare(clean: View, other: View): Mismatch[] {
  return [...new Set([...clean.families.keys(), ...other.families.keys()])].flatMap((key) => {
    const sides = [clean.families.get(key), other.families.get(key)];
    // Each sandbox starts with random names and values of its own.
    if (sides.every((family) => family?.isUntouched ?? true)) return [];
    const { life } = sides[1] ?? sides[0]!;
    const counts = (['living', 'deleted', 'created'] as const)
      .map((type) => ({ key, life, type, expected: countOf(sides[0], type), got: countOf(sides[1], type) }))
      .filter(({ expected, got }) => expected !== got && !sides.some((family) => family?.isMadeAtStart));
    return [...counts, ...(sides.includes(undefined) ? [] : pairedMismatches(key, [clean, other]))];
  });
}
