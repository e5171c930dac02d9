import { objectKey } from '../../../kube/call.js';
import type { WriteDiff } from '../../../kube/change.js';
import { type CallEntry, hasFailed } from '../protocol.js';
import { recall, remember } from './address.js';
import { byId, element, fill } from './dom.js';
import { clockTime, gistOf, objectOf, resourceOf, shortResourceOf, statusOf, tagsOf } from './words.js';

const MAX_CHOICES = 500;

type Test = (entry: CallEntry) => boolean;

/** A drop-down list that starts with groups of values, and gains each single value as it is seen. */
class Choice {
  readonly name: string;
  readonly #select: HTMLSelectElement;
  readonly #valueOf: (entry: CallEntry) => string;
  readonly #groups: ReadonlyMap<string, Test>;
  readonly #values = new Set<string>();

  constructor(name: string, valueOf: (entry: CallEntry) => string, groups: Record<string, Test>) {
    this.#select = byId(`filter-${name}`, HTMLSelectElement);
    this.name = name;
    this.#valueOf = valueOf;
    this.#groups = new Map(Object.entries(groups));
    this.#select.append(...Object.keys(groups).map((label) => element('option', '', label)));
  }

  recall(): void {
    const recalled = recall(this.name);
    if (!this.#groups.has(recalled)) this.#offer(recalled);
    this.#select.selectedIndex = 0;
    if (recalled) this.#select.value = recalled;
  }

  /** Empty for the first choice, which lets everything through. */
  get value(): string {
    return this.#select.selectedIndex > 0 ? this.#select.value : '';
  }

  learn(entry: CallEntry): void {
    this.#offer(this.#valueOf(entry));
  }

  #offer(value: string): void {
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
  const { context, verb, method, path, query, error, caller } = call;
  const changes = diff && 'changes' in diff ? diff.changes : [];
  return [
    [context, caller, verb || method, resourceOf(call), shortResourceOf(call), objectOf(call)],
    [statusOf(call), ...tagsOf(call), path, error, gistOf(diff)],
    [...new URLSearchParams(query).values()],
    changes.flatMap((change) => [
      change.path,
      change.before,
      change.after,
      ...(change.lines ?? []).map(({ text }) => text),
    ]),
  ]
    .flat()
    .join('\n')
    .toLowerCase();
}

export class Filters {
  readonly #form = byId('filters', HTMLFormElement);
  readonly #text = byId('filter-text', HTMLInputElement);
  readonly #reset = byId('filter-reset', HTMLButtonElement);
  readonly #objectButton = byId('filter-object', HTMLButtonElement);
  readonly #onChange: () => void;
  /** The `objectKey` of the one object to show. */
  #object = '';
  readonly #choices = [
    new Choice('cluster', ({ call }) => call.context, { 'All clusters': any }),
    new Choice('verb', ({ call }) => call.verb, {
      'All verbs': any,
      Writes: ({ kind }) => kind === 'write',
      Reads: ({ kind }) => kind === 'read',
      'No Lease renewals': ({ kind }) => kind !== 'renewal',
    }),
    new Choice('resource', ({ call }) => resourceOf({ ...call, subresource: '' }), {
      'All resources': any,
    }),
    new Choice('status', ({ call }) => statusOf(call), {
      'Any status': any,
      Failed: ({ call }) => hasFailed(call),
      Succeeded: ({ call }) => !hasFailed(call),
    }),
  ];

  constructor(onChange: () => void) {
    this.#onChange = onChange;
    this.recall();
    this.#form.addEventListener('input', () => this.#changed());
    this.#form.addEventListener('submit', (event) => event.preventDefault());
    this.#reset.addEventListener('click', () => {
      this.showOnly('');
      this.focus();
    });
    this.#objectButton.addEventListener('click', () => {
      this.#object = '';
      this.#changed();
      this.focus();
    });
  }

  get areSet(): boolean {
    return this.#text.value.trim() !== '' || this.#object !== '' || this.#choices.some(({ value }) => value);
  }

  focus(): void {
    this.#text.focus();
    this.#text.select();
  }

  /** Sets every filter from the URL. */
  recall(): void {
    this.#text.value = recall('text');
    this.#object = recall('object');
    for (const choice of this.#choices) choice.recall();
    this.#draw();
  }

  clearText(): void {
    this.#text.value = '';
    this.#changed();
  }

  /** Replaces every filter. */
  showOnly(object: string): void {
    this.#form.reset();
    this.#object = object;
    this.#changed();
  }

  learn(entry: CallEntry): void {
    for (const choice of this.#choices) choice.learn(entry);
  }

  /** Every word must occur in the call or its diff, and none that is written with a `-` in front. */
  test(diffOf: (callId: number) => WriteDiff | undefined): Test {
    const tests = this.#choices.map((choice) => choice.test());
    if (this.#object) tests.push(({ call }) => objectKey(call) === this.#object);
    const words = this.#text.value.toLowerCase().match(/\S+/g);
    if (words) {
      tests.push((entry) => {
        const text = searchedText(entry, diffOf(entry.call.id));
        // Bare digits would be found in almost any time.
        const occurs = (word: string) =>
          text.includes(word) || (/\d:\d/.test(word) && clockTime(entry.call.time).includes(word));
        return words.every((word) => (/^-./.test(word) ? !occurs(word.slice(1)) : occurs(word)));
      });
    }
    return (entry) => tests.every((test) => test(entry));
  }

  #draw(): void {
    this.#reset.disabled = !this.areSet;
    const name = /([^"]*)"\]$/.exec(this.#object)?.[1];
    fill(this.#objectButton, `Only ${name} ✕`).hidden = !this.#object;
  }

  #changed(): void {
    const choices = Object.fromEntries(this.#choices.map(({ name, value }) => [name, value]));
    remember({ text: this.#text.value, object: this.#object, ...choices });
    this.#draw();
    this.#onChange();
  }
}
