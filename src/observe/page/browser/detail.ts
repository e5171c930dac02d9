import type { WriteDiff } from '../../../kube/change.js';
import { type CallEntry, hasFailed } from '../protocol.js';
import { fieldDiff } from './diff-lines.js';
import { button, byId, type Child, element, fill, keepingFocus } from './dom.js';
import { clockTime, counted, duration, objectOf, resourceOf } from './words.js';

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
    keepingFocus(() => {
      this.#pane.hidden = !entry;
      fill(this.#pane, ...(entry ? [...this.#facts(entry), ...this.#changes(entry, diff)] : []));
    });
    // In a narrow window, the pane scrolls together with the lists under it.
    this.#pane.scrollTop = this.#pane.parentElement!.scrollTop = 0;
  }

  /** A diff comes after its call, when the object has to be read back. */
  update(diffOf: (callId: number) => WriteDiff | undefined): void {
    const diff = this.#entry && !this.#diff ? diffOf(this.#entry.call.id) : undefined;
    if (diff) this.show(this.#entry, diff);
  }

  #facts({ call }: CallEntry): Child[] {
    const { verb, method, context, status, path, query, error, dryRun, cached, caller } = call;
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
        ` in ${duration(call.durationMs)} on ${context} at ${clockTime(call.time)}${caller && `, by ${caller}`} `,
        dryRun && element('span', 'tag', 'dry run'),
        cached && element('span', 'tag', 'served warm'),
      ),
      element('p', 'request', `${method} ${path}${query && `?${query}`}`),
      error !== '' && element('p', 'error', error),
    ];
  }

  #changes({ call, hasDiff }: CallEntry, diff: WriteDiff | undefined): Child[] {
    if (!hasDiff) return [];
    if (!diff) return [note('The diff is on its way, or too old to be kept.')];
    if ('note' in diff) return [note(diff.note)];
    const { changes, omitted, isNew, previousId } = diff;
    const count = counted(changes.length + omitted, 'field');
    const changed = `${changes.length > 0 ? count : 'Nothing'} ${call.dryRun ? 'would have changed' : 'changed'}.`;
    return [
      isNew ? note(`A new object with ${count}.`) : note(changed, ...this.#previous(previousId)),
      changes.length > 0 && element('div', 'diff', ...changes.map(fieldDiff)),
      omitted > 0 && note(`${counted(omitted, 'more field')} not shown.`),
    ];
  }

  #previous(callId: number | undefined): Child[] {
    const entry = callId === undefined ? undefined : this.#actions.find(callId);
    return entry ? [' See ', button('the previous write', () => this.#actions.select(entry)), '.'] : [];
  }
}
