import type { FieldChange } from '../../kube/change.js';
import { clip } from './redact.js';
import type { Leaf, Snapshot } from './snapshot.js';

const MAX_CHANGES = 300;
const MAX_PATH = 500;
const MAX_VALUE = 2000;
const CONTEXT_CHARACTERS = 200;

type Leaves = Snapshot['leaves'];

/** Long values, such as a whole file in a ConfigMap, start a little before their first difference. */
function excerpts(
  before: string | undefined,
  after: string | undefined,
): Pick<FieldChange, 'before' | 'after'> {
  let same = 0;
  if (before && after && Math.max(before.length, after.length) > MAX_VALUE) {
    while (same < before.length && before[same] === after[same]) same++;
  }
  const start = Math.max(0, same - CONTEXT_CHARACTERS);
  // The copy lets go of the long string that a slice would keep alive.
  const excerpt = (text: string | undefined) =>
    text && structuredClone(clip(start > 0 ? `…${text.slice(start)}` : text, MAX_VALUE));
  return { before: excerpt(before), after: excerpt(after) };
}

const members = ({ text }: Leaf) => text.split(', ').toSorted().join();

function hasChildren(leaves: Leaves, path: string): boolean {
  for (const candidate of leaves.keys()) {
    if (candidate.startsWith(path) && /[.[]/.test(candidate.charAt(path.length))) return true;
  }
  return false;
}

/** False for what another change says already: a list's new member, or that `{}` got its first field. */
function isNews(path: string, before: Leaf | undefined, after: Leaf | undefined, other: Leaves): boolean {
  const { role } = (before ?? after)!;
  if (before && after) return role !== 'order' || members(before) === members(after);
  return role === 'empty' ? !hasChildren(other, path) : role !== 'order';
}

export function diff(
  earlier: Snapshot | undefined,
  later: Snapshot,
): { changes: FieldChange[]; omitted: number } {
  const old: Leaves = earlier?.leaves ?? new Map<string, Leaf>();
  const changes: FieldChange[] = [];
  let omitted = 0;
  for (const path of new Set([...later.leaves.keys(), ...old.keys()])) {
    const before = old.get(path);
    const after = later.leaves.get(path);
    if (before?.text === after?.text) continue;
    if (changes.length >= MAX_CHANGES) {
      omitted++;
    } else if (isNews(path, before, after, before ? later.leaves : old)) {
      const type = before && after ? 'changed' : after ? 'added' : 'removed';
      const isSecret = before?.role === 'secret' || after?.role === 'secret';
      changes.push({
        path: clip(path, MAX_PATH),
        type,
        ...(!isSecret && excerpts(before?.text, after?.text)),
      });
    }
  }
  return { changes, omitted };
}
