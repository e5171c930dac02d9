import { existsSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { type Command, requireProgram } from '../../base/processes/programs.js';
import type { Circumstances } from '../circumstances.js';
import { type GeneratorSpec, userGenerator } from '../generating/generator.js';
import { makeTargets } from '../makefile.js';
import type { Tree } from '../survey/tree.js';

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

function hasOutput(folder: string, tree: Tree): boolean {
  const usual = ['config/crd/bases', 'config/rbac/role.yaml'];
  return (
    usual.some((path) => existsSync(join(folder, path))) || tree.sourcesIn(folder, /^zz_generated/).length > 0
  );
}

interface Found {
  readonly spec?: GeneratorSpec | undefined;
  /** A file with a `//go:generate` line that we do not run. */
  readonly notRun?: string | undefined;
}

/** `go` is the toolchain, in the module's folder. `home` has the Makefile. */
export function findGenerator(
  go: Command,
  home: string | undefined,
  circumstances: Circumstances,
  tree: Tree,
): Found {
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
      hasOutput: hasOutput(home, tree),
    };
    // Reports a missing make before anything has started.
    if (!spec.hasOutput) command();
    return { spec };
  }
  const sources = tree
    .sourcesIn(go.cwd, DIRECTIVE_FILES)
    .filter((path) => /^\/\/go:generate /m.test(tree.text(path)));
  const known = sources.filter((path) => KNOWN_DIRECTIVE.test(tree.text(path)));
  if (known.length === 0) return { notRun: sources[0] };
  const packages = [...new Set(known.map((path) => `./${relative(go.cwd, dirname(path))}`))];
  const command = () => ({ ...go, args: ['generate', '-run', KNOWN_TOOLS, ...packages] });
  const label = `${basename(go.program)} generate ${packages.join(' ')}`;
  return { spec: { label, cwd: go.cwd, command, isAsked: false, hasOutput: true } };
}
