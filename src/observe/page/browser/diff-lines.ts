import { diffWordsWithSpace } from 'diff';
import type { DiffLine, FieldChange } from '../../../kube/change.js';
import { type Child, element } from './dom.js';
import { stepsOf } from './words.js';

const SIGNS = { added: '+', removed: '−', changed: '~', same: ' ', gap: '⋮' };
const MAX_MARKED_WORDS = 200;

function line(type: keyof typeof SIGNS, ...children: Child[]): HTMLElement {
  return element(
    'div',
    `line ${type}`,
    element('span', 'sign', SIGNS[type]),
    element('span', '', ...children),
  );
}

/** The old and the new text, with the words that differ marked. */
function pair(before: string, after: string): HTMLElement[] {
  if (before === after)
    return [line('changed', after, ' ', element('span', 'tag', 'the hidden value changed'))];
  const parts = diffWordsWithSpace(before, after, { maxEditLength: MAX_MARKED_WORDS });
  if (!parts) return [line('removed', before), line('added', after)];
  const side = (own: 'added' | 'removed') =>
    parts.map((part) =>
      part[own] ? element('mark', '', part.value) : !part.added && !part.removed && part.value,
    );
  return [line('removed', ...side('removed')), line('added', ...side('added'))];
}

function hunks(lines: readonly DiffLine[]): HTMLElement[] {
  const startsPair = (index: number) =>
    lines[index]?.type === 'removed' &&
    lines[index + 1]?.type === 'added' &&
    lines[index - 1]?.type !== 'removed';
  return lines.flatMap(({ type, text }, index) => {
    if (startsPair(index)) return pair(text, lines[index + 1]!.text);
    return startsPair(index - 1) ? [] : line(type, text);
  });
}

export function fieldDiff({ path, type, before, after, lines, hidden }: FieldChange): HTMLElement {
  const label = element('span', 'path', ...stepsOf(path).flatMap((step) => [element('wbr', ''), step]), ': ');
  if (lines) return element('div', 'field', line(type === 'changed' ? 'same' : type, label), ...hunks(lines));
  if (before !== undefined && after !== undefined)
    return element('div', 'field', line('same', label), ...pair(before, after));
  return element(
    'div',
    'field',
    line(type, label, before ?? after ?? element('span', 'tag', `hidden: ${hidden}`)),
  );
}
