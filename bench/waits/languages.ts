import { appendFileSync, cpSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseEnv } from 'node:util';
import {
  CACHE,
  edit,
  FIXTURES,
  kopfEnvironment,
  writeKubebuilderProject,
} from '../../test/frameworks/toolchains.js';
import { tempFolder } from '../../test/support/cleanup.js';
import { CLI, ROOT } from '../../test/support/processes.js';
import { findProgram } from '../../test/support/programs.js';
import { addFiles, launch, type Timings } from './timings.js';

/** It compiles the whole framework. */
const FIRST_BUILD_MS = 30 * 60_000;
const WORD = /build-\d+/;
const FILLER = 'A line of a comment, so that the file has a usual size.\n';

interface Language {
  /** Writes a project that prints `build-0` from `source` when it starts. */
  readonly write: (folder: string) => Promise<void> | void;
  readonly source: string;
  /** What it prints next, when it is at work. */
  readonly ready?: string;
  readonly compiler?: string;
  /** What air builds and starts. `$OUT` is a folder outside the project. */
  readonly byHand: { readonly build: string; readonly start: string };
  readonly manifests: { readonly crds?: string; readonly webhooks?: string };
  readonly fileHead: string;
}

const copy = (fixture: string, folder: string) => cpSync(fixture, folder, { recursive: true });

export const LANGUAGES = {
  go: {
    async write(folder) {
      await writeKubebuilderProject(folder);
      const source = join(folder, 'internal/controller/widget_controller.go');
      appendFileSync(source, '\nfunc init() { println("build-0") }\n');
    },
    source: 'internal/controller/widget_controller.go',
    ready: 'Starting workers',
    compiler: 'go',
    byHand: { build: `go build -buildvcs=false -ldflags='-s -w' -o $OUT/main ./cmd`, start: '$OUT/main' },
    manifests: { crds: 'config/crd', webhooks: 'config/webhook' },
    fileHead: 'package part',
  },
  node: {
    write(folder) {
      copy(`${ROOT}fixtures/operator`, folder);
      symlinkSync(`${ROOT}node_modules`, join(folder, 'node_modules'));
      appendFileSync(join(folder, 'main.js'), 'console.log("build-0");\n');
    },
    source: 'main.js',
    byHand: { build: 'true', start: 'node main.js' },
    manifests: { crds: 'crd.yaml' },
    fileHead: 'export {};',
  },
  python: {
    async write(folder) {
      copy(join(FIXTURES, 'python'), folder);
      symlinkSync(await kopfEnvironment(), join(folder, '.venv'));
      edit(join(folder, 'main.py'), /^for /m, 'print("build-0", flush=True)\nfor ');
    },
    source: 'main.py',
    byHand: { build: 'true', start: '.venv/bin/python main.py' },
    manifests: { crds: 'crd.yaml' },
    fileHead: '',
  },
  java: {
    write(folder) {
      copy(join(FIXTURES, 'java'), folder);
      const source = join(folder, 'src/main/java/example/NoteOperator.java');
      edit(source, 'var election', 'System.out.println("build-0");\n    var election');
      edit(source, 'operator.start();', '');
    },
    source: 'src/main/java/example/NoteOperator.java',
    compiler: 'mvn',
    byHand: {
      build: 'mvn -B -q process-classes dependency:build-classpath -Dmdep.outputFile=$OUT/classpath',
      start: 'java -cp target/classes:$(cat $OUT/classpath) example.NoteOperator',
    },
    manifests: {},
    fileHead: 'package part;',
  },
  rust: {
    write(folder) {
      copy(join(FIXTURES, 'kube-rs'), folder);
      edit(join(folder, 'src/main.rs'), 'Controller::new', 'println!("build-0");\n    Controller::new');
    },
    source: 'src/main.rs',
    compiler: 'cargo',
    byHand: { build: 'cargo build --bin controller', start: '$CARGO_TARGET_DIR/debug/controller' },
    manifests: { crds: 'yaml' },
    fileHead: '',
  },
} satisfies Record<string, Language>;

export async function writeProject(language: Language, files: number): Promise<string> {
  const project = tempFolder();
  await language.write(project);
  const ending = language.source.split('.').at(-1);
  const text = `${language.fileHead}\n${`${ending === 'py' ? '#' : '//'} ${FILLER}`.repeat(60)}`;
  addFiles(project, files, (index) => [`file${index}.${ending}`, text]);
  return project;
}

