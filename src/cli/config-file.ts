import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { invalidOption, KdevproxyError } from '../base/errors.js';
import { MIB, readTextFile } from '../base/files/text.js';
import { repeatedKeys } from '../base/files/yaml-edit.js';
import { parseYaml, type YamlFileKind } from '../base/files/yaml.js';
import { isMapping } from '../base/mapping.js';
import { checkValue } from '../base/options/check.js';
import type { OptionSpec } from '../base/options/spec.js';
import { didYouMean } from '../base/options/suggest.js';
import { ENTRY_OPTIONS } from '../project/options.js';
import { OPTIONS } from '../session/options.js';
import { fromText, parseSwitch, type Values } from './values.js';

export const CONFIG_FILE: YamlFileKind = {
  noun: 'configuration file',
  code: 'INVALID_FILE',
  maxBytes: MIB,
  // Every scalar stays text until its option's type is known, so that `1.10` and `010` survive.
  schema: 'failsafe',
  // Under `env` the last one wins, as in every source of variables. `checkKeys` refuses the others.
  allowDuplicateKeys: true,
};

export const CONFIG_VERSION = 1;

/** Where the settings are, or would be. */
export const configPath = (found: string | undefined): string => found ?? 'kdevproxy.yaml';

const isBlank = (value: unknown) =>
  value === null || (typeof value === 'string' && /^(|~|null)$/.test(value));

/** A second `readOnly` further down would silently undo the first. */
function checkKeys(text: string, path: string): void {
  const twice = repeatedKeys(text).find((keys) => keys.at(-2) !== 'env');
  if (!twice) return;
  throw new KdevproxyError('INVALID_FILE', `"${twice.at(-1)}" is given twice in ${path}`, {
    hint: 'Keep one, with a list if it needs several values.',
  });
}

async function readMapping(path: string): Promise<Values> {
  const text = await readTextFile(path, CONFIG_FILE);
  const documents = parseYaml(text, path, CONFIG_FILE);
  checkKeys(text, path);
  const [mapping = {}, ...more] = documents.filter((value) => !isBlank(value));
  if (!isMapping(mapping) || more.length > 0) {
    throw new KdevproxyError('INVALID_FILE', `${path} must hold one mapping of options`, {
      hint: 'Write one `name: value` on each line, such as `context: dev`.',
    });
  }
  const { version = String(CONFIG_VERSION), ...options } = mapping;
  if (version === String(CONFIG_VERSION)) return options;
  throw new KdevproxyError('INVALID_FILE', `${path} has a version that this kdevproxy does not know`, {
    hint: `Upgrade kdevproxy: this one reads version ${CONFIG_VERSION}.`,
  });
}

function relativeTo(folder: string, value: unknown): unknown {
  // A blank entry would resolve to the folder itself.
  if (Array.isArray(value))
    return value.filter((entry) => !isBlank(entry)).map((entry) => relativeTo(folder, entry));
  const isPath = typeof value === 'string' && !/^https?:\/\//.test(value);
  return isPath ? resolve(folder, value.replace(/^~(?=\/)/, homedir)) : value;
}

const WORD_LISTS = ['args', 'addArg', 'buildFlags'];

/** `noWatch: true` means `watch: false`, and a block of text under `env` or `args` is one entry a line. */
function normalised(key: string, text: unknown): [string, unknown] {
  if (key === 'env' && typeof text === 'string' && !isBlank(text)) return [key, text.split('\n')];
  if (WORD_LISTS.includes(key) && typeof text === 'string' && text.includes('\n'))
    return [key, text.split('\n').filter(Boolean)];
  const name = key.replace(/^no([A-Z])/, (_, first: string) => first.toLowerCase());
  const spec = OPTIONS.get(name);
  const isSwitch =
    spec?.type === 'switch' || (spec?.form.accepts(false) && (text === 'true' || text === 'false'));
  if (!isSwitch) return [key === 'contexts' ? 'context' : key, text];
  const value = typeof text === 'string' ? (parseSwitch(text) ?? text) : text;
  return [name, name !== key && typeof value === 'boolean' ? !value : value];
}

function valuesOf(mapping: Values, specs: ReadonlyMap<string, OptionSpec>, path: string, owner = ''): Values {
  const values: Values = {};
  for (const [key, written] of Object.entries(mapping)) {
    const [name, text] = normalised(key, written);
    const spec = specs.get(name);
    const label = `"${key}"${owner} in ${path}`;
    if (!spec) {
      const known = [...specs.keys()];
      const hint = owner ? `Give ${known.join(', ')}.` : '`kdevproxy run --help` lists the options.';
      throw invalidOption(`${label} is not an option`, didYouMean(name, known, hint));
    }
    // An empty --reject-paths is how exec is allowed.
    const isUnset = isBlank(text) && !(name === 'rejectPaths' && text === '');
    if (WORD_LISTS.includes(name) && typeof text === 'string' && text.includes(' '))
      throw invalidOption(
        `${label} would be one argument with spaces in it`,
        'Write a list, as in [run, --verbose].',
      );
    const value = isUnset ? undefined : fromText(spec, text);
    checkValue(spec, isUnset && spec.neverEmpty ? '' : value, label);
    if (value !== undefined)
      values[name] = spec.type.startsWith('path') ? relativeTo(dirname(path), value) : value;
  }
  return values;
}

/** The options in a settings file, with paths made absolute. An entry of `operators` is read by the same rules. */
export async function readConfigFile(path: string): Promise<Values> {
  const values = valuesOf(await readMapping(path), OPTIONS, path);
  if (!isMapping(values.operators)) return values;
  const stray = ['operator', 'args', 'buildFlags'].find((name) => name in values);
  if (stray)
    throw invalidOption(
      `"${stray}" in ${path} stands beside "operators"`,
      'Move it into the entry that it is for.',
    );
  const specs = new Map<string, OptionSpec>(Object.entries(ENTRY_OPTIONS));
  const entries = Object.entries(values.operators).map(([name, entry]) => [
    name,
    isMapping(entry) ? valuesOf(entry, specs, path, ` of the operator ${name}`) : entry,
  ]);
  return { ...values, operators: Object.fromEntries(entries) };
}
