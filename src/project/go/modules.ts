import { dirname, resolve } from 'node:path';
import * as v from 'valibot';
import { type Environment, findUp, isFolder } from '../../base/processes/programs.js';
import { ask } from '../ask.js';
import { textOf } from '../sources.js';

const listOf = <Item>(item: v.GenericSchema<Item>) => v.nullish(v.array(item), []);

/** A go.mod or a go.work, as `go mod edit -json` and `go work edit -json` print it. */
const ModuleFile = v.fallback(
  v.pipe(
    v.string(),
    v.parseJson(),
    v.object({
      Use: listOf(v.object({ DiskPath: v.string() })),
      Replace: listOf(v.object({ New: v.object({ Path: v.string() }) })),
    }),
  ),
  { Use: [], Replace: [] },
);

/** The local folders that a go.mod or go.work names. A broken file names none, and the build reports it. */
export async function foldersNamedIn(file: string, go: string, env: Environment) {
  if (file.endsWith('.mod') && !/=>\s*["`]?[./]/.test(textOf(file))) return { used: [], replacements: [] };
  const cwd = dirname(file);
  const args = [file.endsWith('.mod') ? 'mod' : 'work', 'edit', '-json', file];
  const printed = await ask({ program: go, args, cwd }, { ...env, GOTOOLCHAIN: 'local' });
  const { Use, Replace } = v.parse(ModuleFile, printed);
  const folders = (paths: string[]) => paths.map((path) => resolve(cwd, path)).filter(isFolder);
  return {
    used: folders(Use.map(({ DiskPath }) => DiskPath)),
    replacements: folders(Replace.map(({ New }) => New.Path).filter((path) => /^[./]/.test(path))),
  };
}

export interface Neighbours {
  /** The other modules on this disk that the build may read. */
  readonly modules: readonly string[];
  readonly workFile: string | undefined;
  /** A go.work above it leaves it out, so Go would refuse to build it. */
  readonly isLeftOut: boolean;
}

function workFileFor(root: string, { GOWORK }: Environment): string | undefined {
  if (GOWORK && GOWORK !== 'auto') return GOWORK === 'off' ? undefined : GOWORK;
  const folder = findUp(root, 'go.work');
  return folder && resolve(folder, 'go.work');
}

export async function neighboursOf(root: string, go: string, env: Environment): Promise<Neighbours> {
  const workFile = workFileFor(root, env);
  const { replacements } = await foldersNamedIn(resolve(root, 'go.mod'), go, env);
  const work = workFile ? await foldersNamedIn(workFile, go, env) : undefined;
  const isLeftOut = !!work?.used.length && !work.used.includes(root);
  if (!work || isLeftOut) return { modules: replacements, workFile: undefined, isLeftOut };
  const modules = new Set([...replacements, ...work.used, ...work.replacements]);
  modules.delete(root);
  return { modules: [...modules], workFile, isLeftOut };
}
