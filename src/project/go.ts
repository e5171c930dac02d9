import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { type Environment, findUp, isFolder, requireProgram } from '../base/processes/programs.js';
import type { Plan } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import { DELVE } from './debuggers.js';
import { goBuild } from './go-build.js';
import { foldersNamedIn } from './go-modules.js';
import { textOf, theOnly } from './sources.js';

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

export async function goPlan(folder: string, circumstances: Circumstances): Promise<Plan | undefined> {
  const main = await findMainPackage(folder, circumstances.env);
  const root = main && findUp(main, 'go.mod');
  if (!main || !root) return undefined;
  const build = await goBuild({ go: findGo(circumstances.env), root, main }, circumstances);
  return { kind: 'a Go project', debugger: DELVE, ...build };
}
