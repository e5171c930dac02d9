import { diffArrays } from 'diff';
import type { Leaf, Leaves } from './snapshot.js';

const MAX_EDITS = 300;

type Pair = readonly [path: string, before: Leaf | undefined, after: Leaf | undefined];

function plainItems(leaves: Leaves, list: string): Leaf[] {
  const items: Leaf[] = [];
  for (let item; (item = leaves.get(`${list}[${items.length}]`));) items.push(item);
  return items;
}

/** The items that differ, so that one inserted argument does not read as a change to all that follow. */
function pairItems(list: string, old: readonly Leaf[], now: readonly Leaf[]): Pair[] | undefined {
  const identities = (items: readonly Leaf[]) => items.map(({ identity }) => identity);
  let [oldIndex, index] = [0, 0];
  return diffArrays(identities(old), identities(now), { maxEditLength: MAX_EDITS })?.flatMap(
    (part, at, parts) => {
      const isReplaced = part.removed && parts[at + 1]?.added && parts[at + 1]?.count === part.count;
      const replaces = part.added && parts[at - 1]?.removed && parts[at - 1]?.count === part.count;
      if (isReplaced) return [];
      return part.value.map((): Pair => {
        const path = `${list}[${part.removed ? oldIndex : index}]`;
        return [
          path,
          part.added && !replaces ? undefined : old[oldIndex++],
          part.removed ? undefined : now[index++],
        ];
      });
    },
  );
}

/** Each leaf of either object, with its counterpart in the other. */
export function* pairLeaves(old: Leaves, now: Leaves): Generator<Pair> {
  const paired = new Set<string>();
  for (const path of new Set([...now.keys(), ...old.keys()])) {
    if (path.endsWith('[0]')) {
      const list = path.slice(0, -'[0]'.length);
      const [before, after] = [plainItems(old, list), plainItems(now, list)];
      const pairs = before.length !== after.length && pairItems(list, before, after);
      if (pairs) {
        for (let index = 0; index < Math.max(before.length, after.length); index++)
          paired.add(`${list}[${index}]`);
        yield* pairs;
      }
    }
    if (!paired.has(path)) yield [path, old.get(path), now.get(path)];
  }
}
