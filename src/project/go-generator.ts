import { existsSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { codeOf, explain } from '../base/errors.js';
import { type Command, type Environment, requireProgram } from '../base/processes/programs.js';
import type { BuildTools } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import { type GeneratorSpec, userGenerator } from './generator.js';
import { makeTargets } from './makefile.js';
import { sourcesIn, textOf } from './sources.js';

const TARGETS = ['generate', 'manifests'];
/** Kubernetes' own generators. Another directive may need any tool, and do anything. */
const KNOWN_TOOLS = '(controller|deepcopy)-gen';
const KNOWN_DIRECTIVE = new RegExp(`^//go:generate .*${KNOWN_TOOLS}`, 'm');
/** Where projects put such directives. To read every file would slow a large repository's start. */
const DIRECTIVE_FILES = /^(.*gen(erate)?|doc|main|tools|register|groupversion_info|.*types)\.go$/;

/** The nearest folder, from the main package up to its module, whose Makefile has a generator. */
export function generatorFolder(folder: string, root: string): string | undefined {
  if (makeTargets(folder, TARGETS).length > 0) return folder;
  return folder === root ? undefined : generatorFolder(dirname(folder), root);
}

function hasOutput(folder: string): boolean {
  const usual = ['config/crd/bases', 'config/rbac/role.yaml'];
  return (
    usual.some((path) => existsSync(join(folder, path))) || sourcesIn(folder, /^zz_generated/).length > 0
  );
}

interface Found {
  readonly spec?: GeneratorSpec | undefined;
  /** A file with a `//go:generate` line that we do not run. */
  readonly notRun?: string | undefined;
}

/** `go` is the toolchain, in the module's folder. `home` has the Makefile. */
export function findGenerator(go: Command, home: string | undefined, circumstances: Circumstances): Found {
  const { generate = true, env } = circumstances;
  if (generate !== true) return { spec: userGenerator(circumstances) };
  if (home) {
    const args = makeTargets(home, TARGETS);
    const hint = "Install make to run this project's generators.";
    const command = () => ({ ...go, program: requireProgram('make', env, hint), args, cwd: home });
    const spec = {
      label: `make ${args.join(' ')}`,
      cwd: home,
      command,
      isAsked: false,
      hasOutput: hasOutput(home),
    };
    // Reports a missing make before anything has started.
    if (!spec.hasOutput) command();
    return { spec };
  }
  const sources = sourcesIn(go.cwd, DIRECTIVE_FILES).filter(({ text }) => /^\/\/go:generate /m.test(text));
  const known = sources.filter(({ text }) => KNOWN_DIRECTIVE.test(text));
  if (known.length === 0) return { notRun: sources[0]?.path };
  const packages = [...new Set(known.map(({ path }) => `./${relative(go.cwd, dirname(path))}`))];
  const command = () => ({ ...go, args: ['generate', '-run', KNOWN_TOOLS, ...packages] });
  const label = `${basename(go.program)} generate ${packages.join(' ')}`;
  return { spec: { label, cwd: go.cwd, command, isAsked: false, hasOutput: true } };
}

const API_TYPES = /(^|\/)apis?\/.*\.go$|_types\.go$/;
const GENERATED = /^zz_generated/;
/** Roles and webhook configurations come from comments, which can stand in any file. */
const MARKERS = /^\s*\/\/\s*\+kubebuilder:(?!scaffold).*/gm;

const markersIn = (text: string) => text.match(MARKERS)?.join('\n') ?? '';

/** Gives a build step that runs `make generate manifests` when their inputs have changed. */
export function goGenerator(where: Pick<Command, 'cwd' | 'adaptEnv'>, root: string, env: Environment) {
  const { cwd } = where;
  const targets = makeTargets(cwd, TARGETS);
  const sources = sourcesIn(cwd, /\.go$/);
  const markers = new Map(sources.map(({ path, text }) => [path, markersIn(text)]));
  const isThere =
    sources.some(({ path }) => GENERATED.test(basename(path))) ||
    ['config/crd/bases', 'config/rbac/role.yaml'].some((path) => existsSync(join(cwd, path)));
  const findMake = () => requireProgram('make', env, "Install make to run this project's generators.");
  if (!isThere) findMake();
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
      if (hasWorked || !isThere || codeOf(error) === 'ABORTED') throw error;
      const reason = explain(error).replace(/^the build failed: |\.$/g, '');
      logger.warn(
        `the generator could not run: ${reason}. Building with the generated files that are there, which may be out of date. --no-generate skips it.`,
      );
    }
    for (const [path, text] of seen) markers.set(path, text);
  };
}
