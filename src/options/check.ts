import * as v from 'valibot';
import { KdevproxyError } from '../errors.js';
import { didYouMean } from './suggest.js';
import { OPTION_GROUPS, OPTIONS, type OptionSpec, type OptionType } from './table.js';

const Texts = v.union([v.string(), v.array(v.string())]);
const Pin = v.strictObject({ server: v.optional(v.string()), uid: v.pipe(v.string(), v.nonEmpty()) });

/** Timers overflow past 2^31 ms. */
export const MAX_NUMBER = 1_000_000;

interface Form {
  readonly schema: v.GenericSchema;
  readonly expected: string;
}

const TYPES: Record<OptionType, Form> = {
  text: { schema: v.string(), expected: 'one text value' },
  path: { schema: v.string(), expected: 'one path' },
  switch: { schema: v.boolean(), expected: 'true or false' },
  number: {
    schema: v.pipe(v.number(), v.minValue(0), v.maxValue(MAX_NUMBER)),
    expected: `a number from 0 to ${MAX_NUMBER}`,
  },
  port: {
    schema: v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(65_535)),
    expected: 'a port number from 0 to 65535',
  },
  texts: { schema: Texts, expected: 'a text value or a list of them' },
  paths: { schema: Texts, expected: 'a path or a list of paths' },
  pins: { schema: v.record(v.string(), Pin), expected: 'a server and a uid for each context' },
};

const Mapping = v.record(v.string(), v.unknown());

/** Options that take a second form beside their type's. */
const OTHER_FORMS: Readonly<Record<string, Form>> = {
  watch: { schema: v.boolean(), expected: 'a path, a list of paths, or false' },
  env: {
    schema: v.record(v.string(), v.string()),
    expected: 'a list of NAME=value, or a mapping of names to values',
  },
  fault: {
    schema: v.union([Mapping, v.array(v.union([v.string(), Mapping]))]),
    expected: 'a rule or a list of rules',
  },
};

/** Where an empty value, as from an unset shell variable, would turn a guard off or pick another cluster. */
export const NEVER_EMPTY: ReadonlySet<string> = new Set([
  'readOnly',
  'dryRun',
  'expectUid',
  'writeNamespace',
  'rancherCluster',
  'serviceAccount',
  'owner',
  'rbacCheck',
  'rbacOut',
]);

function formOf(name: string, { type, choices }: OptionSpec): Form {
  if (choices) return { schema: v.picklist(choices), expected: `one of ${choices.join(', ')}` };
  const other = OTHER_FORMS[name];
  return other ? { ...other, schema: v.union([TYPES[type].schema, other.schema]) } : TYPES[type];
}

/** `label` names the option as the user wrote it. Values are not quoted: one may be a token. */
export function checkOption(name: string, value: unknown, label: string): void {
  const spec = OPTIONS.get(name);
  if (!spec) {
    throw new KdevproxyError('INVALID_OPTION', `${label} is not an option`, {
      hint: didYouMean(name, [...OPTIONS.keys()], '`kdevproxy run --help` lists the options.'),
    });
  }
  if (value === undefined) return;
  const entries = [value].flat();
  const isEmpty = entries.includes('') || (name === 'writeNamespace' && entries.length === 0);
  if (isEmpty && NEVER_EMPTY.has(name)) {
    throw new KdevproxyError('INVALID_OPTION', `${label} is empty`, {
      hint: 'Give it a value, or leave it out.',
    });
  }
  const { schema, expected } = formOf(name, spec);
  if (v.is(schema, value)) return;
  throw new KdevproxyError('INVALID_OPTION', `${label} has a wrong value`, {
    hint: `Give ${expected}.`,
  });
}

const LIBRARY_ONLY = ['logger', 'signal', 'keepCalls', 'waitForCluster', 'args'];

function unknownOption(name: string, known: readonly string[]): KdevproxyError {
  return new KdevproxyError('INVALID_OPTION', `the option "${name}" is not known`, {
    hint: didYouMean(name, known, 'docs/library.md lists the options.'),
  });
}

export function checkOptionNames(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw unknownOption(unknown, known);
}

/** JavaScript callers have no compiler, and a mistyped `readOnly` must not pass for "off". */
export function checkLibraryOptions(options: object): void {
  const known = [...OPTIONS.keys(), ...LIBRARY_ONLY].map((name) => (name === 'context' ? 'contexts' : name));
  for (const [name, value] of Object.entries(options)) {
    if (!known.includes(name)) throw unknownOption(name, known);
    if (!LIBRARY_ONLY.includes(name))
      checkOption(name === 'contexts' ? 'context' : name, value, `the option "${name}"`);
  }
}

/** A proxy alone would pass over `crds` or `env` without a word. */
export function refuseRunnerOptions(options: object): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || !Object.hasOwn(OPTION_GROUPS.Runner, name)) continue;
    throw new KdevproxyError('INVALID_OPTION', `the option "${name}" needs a child process`, {
      hint: 'Give it to startOperator or runCommand.',
    });
  }
}
