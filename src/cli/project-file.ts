import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { shellWord } from '../base/logger.js';
import { isMapping } from '../base/mapping.js';
import { optionsIn, without } from '../session/options.js';
import { readConfigFile } from './config-file.js';
import { findConfigFile } from './config-search.js';
import type { CommandLine } from './parse.js';
import { TARGET_CHOICE } from './settings.js';
import type { Values } from './values.js';

/** The settings that a command line gets from files. */
export interface ProjectFile {
  /** The file that was named, or else the one that was found. */
  readonly path: string | undefined;
  readonly values: Values;
  /** What to tell the user, once there is a log. */
  readonly notes: readonly (readonly [level: 'info' | 'warn', message: string])[];
}

const only = (values: Values, table: object): Values =>
  without(
    values,
    Object.keys(values).filter((name) => !(name in table)),
  );

/** Each `build` in it was written for its own folder. */
async function readFound(path: string): Promise<Values> {
  // With no dot in front, `cd` would search CDPATH.
  const folder = dirname(path).replace(/^(?!\.\.?(\/|$))/, './');
  const builtThere = (values: Values): Values =>
    typeof values.build === 'string' && folder !== '.'
      ? { ...values, build: `cd ${shellWord(folder)} || exit; ${values.build}` }
      : values;
  const values = builtThere(await readConfigFile(path));
  if (!isMapping(values.operators)) return values;
  const entries = Object.entries(values.operators).map(([name, entry]) => [
    name,
    isMapping(entry) ? builtThere(entry) : entry,
  ]);
  return { ...values, operators: Object.fromEntries(entries) };
}

/** The guards and the target of another file, as far as `own` leaves them open. */
export function limitsOf(other: Values, own: Values): Values {
  const namesTarget = [...TARGET_CHOICE, 'kubeconfig', 'server'].some((name) => own[name]);
  const limits = optionsIn('Guards', ...(namesTarget ? [] : ['Target', 'Route']));
  const kept = without(only(other, limits), Object.keys(own));
  // Each pin guards a cluster of its own.
  return isMapping(other.pins) && isMapping(own.pins)
    ? { ...kept, pins: { ...other.pins, ...own.pins } }
    : kept;
}

const programsIn = (values: Values): string[] =>
  [values, ...Object.values(isMapping(values.operators) ? values.operators : {})]
    .map((each) => isMapping(each) && each.operator)
    .filter((path) => typeof path === 'string');

/** One file is read whole. The limits in the working folder's, and in those of the programs that it names, must not lapse. */
async function search({ operator }: CommandLine): Promise<ProjectFile> {
  const warnings = new Set<string>();
  const find = (start: string) => findConfigFile(start, (message) => warnings.add(message));
  const outer = find('.');
  const path = (operator && find(operator)) || outer;
  let values = path ? await readFound(path) : {};
  const isWhole = !operator || (path && resolve(operator) === resolve(dirname(path)));
  const sources = [`settings from ${path}`];
  for (const other of new Set([...(isWhole ? programsIn(values).map(find) : []), outer])) {
    if (!other || other === path) continue;
    const limits = limitsOf(await readConfigFile(other), values);
    if (Object.keys(limits).length > 0) sources.push(`${Object.keys(limits).join(', ')} from ${other}`);
    values = { ...values, ...limits };
  }
  const notes = [
    ...[...warnings].map((message) => ['warn', message] as const),
    ...(path ? [['info', sources.join(', and ')] as const] : []),
  ];
  return { path, values, notes };
}

export async function readProjectFile(line: CommandLine): Promise<ProjectFile> {
  const { command, accepted, config: path } = line;
  const willCreateIt =
    command.usage.startsWith('init') || (command.usage === 'pin' && path && !existsSync(path));
  if (willCreateIt) return { path, values: {}, notes: [] };
  const file = path ? { path, values: await readConfigFile(path), notes: [] } : await search(line);
  return { ...file, values: only(file.values, accepted) };
}
