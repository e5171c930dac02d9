import { resolve } from 'node:path';
import { invalidOption } from '../base/errors.js';
import { checkValue } from '../base/options/check.js';
import { listOf } from '../base/options/options.js';
import type { OptionTable } from '../base/options/spec.js';
import { didYouMean } from '../base/options/suggest.js';
import { ENTRY_OPTIONS, type OperatorEntry, type ProjectOptions } from './options.js';

const SPECS: OptionTable = ENTRY_OPTIONS;

function checked(name: string, written: OperatorEntry, home: string): OperatorEntry {
  for (const [key, value] of Object.entries(written)) {
    const [spec, label] = [SPECS[key], `"${key}" of the operator ${name}`];
    const known = Object.keys(SPECS);
    if (!spec)
      throw invalidOption(`${label} is not known`, didYouMean(key, known, `Give ${known.join(', ')}.`));
    checkValue(spec, value, label);
  }
  if (written.operator === undefined)
    throw invalidOption(`the operator ${name} names no program`, 'Add one, as in `operator: cmd/manager`.');
  return { ...written, operator: resolve(home, written.operator) };
}

/** Those of `operators` that `only` leaves, with their paths resolved from `home`. */
export function entriesOf({ operators = {}, only }: ProjectOptions, home: string): [string, OperatorEntry][] {
  const [names, wanted] = [Object.keys(operators), listOf(only)];
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const hint = names.length > 0 ? `Give one of ${names.join(', ')}.` : 'List them in kdevproxy.yaml.';
    throw invalidOption(`--only ${unknown} is not among the operators`, didYouMean(unknown, names, hint));
  }
  return Object.entries(operators)
    .map(([name, entry]): [string, OperatorEntry] => [name, checked(name, entry, home)])
    .filter(([name]) => wanted.length === 0 || wanted.includes(name));
}
