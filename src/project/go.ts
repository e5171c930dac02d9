import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { type Environment, findUp, isFolder, requireProgram } from '../base/processes/programs.js';
import type { Plan } from '../runner/plan.js';
import type { WatchRoot } from '../runner/watcher/ignore-rules.js';
import type { Circumstances } from './circumstances.js';
import { wantsDebugger } from './debug.js';
import { DELVE } from './debuggers.js';
import { generatorFolder, goGenerator } from './go-generator.js';
import { foldersNamedIn, neighboursOf } from './go-modules.js';
import { textOf, theOnly } from './sources.js';

const NOT_BUILT = [
  '/bin/',
  '/testbin/',
  '/vendor/',
  'testdata/',
  '*_test.go',
  'cover.out',
  '**/config/samples/',
];
const MODULE_FILES = /\.go$|\/go\.(mod|sum)$/;
const ELECTS_LEADER = /\bLeaderElection:\s*true\b|leader-elect(ion)?",\s*true\b/;

const sourcesOf = (folder: string) =>
  (isFolder(folder) ? readdirSync(folder) : [])
    .filter((name) => /^[^._].*(?<!_test)\.go$/.test(name))
    .map((name) => textOf(join(folder, name)));

// Generators and tool lists also call themselves main, behind a tag that keeps them out of the build.
const isMainPackage = (folder: string) =>
  sourcesOf(folder).some(
    (text) => /^package main\b/m.test(text) && !/^\/\/go:build (ignore|tools)\b/m.test(text),
  );

function mainPackagesIn(folder: string): string[] {
  const commands = join(folder, 'cmd');
  const usual = [commands, folder, join(commands, 'manager'), join(commands, 'operator')].find(isMainPackage);
  if (usual) return [usual];
  return (isFolder(commands) ? readdirSync(commands) : [])
    .map((name) => join(commands, name))
    .filter(isMainPackage);
}

const findGo = (env: Environment) =>
  requireProgram('go', env, 'Install Go to build this project, or add it to your PATH.');

async function findMainPackage(folder: string, env: Environment): Promise<string | undefined> {
  const own = findUp(folder, 'go.mod') && theOnly(mainPackagesIn(folder), join(folder, 'cmd'));
  const workFile = join(folder, 'go.work');
  if (own || !existsSync(workFile)) return own;
  const { used } = await foldersNamedIn(workFile, findGo(env), env);
  return theOnly(used.flatMap(mainPackagesIn), folder);
}

function compilerFlags(modules: readonly string[], root: string, circumstances: Circumstances): string[] {
  // Only the user's modules lose their optimisations: `all=` would compile Kubernetes again, for minutes.
  if (wantsDebugger(circumstances))
    return modules.map((module) => `-gcflags=./${join(relative(root, module), '...')}=-N -l`);
  // As `go run` does. Debug information takes a third of the link's time, and stack traces do not need it.
  return circumstances.env['GOFLAGS']?.includes('-ldflags') ? [] : ['-ldflags=-s -w'];
}

export async function goPlan(folder: string, circumstances: Circumstances): Promise<Plan | undefined> {
  const { env, generate = true } = circumstances;
  const main = await findMainPackage(folder, env);
  const root = main && findUp(main, 'go.mod');
  if (!main || !root) return undefined;
  const go = findGo(env);
  const { modules, workFile, isLeftOut } = await neighboursOf(root, go, env);
  const adaptEnv = isLeftOut ? (base: Environment) => ({ ...base, GOWORK: 'off' }) : undefined;
  const home = generatorFolder(main, root);
  const generator = generate && home ? goGenerator({ cwd: home, adaptEnv }, root, env) : undefined;
  const mainPackage = `./${relative(root, main)}`;
  const flags = compilerFlags([root, ...modules], root, circumstances);

  const watch: WatchRoot[] = [
    { path: root, ignore: [...NOT_BUILT, `/${join(relative(root, home ?? root), 'bin')}/`] },
    ...modules.map((path) => ({ path, ignore: NOT_BUILT, only: MODULE_FILES })),
    ...(workFile && dirname(workFile) !== root ? [{ path: workFile }] : []),
  ];
  return {
    kind: 'a Go project',
    watch,
    generatesManifests: !!generator,
    electsLeader: sourcesOf(main).some((text) => ELECTS_LEADER.test(text)),
    debugger: DELVE,
    // The binary is started directly, because `go run` does not pass signals on.
    async build(tools) {
      await generator?.(tools);
      const binary = join(tools.folder, basename(home ?? root));
      // Like `go run`, it does not ask git for a version: that is slow in a large repository.
      const args = ['build', '-buildvcs=false', ...flags, '-o', binary, mainPackage];
      await tools.run(`go build ${mainPackage}`, { program: go, args, cwd: root, adaptEnv });
      return { program: binary, args: [], cwd: home ?? root };
    },
  };
}
