import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { shellWord } from '../base/logger.js';
import { optionsIn } from '../session/options.js';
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

const only = (values: Values, isKept: (name: string) => boolean): Values =>
  Object.fromEntries(Object.entries(values).filter(([name]) => isKept(name)));

/** Its `build` was written for its own folder. */
async function readFound(path: string): Promise<Values> {
  const values = await readConfigFile(path);
  const { build } = values;
  const isElsewhere = typeof build === 'string' && dirname(path) !== '.';
  return isElsewhere ? { ...values, build: `cd ${shellWord(dirname(path))} && ${build}` } : values;
}

/** The guards and the target of the working folder's file must not lapse because an operator has a file of its own. */
function limitsOf(outer: Values, own: Values): Values {
  const namesTarget = [...TARGET_CHOICE, 'kubeconfig', 'server'].some((name) => own[name]);
  const limits = optionsIn('Guards', ...(namesTarget ? [] : ['Target', 'Route']));
  return only(outer, (name) => name in limits && !(name in own));
}

async function search({ operator }: CommandLine): Promise<ProjectFile> {
  const warnings = new Set<string>();
  const find = (start: string) => findConfigFile(start, (message) => warnings.add(message));
  const outer = find('.');
  const path = (operator && find(operator)) || outer;
  const own = path ? await readFound(path) : {};
  const limits = outer && outer !== path ? limitsOf(await readFound(outer), own) : {};
  const kept = Object.keys(limits).join(', ');
  const notes = [
    ...[...warnings].map((message) => ['warn', message] as const),
    ...(path ? [['info', `settings from ${path}${kept && `, and ${kept} from ${outer}`}`] as const] : []),
  ];
  return { path, values: { ...limits, ...own }, notes };
}

export async function readProjectFile(line: CommandLine): Promise<ProjectFile> {
  const { command, accepted, config: path } = line;
  const willCreateIt =
    command.usage.startsWith('init') || (command.usage === 'pin' && path && !existsSync(path));
  if (willCreateIt) return { path, values: {}, notes: [] };
  const file = path ? { path, values: await readConfigFile(path), notes: [] } : await search(line);
  return { ...file, values: only(file.values, (name) => name in accepted) };
}
