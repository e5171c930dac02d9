import * as v from 'valibot';
import {
  formOf,
  JSON_TEXT,
  jsonMapping,
  jsonOneOrMany,
  type OptionsOf,
  path,
  paths,
  Texts,
  texts,
} from '../../base/options/spec.js';

const Mapping: v.GenericSchema<Readonly<Record<string, string>>> = v.record(v.string(), v.string());

export const ENVIRONMENT_OPTIONS = {
  /** `KEY=VALUE` entries, or an object. They win over `envFile`. */
  env: {
    ...texts('KEY=VALUE for the child', { alias: 'e' }),
    form: formOf(v.union([Texts, Mapping]), 'a list of NAME=value, or a mapping of names to values', {
      anyOf: [jsonOneOrMany(JSON_TEXT), jsonMapping(JSON_TEXT)],
    }),
  },
  envFile: paths('File of variables for the child'),
  /** For an IDE that starts the operator itself. The file is removed at the end. */
  writeEnv: path("Write the child's variables to this env file, for an IDE", { neverEmpty: true }),
};

export type EnvironmentOptions = OptionsOf<typeof ENVIRONMENT_OPTIONS>;
