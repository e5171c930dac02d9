import * as v from 'valibot';
import type { OneOrMany } from './options.js';

/** A list is a flag that repeats. Paths in `kdevproxy.yaml` are relative to that file. A mapping has no flag. */
export type OptionType = 'text' | 'path' | 'switch' | 'number' | 'port' | 'texts' | 'paths' | 'mapping';

/** What a value may look like, told to the checker, to the user and to editors. */
export interface Form<Value> {
  readonly accepts: (value: unknown) => value is Value;
  /** Completes "Give ...". */
  readonly expected: string;
  readonly jsonSchema: object;
}

export interface Traits {
  readonly alias?: string;
  /** An empty value, as from an unset shell variable, would turn a guard off or pick another cluster. */
  readonly neverEmpty?: boolean;
  /** The list limits what is touched, so a flag replaces the file's list, and an empty list is refused. */
  readonly narrows?: boolean;
  /** People mostly say `--no-name`, so the schema also knows `noName`. */
  readonly onByDefault?: boolean;
  /** Without a sandbox it is an error as a flag, and passed over in the file. */
  readonly sandboxOnly?: boolean;
}

/** The one statement of an option. Its flag, its key in the file, its schema and its type follow from it. */
export interface OptionSpec<Value = unknown> extends Traits {
  readonly type: OptionType;
  readonly about: string;
  readonly form: Form<Value>;
}

export type OptionTable = Readonly<Record<string, OptionSpec>>;

/** A table's options as the library takes them. */
export type OptionsOf<Table> = {
  readonly [Name in keyof Table]?: (Table[Name] extends OptionSpec<infer Value> ? Value : never) | undefined;
};

/** Timers overflow past 2^31 ms. */
const MAX_NUMBER = 1_000_000;
const MAX_PORT = 65_535;

// The file's scalars are all read as text, so `namespace: 2024` is fine. A key with no value is unset.
export const JSON_TEXT = { type: ['string', 'number', 'boolean', 'null'] };
export const jsonMapping = (values: object): object => ({ type: 'object', additionalProperties: values });
export const jsonOneOrMany = (item: object): object => ({ anyOf: [item, { type: 'array', items: item }] });

export function formOf<Value>(
  schema: v.GenericSchema<Value>,
  expected: string,
  jsonSchema: object,
): Form<Value> {
  return { accepts: (value): value is Value => v.is(schema, value), expected, jsonSchema };
}

const specOf =
  <Value>(type: OptionType, form: Form<Value>) =>
  (about: string, traits?: Traits): OptionSpec<Value> => ({ type, about, form, ...traits });

export const Texts: v.GenericSchema<OneOrMany> = v.union([v.string(), v.array(v.string())]);

export const text = specOf('text', formOf(v.string(), 'one text value', JSON_TEXT));
export const path = specOf('path', formOf(v.string(), 'one path', JSON_TEXT));
export const toggle = specOf('switch', formOf(v.boolean(), 'true or false', { type: ['boolean', 'null'] }));
export const texts = specOf(
  'texts',
  formOf(Texts, 'a text value or a list of them', jsonOneOrMany(JSON_TEXT)),
);
export const paths = specOf('paths', formOf(Texts, 'a path or a list of paths', jsonOneOrMany(JSON_TEXT)));

export const amount = specOf(
  'number',
  formOf(v.pipe(v.number(), v.minValue(0), v.maxValue(MAX_NUMBER)), `a number from 0 to ${MAX_NUMBER}`, {
    type: ['number', 'null'],
    minimum: 0,
    maximum: MAX_NUMBER,
  }),
);

export const port = specOf(
  'port',
  formOf(
    v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(MAX_PORT)),
    `a port number from 0 to ${MAX_PORT}`,
    { type: ['integer', 'null'], minimum: 0, maximum: MAX_PORT },
  ),
);

export function choice<const Value extends string>(about: string, choices: Value[]): OptionSpec<Value> {
  const form = formOf(v.picklist(choices), `one of ${choices.join(', ')}`, { enum: choices });
  return { type: 'text', about: `${about}: ${choices.join(', ')}`, form };
}

export const isList = ({ type }: OptionSpec): boolean => type === 'texts' || type === 'paths';

export const kebabCase = (name: string): string =>
  name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
