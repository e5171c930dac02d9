import type { FieldChange } from '../kube/change.js';
import { pairLeaves } from './pair-leaves.js';
import { clip } from './redact.js';
import type { Leaf, Leaves, Snapshot } from './snapshot.js';
import { excerpt, excerpts, lineDiff } from './text-diff.js';

const MAX_CHANGES = 300;
const MAX_PATH = 500;

function valuesOf(before: Leaf | undefined, after: Leaf | undefined): Omit<FieldChange, 'path' | 'type'> {
  const secret = [before, after].find((leaf) => leaf?.role === 'secret');
  if (secret) return { hidden: secret.text };
  if (!before || !after)
    return { before: before && excerpt(before.text), after: after && excerpt(after.text) };
  const texts = [before.text, after.text];
  if (texts.every((text) => text.startsWith('"')) && texts.some((text) => text.includes('\n')))
    return { lines: lineDiff(before, after) };
  const [old, now] = excerpts(before.text, after.text);
  return { before: old, after: now };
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
  for (const [path, before, after] of pairLeaves(old, later.leaves)) {
    if (before?.identity === after?.identity) continue;
    if (changes.length >= MAX_CHANGES) {
      omitted++;
    } else if (isNews(path, before, after, before ? later.leaves : old)) {
      const type = before && after ? 'changed' : after ? 'added' : 'removed';
      changes.push({ path: clip(path, MAX_PATH), type, ...valuesOf(before, after) });
    }
  }
  return { changes, omitted };
}
