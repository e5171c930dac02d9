import type { ProcessExit } from '../base/processes/child.js';

const KEPT_CHARACTERS = 1024 * 1024;

/** The end of what an operator has printed, over all its launches. */
export class OutputTail {
  #text = '';

  get text(): string {
    return this.#text.slice(-KEPT_CHARACTERS);
  }

  add(text: string): void {
    this.#text += text;
    if (this.#text.length > 2 * KEPT_CHARACTERS) this.#text = this.text;
  }
}

/** Its output is not quoted, since it may hold a secret. */
export function describeExits(exits: readonly ProcessExit[]): string {
  const last = exits.at(-1);
  if (!last) return 'The operator has not died.';
  const how = last.signal ? `by ${last.signal}` : `with status ${last.code}`;
  const when = exits.length === 1 ? how : `${exits.length} times, last ${how}`;
  return `The operator died: it exited ${when}. See operator.output.`;
}
