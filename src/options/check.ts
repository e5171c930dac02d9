import { KdevproxyError } from '../base/errors.js';
import type { OptionSpec } from './spec.js';
import { didYouMean } from './suggest.js';

/** `label` names the option as the user wrote it. Values are not quoted: one may be a token. */
export function checkValue({ form, neverEmpty, narrows }: OptionSpec, value: unknown, label: string): void {
  if (value === undefined) return;
  const entries = [value].flat();
  if (neverEmpty && (entries.includes('') || (narrows && entries.length === 0))) {
    throw new KdevproxyError('INVALID_OPTION', `${label} is empty`, {
      hint: 'Give it a value, or leave it out.',
    });
  }
  if (form.accepts(value)) return;
  throw new KdevproxyError('INVALID_OPTION', `${label} has a wrong value`, {
    hint: `Give ${form.expected}.`,
  });
}

export function checkOptionNames(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new KdevproxyError('INVALID_OPTION', `the option "${unknown}" is not known`, {
    hint: didYouMean(unknown, known, 'docs/library.md lists the options.'),
  });
}
