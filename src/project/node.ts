import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import * as v from 'valibot';
import { invalidOption, KdevproxyError } from '../base/errors.js';
import { readYamlFile } from '../base/files/yaml.js';
import { type Command, type Environment, findUp, isFolder } from '../base/processes/programs.js';
import type { Plan } from '../runner/plan.js';
import type { WatchRoot } from '../runner/watcher/ignore-rules.js';
import type { Circumstances } from './circumstances.js';
import { NODE_INSPECTOR } from './debuggers.js';
import { projectFile } from './sources.js';

export const JAVASCRIPT = /\.[cm]?js$/;
export const TYPESCRIPT = /\.([cm]?ts|tsx)$/;
export const NODE_SOURCES = /\.([cm]?[jt]s|[jt]sx|json)$/;
export const NODE_TESTS = [
  '*.test.*',
  '*.spec.*',
  '*_test.*',
  '__tests__/',
  '__mocks__/',
  '/test/',
  '/tests/',
];

const USUAL_ENTRIES = ['index', 'server', 'main', 'src/index', 'src/main'].flatMap((name) =>
  ['js', 'mjs', 'ts'].map((extension) => `${name}.${extension}`),
);

const Package = v.object({
  main: v.optional(v.string()),
  bin: v.optional(v.union([v.string(), v.record(v.string(), v.string())])),
  scripts: v.optional(v.record(v.string(), v.fallback(v.string(), '')), {}),
});
type Package = v.InferOutput<typeof Package>;

/** The project's own tsx or ts-node, and otherwise our tsx, which unlike Node also runs enums. */
function typeScriptLoader(file: string): string[] {
  const has = (name: string) => findUp(dirname(file), `node_modules/${name}/package.json`) !== undefined;
  const locate = (name: string, from = file) => pathToFileURL(createRequire(from).resolve(name)).href;
  if (has('tsx')) return ['--import', locate('tsx')];
  if (!has('ts-node')) return ['--import', locate('tsx', import.meta.url)];
  const register = createRequire(file).resolve('ts-node/register');
  return ['--require', register, '--no-warnings', '--loader', locate('ts-node/esm')];
}

export function nodeCommand(file: string, cwd: string): Command {
  const loader = TYPESCRIPT.test(file) ? typeScriptLoader(file) : [];
  // Without `--`, Node 20 acts on an --env-file among the operator's own arguments.
  return { program: process.execPath, args: [...loader, '--', file], cwd };
}

/** Runs a script as npm does, but without npm, which would pass our SIGTERM on a second time. */
function scriptCommand(script: string, cwd: string): Command {
  const binFolders: string[] = [];
  for (let folder = cwd; folder !== dirname(folder); folder = dirname(folder)) {
    binFolders.push(join(folder, 'node_modules/.bin'));
  }
  const adaptEnv = (env: Environment) => ({
    ...env,
    PATH: [...binFolders, env['PATH'] ?? [], dirname(process.execPath)].flat().join(delimiter),
  });
  return { program: '/bin/sh', args: ['-c', `${script.trimEnd()} "$@"`, 'sh'], cwd, adaptEnv };
}

async function readPackage(folder: string): Promise<Package> {
  const path = join(folder, 'package.json');
  const parsed = v.safeParse(Package, (await readYamlFile(path, projectFile('package file')))[0]);
  if (parsed.success) return parsed.output;
  throw new KdevproxyError(
    'INVALID_FILE',
    `${v.getDotPath(parsed.issues[0]) ?? 'the content'} of ${path} is not what npm expects`,
    {
      hint: 'Correct the file and try again.',
    },
  );
}

/** The file that the project starts from, if that can be told. It need not exist before the build. */
function entryOf({ main, bin, scripts }: Package, folder: string): string | undefined {
  if (scripts['start']) {
    const word = scripts['start']
      .split(/[\s"']+/)
      .findLast((part) => JAVASCRIPT.test(part) || TYPESCRIPT.test(part));
    return word && resolve(folder, word);
  }
  const named = [main ?? [], typeof bin === 'object' ? Object.values(bin) : (bin ?? [])].flat();
  const present = [...named, ...(scripts['build'] && named.length > 0 ? [] : USUAL_ENTRIES)]
    .flatMap((name) => [name, `${name}.js`, `${name}/index.js`])
    .find((name) => existsSync(resolve(folder, name)) && !isFolder(resolve(folder, name)));
  const entry = present ?? named[0];
  return entry && resolve(folder, entry);
}

function startCommand(manifest: Package, folder: string): Command {
  if (manifest.scripts['start']) return scriptCommand(manifest.scripts['start'], folder);
  const entry = entryOf(manifest, folder);
  if (entry && existsSync(entry)) return nodeCommand(entry, folder);
  throw invalidOption(
    `found nothing to start in ${folder}: looked for a "start" script, the files that "main" and "bin" name, and index.js`,
    'Add a "start" script to package.json, or give the command: kdevproxy run --watch PATH -- COMMAND.',
  );
}

export async function nodePlan(folder: string, { hasBuild }: Circumstances): Promise<Plan> {
  const stepsOf = (manifest: Package) => {
    const needsBuild = !hasBuild && !TYPESCRIPT.test(entryOf(manifest, folder) ?? '');
    const names = [
      ...(needsBuild && manifest.scripts['build'] ? ['prebuild', 'build', 'postbuild'] : []),
      'prestart',
    ];
    return names.filter((name) => manifest.scripts[name]);
  };

  const initial = await readPackage(folder);
  const isBuiltHere = hasBuild || stepsOf(initial).length > 0;
  if (!isBuiltHere) startCommand(initial, folder);
  // With no build of ours, something else writes an entry such as dist/main.js, and that is the change.
  const entryFolder = dirname(entryOf(initial, folder) ?? join(folder, 'index.js'));
  const watchesEntry =
    !isBuiltHere && entryFolder !== folder && !entryFolder.includes('node_modules') && isFolder(entryFolder);
  const entryRoot: WatchRoot[] = watchesEntry
    ? [{ path: entryFolder, only: NODE_SOURCES, ignore: NODE_TESTS }]
    : [];

  return {
    kind: 'a Node project',
    watch: [{ path: folder, ignore: NODE_TESTS }, ...entryRoot],
    debugger: NODE_INSPECTOR,
    async build({ run }) {
      const manifest = await readPackage(folder);
      for (const name of stepsOf(manifest)) {
        await run(`the ${name} script`, scriptCommand(manifest.scripts[name]!, folder));
      }
      return startCommand(manifest, folder);
    },
  };
}
