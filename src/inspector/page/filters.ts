import type { WriteDiff } from '../../kube/change.js';
import { type CallEntry, hasFailed } from '../protocol.js';
import { byId, element } from './dom.js';
import { gistOf, objectOf, resourceOf, statusOf } from './words.js';

const MAX_CHOICES = 500;

type Test = (entry: CallEntry) => boolean;

/** A drop-down list that starts with groups of values, and gains each single value as it is seen. */
class Choice {
  readonly #select: HTMLSelectElement;
  readonly #valueOf: (entry: CallEntry) => string;
  readonly #groups: ReadonlyMap<string, Test>;
  readonly #values = new Set<string>();

  constructor(id: string, valueOf: (entry: CallEntry) => string, groups: Record<string, Test>) {
    this.#select = byId(id, HTMLSelectElement);
    this.#valueOf = valueOf;
    this.#groups = new Map(Object.entries(groups));
    this.#select.append(...Object.keys(groups).map((label) => element('option', '', label)));
  }

  get isSet(): boolean {
    return this.#select.selectedIndex > 0;
  }

  learn(entry: CallEntry): void {
    const value = this.#valueOf(entry);
    if (!value || this.#values.has(value) || this.#values.size >= MAX_CHOICES) return;
    this.#values.add(value);
    const earlier = [...this.#values].filter((other) => other < value).length;
    this.#select.add(Object.assign(element('option', '', value), { value }), this.#groups.size + earlier);
  }

  test(): Test {
    const { value } = this.#select;
    return this.#groups.get(value) ?? ((entry) => this.#valueOf(entry) === value);
  }
}

const any: Test = () => true;

function searchedText({ call }: CallEntry, diff: WriteDiff | undefined): string {
  const { context, verb, path, query, error } = call;
  const changes = diff && 'changes' in diff ? diff.changes : [];
  return [
    [context, verb, resourceOf(call), objectOf(call), statusOf(call), path, error, gistOf(call, diff)],
    [...new URLSearchParams(query).values()],
    changes.flatMap((change) => [change.path, change.before, change.after]),
  ]
    .flat()
    .join('\n')
    .toLowerCase();
}

export class Filters {
  readonly #form = byId('filters', HTMLFormElement);
  readonly #text = byId('filter-text', HTMLInputElement);
  readonly #reset = byId('filter-reset', HTMLButtonElement);
  readonly #onChange: () => void;
  readonly #choices = [
    new Choice('filter-cluster', ({ call }) => call.context, { 'All clusters': any }),
    new Choice('filter-verb', ({ call }) => call.verb, {
      'All verbs': any,
      Writes: ({ kind }) => kind === 'write',
      Reads: ({ kind }) => kind === 'read',
      'No Lease renewals': ({ kind }) => kind !== 'renewal',
    }),
    new Choice('filter-resource', ({ call }) => resourceOf({ ...call, subresource: '' }), {
      'All resources': any,
    }),
    new Choice('filter-status', ({ call }) => statusOf(call), {
      'Any status': any,
      Failed: ({ call }) => hasFailed(call),
      Succeeded: ({ call }) => !hasFailed(call),
    }),
  ];

  constructor(onChange: () => void) {
    this.#onChange = onChange;
    this.#reset.disabled = true;
    this.#form.addEventListener('input', () => this.#changed());
    this.#form.addEventListener('submit', (event) => event.preventDefault());
    this.#reset.addEventListener('click', () => {
      this.searchFor('');
      this.focus();
    });
  }

  get areSet(): boolean {
    return this.#text.value.trim() !== '' || this.#choices.some((choice) => choice.isSet);
  }

  focus(): void {
    this.#text.focus();
    this.#text.select();
  }

  /** Replaces every filter. */
  searchFor(text: string): void {
    this.#form.reset();
    this.#text.value = text;
    this.#changed();
  }

  learn(entry: CallEntry): void {
    for (const choice of this.#choices) choice.learn(entry);
  }

  /** Every word must occur in the call or its diff, and none that is written with a `-` in front. */
  test(diffOf: (callId: number) => WriteDiff | undefined): Test {
    const tests = this.#choices.map((choice) => choice.test());
    const words = this.#text.value.toLowerCase().match(/\S+/g);
    if (words) {
      tests.push((entry) => {
        const text = searchedText(entry, diffOf(entry.call.id));
        return words.every((word) =>
          /^-./.test(word) ? !text.includes(word.slice(1)) : text.includes(word),
        );
      });
    }
    return (entry) => tests.every((test) => test(entry));
  }

  #changed(): void {
    this.#reset.disabled = !this.areSet;
    this.#onChange();
  }
}
