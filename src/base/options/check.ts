import { invalidOption } from '../errors.js';
import type { OptionSpec } from './spec.js';
import { didYouMean } from './suggest.js';

/** `label` names the option as the user wrote it. Values are not quoted: one may be a token. */
export function checkValue({ form, neverEmpty, narrows }: OptionSpec, value: unknown, label: string): void {
  if (value === undefined) return;
  const entries = [value].flat();
  if (neverEmpty && (entries.includes('') || (narrows && entries.length === 0))) {
    throw invalidOption(`${label} is empty`, 'Give it a value, or leave it out.');
  }
  if (form.accepts(value)) return;
  throw invalidOption(`${label} has a wrong value`, `Give ${form.expected}.`);
}

export function checkOptionNames(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw invalidOption(
    `the option "${unknown}" is not known`,
    didYouMean(unknown, known, 'docs/library.md lists the options.'),
  );
}
