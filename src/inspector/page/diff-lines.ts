import type { FieldChange } from '../../kube/change.js';
import { type Child, element } from './dom.js';
import { stepsOf } from './words.js';

const CONTEXT_LINES = 2;

const wordsOf = (text: string) => text.match(/[\p{L}\p{M}\p{N}]+|./gsu) ?? [];

/** How many items two lists share at their start and, of the rest, at their end. */
function shared(a: readonly string[], b: readonly string[]): { start: number; end: number } {
  const shorter = Math.min(a.length, b.length);
  let start = 0;
  let end = 0;
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  return { start, end };
}

function line(type: 'added' | 'removed' | 'changed' | 'same', ...children: Child[]): HTMLElement {
  const sign = { added: '+', removed: '−', changed: '~', same: ' ' }[type];
  return element('div', `line ${type}`, element('span', 'sign', sign), element('span', '', ...children));
}

/** The old and the new text, with the part that differs marked. */
function pair(before: string, after: string): HTMLElement[] {
  const [old, now] = [wordsOf(before), wordsOf(after)];
  const { start, end } = shared(old, now);
  const marked = (parts: string[]): Child[] => [
    parts.slice(0, start).join(''),
    element('mark', '', parts.slice(start, parts.length - end).join('')),
    parts.slice(parts.length - end).join(''),
  ];
  return [line('removed', ...marked(old)), line('added', ...marked(now))];
}

/** For a value of several lines, such as a file: those that differ, and a few around them. */
function hunk(before: string, after: string): HTMLElement[] {
  const [old, now] = [before.split('\n'), after.split('\n')];
  const { start, end } = shared(old, now);
  const removed = old.slice(start, old.length - end);
  const added = now.slice(start, now.length - end);
  const unchanged = (lines: string[]) => lines.map((text) => line('same', text));
  const middle =
    removed.length === added.length
      ? removed.flatMap((text, index) =>
          text === added[index] ? unchanged([text]) : pair(text, added[index]!),
        )
      : [...removed.map((text) => line('removed', text)), ...added.map((text) => line('added', text))];
  return [
    ...unchanged(old.slice(0, start).slice(-CONTEXT_LINES)),
    ...middle,
    ...unchanged(old.slice(old.length - end).slice(0, CONTEXT_LINES)),
  ];
}

const unquoted = (text: string) => text.replace(/^"(.*)"$/s, '$1');

export function fieldDiff({ path, type, before, after }: FieldChange): HTMLElement {
  const label = element('span', 'path', ...stepsOf(path).flatMap((step) => [element('wbr', ''), step]), ': ');
  if (before === undefined || after === undefined)
    return element('div', 'field', line(type, label, before ?? after ?? element('span', 'tag', 'redacted')));
  const areFiles = before.includes('\n') && after.includes('\n');
  const lines = areFiles ? hunk(unquoted(before), unquoted(after)) : pair(before, after);
  return element('div', 'field', line('same', label), ...lines);
}
