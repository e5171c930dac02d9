import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { type Document, isPair, visit } from 'yaml';
import { invalidOption, KdevproxyError } from '../base/errors.js';
import { MIB, readTextFile } from '../base/files/text.js';
import { parseYamlDocuments, valuesOf } from '../base/files/yaml-documents.js';
import type { YamlFileKind } from '../base/files/yaml.js';
import { isMapping } from '../base/mapping.js';
import { checkValue } from '../base/options/check.js';
import { didYouMean } from '../base/options/suggest.js';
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
const DEFAULT_NAME = 'kdevproxy.yaml';

/** Where the settings are, or would be. */
export function configPath(given: string | undefined): string {
  if (given) return given;
  // Ignoring a file with the other ending would silently drop its guards.
  return !existsSync(DEFAULT_NAME) && existsSync('kdevproxy.yml') ? 'kdevproxy.yml' : DEFAULT_NAME;
}

const isBlank = (value: unknown) =>
  value === null || (typeof value === 'string' && /^(|~|null)$/.test(value));

/** A second `readOnly` further down would silently undo the first. */
function checkKeys(documents: readonly Document[], path: string): void {
  for (const document of documents) {
    visit(document, {
      Map(_, { items }, parents) {
        const parent = parents.at(-1);
        if (isPair(parent) && String(parent.key) === 'env') return;
        const seen = new Set<string>();
        const twice = items.map(({ key }) => String(key)).find((key) => seen.has(key) || !seen.add(key));
        if (twice === undefined) return;
        throw new KdevproxyError('INVALID_FILE', `"${twice}" is given twice in ${path}`, {
          hint: 'Keep one, with a list if it needs several values.',
        });
      },
    });
  }
}

async function readMapping(path: string): Promise<Values> {
  const documents = parseYamlDocuments(await readTextFile(path, CONFIG_FILE), path, CONFIG_FILE);
  checkKeys(documents, path);
  const [mapping = {}, ...more] = valuesOf(documents, path, CONFIG_FILE).filter((value) => !isBlank(value));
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
  return typeof value === 'string' ? resolve(folder, value.replace(/^~(?=\/)/, homedir)) : value;
}

/** `noWatch: true` means `watch: false`, and a block of text under `env` is one entry a line. */
function normalised(key: string, text: unknown): [string, unknown] {
  if (key === 'env' && typeof text === 'string' && !isBlank(text)) return [key, text.split('\n')];
  const name = key.replace(/^no([A-Z])/, (_, first: string) => first.toLowerCase());
  const spec = OPTIONS.get(name);
  const isSwitch =
    spec?.type === 'switch' || (spec?.form.accepts(false) && (text === 'true' || text === 'false'));
  if (!isSwitch) return [key === 'contexts' ? 'context' : key, text];
  const value = typeof text === 'string' ? (parseSwitch(text) ?? text) : text;
  return [name, name !== key && typeof value === 'boolean' ? !value : value];
}

/** The options in `--config FILE`, or in `kdevproxy.yaml` if there is one. */
export async function readConfigFile(given: string | undefined): Promise<Values> {
  const path = configPath(given);
  if (!given && !existsSync(path)) return {};
  const values: Values = {};
  for (const [key, written] of Object.entries(await readMapping(path))) {
    const [name, text] = normalised(key, written);
    const spec = OPTIONS.get(name);
    const label = `"${key}" in ${path}`;
    if (!spec) {
      throw invalidOption(
        `${label} is not an option`,
        didYouMean(name, [...OPTIONS.keys()], '`kdevproxy run --help` lists the options.'),
      );
    }
    // An empty --reject-paths is how exec is allowed.
    const isUnset = isBlank(text) && !(name === 'rejectPaths' && text === '');
    const value = isUnset ? undefined : fromText(spec, text);
    checkValue(spec, isUnset && spec.neverEmpty ? '' : value, label);
    if (value !== undefined)
      values[name] = spec.type.startsWith('path') ? relativeTo(dirname(path), value) : value;
  }
  return values;
}
