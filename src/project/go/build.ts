import { randomUUID } from 'node:crypto';
import { createReadStream, existsSync, linkSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { attempt } from '../../base/attempt.js';
import { ignore } from '../../base/ignore.js';
import type { Command, Environment } from '../../base/processes/programs.js';
import { mayGoUnawaited } from '../../base/waiting.js';
import type { BuildTools, Plan } from '../../runner/plan.js';
import type { WatchRoot } from '../../runner/watcher/ignore-rules.js';
import type { Circumstances } from '../circumstances.js';
import { wantsDebugger } from '../debug.js';
import { Generator } from '../generating/generator.js';
import { holdsTypes } from '../generating/inputs.js';
import { hashOf, keptPath } from '../kept.js';
import type { Tree } from '../survey/tree.js';
import { findGenerator, generatorFolder } from './generator.js';
import { GO_SOURCE, GoInputs, LIST_ARGS } from './inputs.js';
import { type Neighbours, neighboursOf } from './modules.js';

const NOT_BUILT = [
  '/bin/',
  '/testbin/',
  '/vendor/',
  'testdata/',
  '*_test.go',
  'cover.out',
  '**/config/samples/',
];
/** Go puts its build id within this much of a binary's start. The last of its four parts is a hash of the rest. */
const HEAD_BYTES = 32 * 1024;
const BUILD_ID = /(?:[\w-]{20}\/){3}([\w-]{20})/;

export interface GoProgram {
  /** The path of the `go` command. */
  readonly go: string;
  /** The folder of its module. */
  readonly root: string;
  /** The folder of its main package. */
  readonly main: string;
  /** Where it runs, if not in the folder of its Makefile or its module. */
  readonly cwd?: string | undefined;
}

function compilerFlags(modules: readonly string[], root: string, circumstances: Circumstances): string[] {
  // Only the user's modules lose their optimisations: `all=` would compile Kubernetes again, for minutes.
  if (wantsDebugger(circumstances))
    return modules.map((module) => `-gcflags=./${join(relative(root, module), '...')}=-N -l`);
  // As `go run` does. Debug information takes a third of the link's time, and stack traces do not need it.
  return circumstances.env['GOFLAGS']?.includes('-ldflags') ? [] : ['-ldflags=-s -w'];
}

/** Stays the same when only comments change, as the binary's bytes do not. */
async function contentId(binary: string): Promise<string | undefined> {
  const head = await buffer(createReadStream(binary, { end: HEAD_BYTES })).catch(ignore);
  return BUILD_ID.exec(head?.toString('latin1') ?? '')?.[1];
}

/** Go puts a new binary in place by a rename, so a link is as good as a copy. */
async function copyWhole(from: string, to: string): Promise<void> {
  const draft = `${to}.${randomUUID()}`;
  attempt(() => linkSync(from, draft));
  if (!existsSync(draft)) await copyFile(from, draft);
  renameSync(draft, to);
  // A rename does nothing if both names lead to one file.
  rmSync(draft, { force: true });
}

function rootsOf({ modules, workFile }: Neighbours, root: string): WatchRoot[] {
  return [
    ...modules.map((path) => ({ path, ignore: NOT_BUILT, only: GO_SOURCE })),
    ...(workFile && dirname(workFile) !== root ? [{ path: workFile }] : []),
  ];
}

/** Compiles one program, and knows from what. */
class Compiler {
  inputs: GoInputs | undefined;
  #keeping: Promise<unknown> | undefined;
  #listing: Promise<void> | undefined;
  #isListOutdated = true;

  constructor(
    private readonly program: GoProgram,
    private readonly circumstances: Circumstances,
    public neighbours: Neighbours,
  ) {}

  /** Without arguments. */
  get toolchain(): Command {
    const adaptEnv = (env: Environment) => (this.neighbours.isLeftOut ? { ...env, GOWORK: 'off' } : env);
    return { program: this.program.go, args: [], cwd: this.program.root, adaptEnv };
  }

  async noteSaves(paths: readonly string[] | undefined): Promise<void> {
    const { go, root } = this.program;
    await this.#listing;
    if (paths?.some((path) => /\/go\.(mod|work)$/.test(path)))
      this.neighbours = await neighboursOf(root, go, this.circumstances.env);
    this.#isListOutdated ||= !paths?.every((path) => this.inputs?.survives(path));
  }

  list(tools: BuildTools): Promise<void> {
    return (this.#listing = this.#list(tools));
  }

  async #list({ capture }: BuildTools): Promise<void> {
    if (!this.#isListOutdated) return;
    const args = [...LIST_ARGS, '-buildvcs=false', ...(this.circumstances.buildFlags ?? []), this.#package];
    // What keeps Go from listing the program also fails its build, which says why.
    const printed = await capture(
      'go list',
      { ...this.toolchain, args },
      { reads: this.#reads, isQuiet: true },
    ).catch(ignore);
    if (!printed) return;
    this.inputs = new GoInputs(printed);
    this.#isListOutdated = false;
  }

  /** The binary is started directly, because `go run` does not pass signals on. */
  async compile(binary: string, { run }: BuildTools, isQuiet = false): Promise<void> {
    const { root, main } = this.program;
    const { env, buildFlags = [] } = this.circumstances;
    const flags = [
      ...compilerFlags([root, ...this.neighbours.modules], root, this.circumstances),
      ...buildFlags,
    ];
    // Go skips the link, which is most of a build, if it finds that the binary of an earlier run is up to date.
    const kept = keptPath('binaries', hashOf([main, ...flags].join('\0')), env);
    if (existsSync(kept)) this.#keeping ??= copyWhole(kept, binary).catch(ignore);
    await this.#keeping;
    // A build that is cut short leaves its files behind.
    const GOTMPDIR = join(dirname(binary), '.go');
    rmSync(GOTMPDIR, { recursive: true, force: true });
    mkdirSync(GOTMPDIR);
    // Fewer collections save a twentieth of a link. A first build would pay for them with too much memory.
    const collector = this.#keeping && { GOGC: '400' };
    const adaptEnv = (base: Environment) => ({ ...collector, ...this.toolchain.adaptEnv!(base), GOTMPDIR });
    // Like `go run`, it does not ask git for a version: that is slow in a large repository.
    const args = ['build', '-buildvcs=false', ...flags, '-o', binary, this.#package];
    await run(
      `go build ${this.#package}`,
      { ...this.toolchain, args, adaptEnv },
      { reads: this.#reads, isQuiet },
    );
    this.#keeping = copyWhole(binary, kept).catch(ignore);
  }

  readonly #reads = (path: string): boolean => this.inputs?.includes(path) ?? GO_SOURCE.test(path);

  get #package(): string {
    return `./${relative(this.program.root, this.program.main)}`;
  }
}

/** How a Go program is generated, built and watched. */
export async function goBuild(
  program: GoProgram,
  circumstances: Circumstances,
  tree: Tree,
): Promise<Omit<Plan, 'kind'>> {
  const { go, root, main } = program;
  const { env, hasBuild, hasWatch } = circumstances;
  const compiler = new Compiler(program, circumstances, await neighboursOf(root, go, env));
  const home = generatorFolder(main, root);
  const { spec, notRun } = findGenerator(compiler.toolchain, home, circumstances, tree);
  const generator = spec && new Generator(spec, root, env);
  /** Counts the builds for files that the program may read while it runs. */
  let otherSaves = 0;
  const mayBeReadLater = (path: string) =>
    !GO_SOURCE.test(path) && (hasWatch || !compiler.inputs?.isForeign(path, root));

  async function generateAndCompile(binary: string, tools: BuildTools, changesTypes: boolean): Promise<void> {
    let early: Promise<void> | undefined;
    let warming: Promise<unknown> | undefined;
    /** The compiler can fill its cache meanwhile, unless it would read what the generator is rewriting. */
    async function warm(): Promise<void> {
      await compiler.list(tools);
      if (compiler.inputs?.embeds === false) await compiler.compile(binary, tools, true);
    }
    try {
      await generator?.update(tools, {
        onLongCheck: () => (early = mayGoUnawaited(compiler.compile(binary, tools))),
        onRun() {
          if (spec?.hasOutput && !changesTypes && !early) warming = warm().catch(ignore);
          early = undefined;
        },
      });
    } finally {
      // The generator may have added files since they were listed.
      await warming?.then(() => compiler.noteSaves(undefined));
    }
    await (early ?? compiler.compile(binary, tools));
  }

  return {
    watch: [
      { path: root, ignore: [...NOT_BUILT, `/${join(relative(root, home ?? root), 'bin')}/`] },
      ...rootsOf(compiler.neighbours, root),
    ],
    async inputs(tools) {
      await compiler.list(tools);
      return { roots: rootsOf(compiler.neighbours, root), files: [...(compiler.inputs?.files ?? [])] };
    },
    generatesManifests: !!generator,
    takesGenerateCommand: true,
    async build(tools) {
      const saved = tools.cause.type === 'saved' ? tools.cause.paths : undefined;
      const types = saved?.find((path) => holdsTypes(path, root));
      if (types && notRun)
        tools.logger.warn(
          `${relative('', types)} changed, and the //go:generate line in ${relative('', notRun)} was not run, so a CRD may be stale. To run it, add --generate 'go generate ./...'.`,
        );
      const binary = join(tools.folder, basename(home ?? root));
      await compiler.noteSaves(saved);
      if (hasBuild || saved?.some(mayBeReadLater)) otherSaves++;
      await generateAndCompile(binary, tools, !!types);
      const id = await contentId(binary);
      return {
        program: binary,
        args: [],
        cwd: program.cwd ?? home ?? root,
        digest: id && `${id} ${otherSaves}`,
      };
    },
  };
}
