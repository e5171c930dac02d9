import { existsSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { codeOf, explain } from '../base/errors.js';
import { type Command, type Environment, requireProgram } from '../base/processes/programs.js';
import type { BuildTools } from '../runner/plan.js';
import { makeTargets } from './makefile.js';
import { sourcesIn, textOf } from './sources.js';

const TARGETS = ['generate', 'manifests'];
const API_TYPES = /(^|\/)apis?\/.*\.go$|_types\.go$/;
const GENERATED = /^zz_generated/;
/** Roles and webhook configurations come from comments, which can stand in any file. */
const MARKERS = /^\s*\/\/\s*\+kubebuilder:(?!scaffold).*/gm;

const markersIn = (text: string) => text.match(MARKERS)?.join('\n') ?? '';

/** The nearest folder, from the main package up to its module, whose Makefile has a generator. */
export function generatorFolder(folder: string, root: string): string | undefined {
  if (makeTargets(folder, TARGETS).length > 0) return folder;
  return folder === root ? undefined : generatorFolder(dirname(folder), root);
}

/** Gives a build step that runs `make generate manifests` when their inputs have changed. */
export function goGenerator(where: Pick<Command, 'cwd' | 'adaptEnv'>, root: string, env: Environment) {
  const { cwd } = where;
  const targets = makeTargets(cwd, TARGETS);
  const sources = sourcesIn(cwd, /\.go$/);
  const markers = new Map(sources.map(({ path, text }) => [path, markersIn(text)]));
  const hasOutput =
    sources.some(({ path }) => GENERATED.test(basename(path))) ||
    ['config/crd/bases', 'config/rbac/role.yaml'].some((path) => existsSync(join(cwd, path)));
  const findMake = () => requireProgram('make', env, "Install make to run this project's generators.");
  if (!hasOutput) findMake();
  let hasWorked = false;

  const isInput = (path: string) =>
    path.endsWith('.go') &&
    !GENERATED.test(basename(path)) &&
    (API_TYPES.test(relative(root, path)) || markersIn(textOf(path)) !== (markers.get(path) ?? ''));

  return async ({ cause, run, logger }: BuildTools): Promise<void> => {
    const inputs = cause.type === 'saved' ? cause.paths.filter(isInput) : [];
    if (cause.type !== 'start' && inputs.length === 0) return;
    const seen = inputs.map((path) => [path, markersIn(textOf(path))] as const);
    try {
      await run(`make ${targets.join(' ')}`, { ...where, program: findMake(), args: targets });
      hasWorked = true;
    } catch (error) {
      // Once it has worked on this machine, a failure is the code's and must not be passed over.
      if (hasWorked || !hasOutput || codeOf(error) === 'ABORTED') throw error;
      const reason = explain(error).replace(/^the build failed: |\.$/g, '');
      logger.warn(
        `the generator could not run: ${reason}. Building with the generated files that are there, which may be out of date. --no-generate skips it.`,
      );
    }
    for (const [path, text] of seen) markers.set(path, text);
  };
}
