import type { WriteDiff } from '../../kube/change.js';
import { type CallEntry, hasFailed } from '../protocol.js';
import { fieldDiff } from './diff-lines.js';
import { button, byId, type Child, element, fill } from './dom.js';
import { clockTime, counted, duration, isCreation, objectOf, resourceOf } from './words.js';

export interface DetailActions {
  close(): void;
  select(entry: CallEntry): void;
  /** The call, if it is still kept. */
  find(callId: number): CallEntry | undefined;
}

const note = (...children: Child[]) => element('p', 'note', ...children);

/** The selected call and, for a write, what it changed. */
export class Detail {
  readonly #pane = byId('detail', HTMLElement);
  readonly #actions: DetailActions;
  #entry: CallEntry | undefined;
  #diff: WriteDiff | undefined;

  constructor(actions: DetailActions) {
    this.#actions = actions;
  }

  show(entry: CallEntry | undefined, diff: WriteDiff | undefined): void {
    this.#entry = entry;
    this.#diff = diff;
    this.#pane.hidden = !entry;
    fill(this.#pane, ...(entry ? [...this.#facts(entry), ...this.#changes(entry, diff)] : []));
    this.#pane.scrollTop = 0;
  }

  /** A diff comes after its call, when the object has to be read back. */
  update(diffOf: (callId: number) => WriteDiff | undefined): void {
    const diff = this.#entry && !this.#diff ? diffOf(this.#entry.call.id) : undefined;
    if (diff) this.show(this.#entry, diff);
  }

  #facts({ call }: CallEntry): Child[] {
    const { verb, method, context, status, path, query, error, dryRun } = call;
    const title = element(
      'h2',
      '',
      [verb || method, resourceOf(call), objectOf(call)].filter(Boolean).join(' '),
    );
    const outcome = element('b', hasFailed(call) ? 'bad' : 'good', String(status || 'no answer'));
    return [
      element(
        'div',
        'title',
        title,
        button('Close', () => this.#actions.close()),
      ),
      note(
        outcome,
        ` in ${duration(call.durationMs)} on ${context} at ${clockTime(call.time)} `,
        dryRun && element('span', 'tag', 'dry run'),
      ),
      element('p', 'request', `${method} ${path}${query && `?${query}`}`),
      error !== '' && element('p', 'error', error),
    ];
  }

  #changes({ call, hasDiff }: CallEntry, diff: WriteDiff | undefined): Child[] {
    if (!hasDiff) return [];
    if (!diff) return [note('The diff is on its way, or too old to be kept.')];
    if ('note' in diff) return [note(diff.note)];
    const { changes, omitted, previousId } = diff;
    const count = counted(changes.length + omitted, 'field');
    const first = isCreation(call)
      ? `A new object with ${count}.`
      : 'The first write to this object that was seen, so here is all of it.';
    return [
      previousId
        ? note(`${changes.length > 0 ? count : 'Nothing'} changed since `, this.#previous(previousId))
        : note(first),
      changes.length > 0 && element('div', 'diff', ...changes.map(fieldDiff)),
      omitted > 0 && note(`${counted(omitted, 'more field')} not shown.`),
    ];
  }

  #previous(callId: number): Child {
    const entry = this.#actions.find(callId);
    return entry ? button('the previous write', () => this.#actions.select(entry)) : 'the previous write';
  }
}
