import { invalidOption, KdevproxyError } from '../../base/errors.js';
import { rememberingPipes } from '../../base/files/pipes.js';
import { type FileKind, MIB, readTextFile } from '../../base/files/text.js';
import { listOf } from '../../base/options/options.js';
import type { Environment } from '../../base/processes/programs.js';
import { checkVariableSizes } from '../../base/processes/variable-sizes.js';
import { scanEnvFile } from './env-file.js';
import type { EnvironmentOptions } from './options.js';

const ENV_FILE: FileKind = { noun: 'env file', code: 'INVALID_FILE', maxBytes: MIB };
const HINT = 'Write each entry as NAME=value.';

export type Entry = readonly [name: string, value: string];

export interface ConfigEnv {
  /** The `env` of `kdevproxy.yaml`, which every other source overrides. */
  readonly configEnv?: EnvironmentOptions['env'];
}

// Errors give a position and never quote the entry, which may hold a secret.
type Refuse = (fault: string) => KdevproxyError;

function checked(rawName: string, value: string, refuse: Refuse): Entry {
  const name = rawName.trim();
  if (!name) throw refuse('has no name');
  if (/[\s=\p{C}]/u.test(name)) throw refuse('has a space, "=" or an invisible character in its name');
  if (value.includes('\0')) throw refuse('has a NUL character in its value');
  return [name, value];
}

function split(text: string, refuse: Refuse): Entry {
  const equals = text.indexOf('=');
  if (equals < 0) throw refuse('has no "="');
  return checked(text.slice(0, equals), text.slice(equals + 1), refuse);
}

function optionEntries(given: EnvironmentOptions['env'] = [], source: string): Entry[] {
  const refuseAt = (index: number) => (fault: string) =>
    invalidOption(`entry ${index + 1} of ${source} ${fault}`, HINT);
  const entries = typeof given === 'string' ? [given] : given;
  return Object.entries(entries).flatMap(([name, text], index) => {
    if (!Array.isArray(entries)) return [checked(name, text, refuseAt(index))];
    return text.trim() ? [split(text, refuseAt(index))] : [];
  });
}

export function parseEnvFile(content: string, path: string): Entry[] {
  const refuse = (line: number, fault: string) =>
    new KdevproxyError('INVALID_FILE', `line ${line} of the env file ${path} ${fault}`, { hint: HINT });
  return Array.from(scanEnvFile(content, refuse), ({ line, name, value }) =>
    checked(name, value, (fault) => refuse(line, fault)),
  );
}

/** Gives what the user has set now, by name. Rejects if an entry is wrong. */
export type EntryReader = () => Promise<ReadonlyMap<string, string>>;

/** Later sources win. */
export function entryReader(options: EnvironmentOptions & ConfigEnv): EntryReader {
  const readFile = rememberingPipes(async (path) => parseEnvFile(await readTextFile(path, ENV_FILE), path));
  return async () => {
    const sources = [optionEntries(options.configEnv, '"env" in the configuration file')];
    for (const path of listOf(options.envFile)) sources.push(await readFile(path));
    sources.push(optionEntries(options.env, '--env'));
    const entries = new Map(sources.flat());
    checkVariableSizes(Object.fromEntries(entries));
    return entries;
  };
}

/** The environment as far as it is known before the proxy is up. */
export async function userEnvironment(readEntries: EntryReader): Promise<Environment> {
  return { ...process.env, ...Object.fromEntries(await readEntries()) };
}
