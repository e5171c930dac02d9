import type { WriteDiff } from '../../../kube/change.js';
import { type CallEntry, hasFailed, type MarkEntry } from '../protocol.js';
import { type Child, element, fill } from './dom.js';
import {
  clockTime,
  duration,
  gistOf,
  objectOf,
  resourceOf,
  selectorsOf,
  shortResourceOf,
  statusOf,
  tagsOf,
} from './words.js';

export type RowEntry = CallEntry | MarkEntry;

/** It says no more than the rest of the row does. */
const CONFLICT_PREAMBLE = /^Operation cannot be fulfilled on \S+ "[^"]*": /;

/** What does not fit in its column is read by pointing at it. */
function cell(className: string, ...children: Child[]): HTMLTableCellElement {
  const created = element('td', className, ...children);
  created.title = created.textContent;
  return created;
}

/** The part that tells rows apart stands out from the part that repeats. */
function splitAt(index: number, text: string, faint: 'start' | 'end'): Child[] {
  if (index <= 0) return [text];
  const [start, end] = [text.slice(0, index), text.slice(index)];
  return faint === 'start' ? [element('span', 'faint', start), end] : [start, element('span', 'faint', end)];
}

function resourceCell({ call }: CallEntry): HTMLTableCellElement {
  const [name, group] = [shortResourceOf(call), call.group];
  const created = cell('resource', ...splitAt(name.length, `${name}${group && ` ${group}`}`, 'end'));
  created.title = resourceOf(call);
  return created;
}

function objectCell({ call }: CallEntry): HTMLTableCellElement {
  const object = objectOf(call);
  return cell('object', ...splitAt(call.resource ? object.indexOf('/') + 1 : 0, object, 'start'));
}

function outcomeCell({ call }: CallEntry, diff: WriteDiff | undefined): HTMLTableCellElement {
  const namesFields = diff && 'changes' in diff && !diff.isNew && diff.changes.length > 0;
  const text = call.error.replace(CONFLICT_PREAMBLE, '') || gistOf(diff) || selectorsOf(call);
  return cell(
    'outcome',
    ...tagsOf(call).map((tag) => element('span', 'tag', tag)),
    element('span', namesFields ? 'fields' : 'faint', text),
  );
}

export function drawRow(row: HTMLTableRowElement, entry: RowEntry, diff: WriteDiff | undefined): void {
  if (entry.type === 'mark') {
    row.className = 'mark';
    fill(
      row,
      cell('time', clockTime(entry.time)),
      cell('cluster'),
      // A span wider than a phone's four columns would add empty ones.
      Object.assign(cell('text', entry.text), { colSpan: 4 }),
    );
    return;
  }
  const { call, kind } = entry;
  row.className = `${kind}${hasFailed(call) ? ' failed' : ''}`;
  fill(
    row,
    cell('time', clockTime(call.time)),
    cell('cluster', call.context),
    Object.assign(cell('caller', call.caller.split('/', 1)[0]), { title: call.caller }),
    cell('verb', call.verb || call.method),
    resourceCell(entry),
    objectCell(entry),
    cell('status', statusOf(call)),
    cell('took', duration(call.durationMs)),
    outcomeCell(entry, diff),
  );
}
