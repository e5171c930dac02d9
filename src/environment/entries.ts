import { KdevproxyError } from '../base/errors.js';
import { rememberingPipes } from '../files/pipes.js';
import { type FileKind, MIB, readTextFile } from '../files/text.js';
import { listOf } from '../options/options.js';
import type { Environment } from '../processes/programs.js';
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
    new KdevproxyError('INVALID_OPTION', `entry ${index + 1} of ${source} ${fault}`, { hint: HINT });
  const entries = typeof given === 'string' ? [given] : given;
  return Object.entries(entries).flatMap(([name, text], index) => {
    if (!Array.isArray(entries)) return [checked(name, text, refuseAt(index))];
    return text.trim() ? [split(text, refuseAt(index))] : [];
  });
}

/** A value in quotes, which may span lines, and what may follow it on its last line. */
const QUOTED = /[^\S\n]*((["'`])(?:\\\2|(?!\2)[^])*\2)[^\S\n]*(?:#[^\n]*)?(?=\n|$)/y;

/**
 * dotenv skips a line that it does not understand and cuts `a#b` short, both silently. So the
 * entries are found here, and dotenv reads the values that are in quotes.
 */
export async function parseEnvFile(content: string, path: string): Promise<Entry[]> {
  const { parse } = await import('dotenv');
  const text = content.replace(/\r\n?/g, '\n');
  const entries: Entry[] = [];
  let offset = 0;
  let quotedUntil = 0;
  for (const [index, line] of text.split('\n').entries()) {
    const lineStart = offset;
    offset += line.length + 1;
    if (lineStart < quotedUntil || /^\s*(#|$)/.test(line)) continue;
    const refuse: Refuse = (fault) =>
      new KdevproxyError('INVALID_FILE', `line ${index + 1} of the env file ${path} ${fault}`, {
        hint: HINT,
      });
    const [name, value] = split(line.replace(/^\s*export\s+(?![\s=])/, ''), refuse);
    if (!/^\s*["'`]/.test(value)) {
      entries.push([name, value.replace(/\s#.*/s, '').trim()]);
      continue;
    }
    QUOTED.lastIndex = lineStart + line.length - value.length;
    const quoted = QUOTED.exec(text)?.[1];
    if (!quoted) throw refuse('has a quote that is not closed, or text after the closing quote');
    quotedUntil = QUOTED.lastIndex;
    entries.push(checked(name, parse(`VALUE=${quoted}`)['VALUE'] ?? '', refuse));
  }
  return entries;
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
    return new Map(sources.flat());
  };
}

/** The environment as far as it is known before the proxy is up. */
export async function userEnvironment(readEntries: EntryReader): Promise<Environment> {
  return { ...process.env, ...Object.fromEntries(await readEntries()) };
}
