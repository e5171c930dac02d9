// Which values differ between two objects. Nothing is hidden or shortened yet.
import { diffArrays } from 'diff';
import { isMapping } from '../../base/mapping.js';
import { inside, type Spot } from '../hiding/in-object.js';

/** Past so many edits the search gives up, which bounds the time that it keeps calls waiting. */
const MAX_EDITS = 300;
const MAX_DEPTH = 200;

/** These change with every write, or repeat the rest of the object. */
const BOOKKEEPING = new Set([
  'metadata.resourceVersion',
  'metadata.generation',
  'metadata.managedFields',
  'metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]',
]);

/** Each side is a plain value, `{}` or `[]`, or is missing. */
export interface Difference {
  /** As in `status.conditions[type=Ready].reason`. */
  readonly path: string;
  readonly before: Spot | undefined;
  readonly after: Spot | undefined;
  /** The items of a list are in a new order, and the values are their names. */
  readonly isOrder?: boolean;
}

type Pair = readonly [before: Spot | undefined, after: Spot | undefined];
type Likeness = (before: Spot, after: Spot) => boolean;

const shapeOf = (spot: Spot | undefined) =>
  Array.isArray(spot?.value) ? 'list' : isMapping(spot?.value) ? 'mapping' : undefined;

function childrenOf(spot: Spot | undefined): Spot[] {
  if (Array.isArray(spot?.value)) return spot.value.map((_, index) => inside(spot, index));
  return isMapping(spot?.value) ? Object.keys(spot.value).map((name) => inside(spot, name)) : [];
}

const spellings = new WeakMap<Spot, string>();

function spellingOf(spot: Spot): string {
  if (!spellings.has(spot))
    spellings.set(
      spot,
      JSON.stringify(spot.value, (_, value: unknown) => (typeof value === 'bigint' ? `${value}n` : value)),
    );
  return spellings.get(spot)!;
}

const isSame: Likeness = (before, after) => spellingOf(before) === spellingOf(after);

/** Most of their fields agree, so it is one item that has changed. */
const isAlike: Likeness = ({ value: before }, { value: after }) => {
  if (!isMapping(before) || !isMapping(after)) return false;
  const plain = Object.keys({ ...before, ...after }).filter(
    (name) => typeof (before[name] ?? after[name]) !== 'object',
  );
  return plain.filter((name) => before[name] === after[name]).length > plain.length / 2;
};

/** Pairs the items that have no names, so that one new item does not read as a change to all that follow. */
function* aligned(old: Spot[], now: Spot[], [likeness, ...weaker]: Likeness[]): Generator<Pair> {
  const parts = likeness && diffArrays(old, now, { comparator: likeness, maxEditLength: MAX_EDITS });
  if (!parts) {
    if (old.length === now.length) yield* old.map((before, at): Pair => [before, now[at]]);
    else
      yield* [
        ...old.map((before): Pair => [before, undefined]),
        ...now.map((after): Pair => [undefined, after]),
      ];
    return;
  }
  let [removed, added] = [0, 0];
  for (const part of parts) {
    if (part.removed) removed += part.count;
    else if (part.added) added += part.count;
    else {
      yield* aligned(old.splice(0, removed), now.splice(0, added), weaker);
      yield* aligned(old.splice(0, part.count), now.splice(0, part.count), []);
      [removed, added] = [0, 0];
    }
  }
  yield* aligned(old, now, weaker);
}

/** Items by names such as `type=Ready`. Nothing unless each has a name of its own. */
function byName(items: readonly Spot[], key: string): Map<string, Spot> | undefined {
  const named = new Map<string, Spot>();
  for (const item of items) {
    const name = isMapping(item.value) && item.value[key];
    if (typeof name === 'string' && /^[\w./-]{1,253}$/.test(name)) named.set(`${key}=${name}`, item);
  }
  return named.size === items.length ? named : undefined;
}

function* inLists(path: string, [before, after]: Pair, depth: number): Generator<Difference> {
  const [oldItems, items] = [childrenOf(before), childrenOf(after)];
  for (const key of ['name', 'type']) {
    const [old, now] = [byName(oldItems, key), byName(items, key)];
    if (!old || !now) continue;
    const names = new Set([...now.keys(), ...old.keys()]);
    const [oldOrder, order] = [old, now].map((named) => [...named.keys()].join(', '));
    // A list that is built from a Go map comes in a new order each time, a classic cause of loops.
    if (names.size === old.size && names.size === now.size && oldOrder !== order)
      yield {
        path: `${path} (order)`,
        before: { ...before, value: oldOrder },
        after: { ...after, value: order },
        isOrder: true,
      };
    for (const name of names) yield* between(`${path}[${name}]`, [old.get(name), now.get(name)], depth);
    return;
  }
  for (const pair of aligned(oldItems, items, [isSame, isAlike]))
    yield* between(`${path}[${(pair[1] ?? pair[0])!.step}]`, pair, depth);
}

function* inMappings(path: string, pair: Pair, depth: number): Generator<Difference> {
  const [old, now] = pair.map(
    (side) => new Map(childrenOf(side).map((child) => [String(child.step), child])),
  );
  for (const name of new Set([...now!.keys(), ...old!.keys()])) {
    const step = /^[\w-]+$/.test(name) ? `${path && '.'}${name}` : `[${JSON.stringify(name)}]`;
    yield* between(path + step, [old!.get(name), now!.get(name)], depth);
  }
}

function* between(path: string, pair: Pair, depth: number): Generator<Difference> {
  const [before, after] = pair;
  if (BOOKKEEPING.has(path) || (before && after && before.value === after.value)) return;
  if (depth > MAX_DEPTH) throw new RangeError('the object is nested too deeply');
  const full = pair.find((side) => shapeOf(side) && Object.keys(side!.value!).length > 0);
  if (!full) {
    if (!before || !after || !isSame(before, after)) yield { path, before, after };
  } else if (before && after && shapeOf(before) !== shapeOf(after)) {
    yield* between(path, [undefined, after], depth);
    yield* between(path, [before, undefined], depth);
  } else yield* (shapeOf(full) === 'list' ? inLists : inMappings)(path, pair, depth + 1);
}

/** Without `before`, every field is new. Throws a RangeError for objects that are nested too deeply. */
export function differencesOf(before: object | undefined, after: object): Difference[] {
  return [...between('', [before && { value: before }, { value: after }], 0)];
}
