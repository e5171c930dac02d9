import { type ArrayChange, diffArrays, diffChars } from 'diff';
import type { DiffLine } from '../../kube/change.js';
import { hideSecrets } from '../hiding/in-text.js';
import { clip } from '../hiding/redact.js';

const MAX_VALUE = 2000;
const MAX_LINES = 400;
const CONTEXT_LINES = 2;
const CONTEXT_CHARACTERS = 200;
/** Past so many edits the search gives up, which bounds the time that it keeps calls waiting. */
const MAX_EDITS = 600;

/** The copy lets go of the long string that a slice would keep alive. */
export const excerpt = (text: string): string => structuredClone(clip(text, MAX_VALUE));

function withoutMiddle(common: string, isFirst: boolean, isLast: boolean): string {
  if (common.length <= 2 * CONTEXT_CHARACTERS) return common;
  const start = isFirst ? '' : common.slice(0, CONTEXT_CHARACTERS);
  return `${start}…${isLast ? '' : common.slice(-CONTEXT_CHARACTERS)}`.toWellFormed();
}

/** Two long texts without the stretches that they share, so that both are cut in the same places. */
export function excerpts(before: string, after: string): [string, string] {
  if (Math.max(before.length, after.length) <= MAX_VALUE) return [excerpt(before), excerpt(after)];
  const parts = diffChars(before, after, { maxEditLength: MAX_EDITS });
  if (!parts) {
    let same = 0;
    while (same < before.length && before[same] === after[same]) same++;
    const rest = (text: string) =>
      excerpt(withoutMiddle(text.slice(0, same), true, false) + text.slice(same));
    return [rest(before), rest(after)];
  }
  const shortened = parts.map((part, index) => ({
    ...part,
    value:
      part.added || part.removed
        ? part.value
        : withoutMiddle(part.value, index === 0, index === parts.length - 1),
  }));
  const without = (side: 'added' | 'removed') =>
    structuredClone(shortened.flatMap((part) => (part[side] ? [] : part.value)).join(''));
  return [without('added'), without('removed')];
}

const gap = (count: number, kind: string): DiffLine => ({
  type: 'gap',
  text: `${count} ${kind} line${count === 1 ? '' : 's'}`,
});

const shownLines = (text: string | undefined) => (text === undefined ? [] : hideSecrets(text).split('\n'));

/** The same lines, with each secret squeezed into the line that hides it, so that a change to it counts. */
const comparedLines = (text: string | undefined) =>
  text === undefined ? [] : hideSecrets(text, (secret) => JSON.stringify(secret)).split('\n');

function unchanged(texts: readonly string[], isFirst: boolean, isLast: boolean): DiffLine[] {
  const same = (some: readonly string[]) =>
    some.map((text): DiffLine => ({ type: 'same', text: excerpt(text) }));
  const [head, tail] = [isFirst ? 0 : CONTEXT_LINES, isLast ? 0 : CONTEXT_LINES];
  const skipped = texts.length - head - tail;
  if (skipped <= 1) return same(texts);
  return [...same(texts.slice(0, head)), gap(skipped, 'unchanged'), ...same(texts.slice(head + skipped))];
}

/** Lines that replace as many others are shown in pairs. */
function replaced(old: readonly string[], now: readonly string[], mayBeSame = false): DiffLine[] {
  const typed = (type: DiffLine['type']) => (text: string) => ({ type, text: excerpt(text) });
  if (old.length !== now.length) return [...old.map(typed('removed')), ...now.map(typed('added'))];
  return old.flatMap((text, index): DiffLine[] => {
    if (mayBeSame && text === now[index]) return [typed('same')(text)];
    const [before, after] = excerpts(text, now[index]!);
    return [
      { type: 'removed', text: before },
      { type: 'added', text: after },
    ];
  });
}

type Part = Pick<ArrayChange<string>, 'added' | 'removed' | 'count'>;

/** For too many edits to search through: all between the first and the last difference counts as replaced. */
function outerParts(old: readonly string[], now: readonly string[]): Part[] {
  const shorter = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const same = { added: false, removed: false };
  return [
    { ...same, count: head },
    { ...same, removed: true, count: old.length - head - tail },
    { ...same, added: true, count: now.length - head - tail },
    { ...same, count: tail },
  ];
}

/** The lines that differ in two texts, and a few around them, without secrets. One text may be missing. */
export function lineDiff(before: string | undefined, after: string | undefined): DiffLine[] {
  const [old, now] = [shownLines(before), shownLines(after)];
  const compared = [comparedLines(before), comparedLines(after)] as const;
  const found = diffArrays(...compared, { maxEditLength: MAX_EDITS });
  const parts = found ?? outerParts(...compared);
  const runs: DiffLine[][] = [];
  let [removed, added]: [string[], string[]] = [[], []];
  for (const [index, part] of parts.entries()) {
    if (part.removed) removed = old.splice(0, part.count);
    else if (part.added) added = now.splice(0, part.count);
    else {
      old.splice(0, part.count);
      runs.push(
        replaced(removed, added, !found),
        unchanged(now.splice(0, part.count), index === 0, index === parts.length - 1),
      );
      [removed, added] = [[], []];
    }
  }
  const lines = [...runs, replaced(removed, added)].flat();
  return lines.length > MAX_LINES
    ? [...lines.slice(0, MAX_LINES), gap(lines.length - MAX_LINES, 'more')]
    : lines;
}