/** A PATH on which the compiler leaves the times of its start and its end in `$OUT`. */
function pathWithTimed(compiler: string | undefined): string | undefined {
  if (!compiler) return process.env.PATH;
  const real = `'${findProgram(compiler)}' "$@"`;
  const script = `#!/bin/sh\ncase $1 in list|env) exec ${real};; esac
    echo > $OUT/start; ${real} && echo > $OUT/end`;
  return `${tempFolder({ [compiler]: script })}${delimiter}${process.env.PATH}`;
}

function air({ byHand, source }: Language): string[] {
  const config = join(tempFolder(), 'air.toml');
  const build = {
    cmd: byHand.build,
    full_bin: byHand.start,
    include_ext: [source.split('.').at(-1)],
    exclude_dir: ['tmp', 'target', 'node_modules'],
    delay: 50,
  };
  const lines = Object.entries(build).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
  writeFileSync(config, ['[build]', ...lines].join('\n'));
  return ['air', '-c', config];
}

/** Starts and saves, on a sandbox that stays up. The contenders take turns, as the machine's speed drifts. */
export async function timeEditLoop(language: Language, timings: Timings, files: number): Promise<void> {
  const { source, ready, compiler, manifests } = language;
  const project = await writeProject(language, files);
  const tools = { OUT: tempFolder(), CARGO_TARGET_DIR: join(CACHE, 'cargo'), PATH: pathWithTimed(compiler) };
  const envFile = join(tempFolder(), 'env');
  const flags = Object.entries(manifests).map(([flag, path]) => `--${flag}=${join(project, path)}`);
  // In the project's folder, `run --sandbox` would join it.
  const sandbox = launch(
    [CLI, 'sandbox', ...flags, '--write-env', envFile],
    tempFolder(),
    {},
    2 * FIRST_BUILD_MS,
  );
  await sandbox.until('Ctrl-C stops');
  const standing = { ...tools, ...parseEnv(readFileSync(envFile, 'utf8')) };
  const ours = { started: 'started the operator', env: standing };
  const contenders = [
    { ...ours, name: 'kdevproxy', argv: [CLI, 'run', '--no-detect', '.'] },
    { ...ours, name: 'kdevproxy --sandbox', argv: [CLI, 'run', '--sandbox', '.'], env: tools },
    ...(findProgram('air') ? [{ ...ours, name: 'air', argv: air(language), started: 'running...' }] : []),
  ];

  const writtenAt = (name: string) => statSync(join(tools.OUT, name)).mtimeMs;
  let word = 'build-0';
  /** Each word is new, so that no compiler's cache has seen it. */
  const save = () => edit(join(project, source), WORD, (word = `build-${Date.now()}`));
  async function untilAtWork({ until }: ReturnType<typeof launch>): Promise<number> {
    const printedAt = await until(word);
    return ready ? until(ready) : printedAt;
  }
  async function start({ argv, env }: (typeof contenders)[number], limitMs?: number) {
    const running = launch(argv, project, env, limitMs);
    await untilAtWork(running);
    return running;
  }

  for (const contender of contenders) await (await start(contender, FIRST_BUILD_MS)).pressCtrlC();
  for (let round = 0; round < timings.rounds; round++) {
    for (const contender of contenders) {
      const { name, started } = contender;
      save();
      await sleep(100);
      await (await timings.of(`${name}, start after an edit`, () => start(contender))).pressCtrlC();
      const running = await timings.of(`${name}, start with nothing changed`, () => start(contender));
      if (contender.env !== standing) {
        await running.pressCtrlC();
        continue;
      }
      // Until a large project has been read.
      await sleep(files > 0 ? 3000 : 500);
      const savedAt = performance.now();
      save();
      const startedAt = await running.until(started);
      const workingAt = await untilAtWork(running);
      const compileMs = compiler ? writtenAt('end') - writtenAt('start') : 0;
      timings.add(`${name}, a save`, workingAt - savedAt);
      if (compiler) timings.add(`${name}, of that the compiler`, compileMs);
      timings.add(`${name}, of that the operator's start`, workingAt - startedAt);
      timings.add(`${name}, of that its own share`, startedAt - savedAt - compileMs);
      await timings.of(`${name}, Ctrl-C`, running.pressCtrlC);
    }
  }
  await sandbox.pressCtrlC();
}
