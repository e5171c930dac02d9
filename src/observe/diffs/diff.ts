import type { FieldChange } from '../../kube/change.js';
import { type Spot, whyHidden } from '../hiding/in-object.js';
import { hideSecrets } from '../hiding/in-text.js';
import { clip } from '../hiding/redact.js';
import type { Difference } from './differences.js';
import { excerpt, excerpts, lineDiff } from './text-diff.js';

const MAX_CHANGES = 300;
const MAX_PATH = 500;

const isEmptyContainer = ({ value }: Spot) => typeof value === 'object' && value !== null;

function valuesOf(
  { before, after, isOrder }: Difference,
  isSecret: boolean,
): Omit<FieldChange, 'path' | 'type'> {
  const sides = [before, after].filter((side) => side !== undefined);
  const hidden = sides.map((side) => !isEmptyContainer(side) && whyHidden(side, isSecret)).find(Boolean);
  if (hidden) return { hidden };
  const texts = sides.map(({ value }) => value).filter((value) => typeof value === 'string');
  if (texts.length === sides.length && texts.some((text) => text.includes('\n')))
    return { lines: lineDiff(before && texts[0], after && texts.at(-1)) };

  // Without JSON's escapes, text stays easy to read.
  const spelled = (side: Spot) => {
    const shown = isEmptyContainer(side) ? JSON.stringify(side.value) : hideSecrets(String(side.value));
    return typeof side.value === 'string' && !isOrder ? `"${shown}"` : shown;
  };
  if (!before || !after)
    return { before: before && excerpt(spelled(before)), after: after && excerpt(spelled(after)) };
  const [old, now] = excerpts(spelled(before), spelled(after));
  return { before: old, after: now };
}

/** The differences as they may be shown: without secrets, and cut to size. `isSecret` says that the object is a Secret. */
export function showDifferences(
  differences: readonly Difference[],
  isSecret: boolean,
): { changes: FieldChange[]; omitted: number } {
  const changes = differences.slice(0, MAX_CHANGES).map((each): FieldChange => ({
    path: clip(each.path, MAX_PATH),
    type: each.before && each.after ? 'changed' : each.after ? 'added' : 'removed',
    ...valuesOf(each, isSecret),
  }));
  return { changes, omitted: differences.length - changes.length };
}
