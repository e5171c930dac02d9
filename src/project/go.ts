import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { KdevproxyError } from '../base/errors.js';
import { findUp, isFolder, requireProgram } from '../processes/programs.js';
import type { Circumstances, Plan } from './plan.js';

const GENERATOR_TARGETS = ['generate', 'manifests'];
/** Not a recipe's line, a comment or an assignment. */
const MAKE_RULE = /^(?!\t)([^#:=\n]+):(?!:*=)/gm;
const GENERATOR_INPUT = /(^|\/)apis?\/.*\.go$|_(types|webhook)\.go$/;

function isMainPackage(folder: string): boolean {
  return (
    isFolder(folder) &&
    readdirSync(folder)
      .filter((name) => /^[^._].*(?<!_test)\.go$/.test(name) && existsSync(join(folder, name)))
      .map((name) => readFileSync(join(folder, name), 'utf8'))
      // Generators and tool lists also call themselves main, behind a tag that keeps them out of the build.
      .some(
        (source) => /^\uFEFF?package main\b/m.test(source) && !/^\/\/go:build (ignore|tools)\b/m.test(source),
      )
  );
}

function mainPackageIn(folder: string): string | undefined {
  const commands = join(folder, 'cmd');
  const usual = [commands, folder, join(commands, 'manager'), join(commands, 'operator')].find(isMainPackage);
  if (usual || !isFolder(commands)) return usual;
  const others = readdirSync(commands)
    .map((name) => join(commands, name))
    .filter(isMainPackage);
  if (others.length <= 1) return others[0];
  throw new KdevproxyError(
    'INVALID_OPTION',
    `${commands} holds several programs: ${others.map((path) => basename(path)).join(', ')}`,
    {
      hint: `Name one, as in: kdevproxy run ${relative('', others[0]!)}`,
    },
  );
}

function generatorTargets(root: string): string[] {
  const path = join(root, 'Makefile');
  const makefile = existsSync(path) ? readFileSync(path, 'utf8') : '';
  const targets = [...makefile.matchAll(MAKE_RULE)].flatMap((match) => match[1]!.split(/\s/));
  return GENERATOR_TARGETS.filter((target) => targets.includes(target));
}

export async function goPlan(folder: string, { env }: Circumstances): Promise<Plan | undefined> {
  const root = findUp(folder, 'go.mod');
  const main = root && mainPackageIn(folder);
  if (!root || !main) return undefined;
  const go = requireProgram('go', env, 'Install Go to build this project, or add it to your PATH.');
  const targets = generatorTargets(root);
  const make =
    targets.length > 0 && requireProgram('make', env, "Install make to run this project's generators.");
  const isGeneratorInput = (path: string) =>
    GENERATOR_INPUT.test(relative(root, path)) && !basename(path).startsWith('zz_generated');
  const mainPackage = `./${relative(root, main)}`;

  return {
    kind: 'a Go project',
    watch: [{ path: root, ignore: ['/bin/', '/testbin/', '/vendor/', '*_test.go', 'cover.out'] }],
    generatesManifests: targets.length > 0,
    // The binary is started directly, because `go run` does not pass signals on.
    async build({ run, cause, folder: output }) {
      if (
        make &&
        (cause.type === 'start' || (cause.type === 'saved' && cause.paths.some(isGeneratorInput)))
      ) {
        await run(`make ${targets.join(' ')}`, { program: make, args: targets, cwd: root });
      }
      const binary = join(output, basename(root));
      await run(`go build ${mainPackage}`, {
        program: go,
        args: ['build', '-o', binary, mainPackage],
        cwd: root,
      });
      return { program: binary, args: [], cwd: root };
    },
  };
}
