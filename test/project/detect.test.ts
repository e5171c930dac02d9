import { EventEmitter } from 'node:events';
import { chmodSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { silentLogger } from '../../src/base/logger.js';
import { startWatchdog } from '../../src/base/processes/watchdog.js';
import { detect } from '../../src/project/detect.js';
import { commandPlan } from '../../src/project/file.js';
import { Builder } from '../../src/runner/builder.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { ROOT, run } from '../support/processes.js';
import { needProgram } from '../support/programs.js';

const detectIn = (path: string, env = process.env) => detect(path, { env, hasBuild: false, hasWatch: false });

/** Detects, builds and runs it with one argument. */
async function outcome(path: string, extraEnv = {}) {
  const plan = await detectIn(path);
  const env = { ...process.env, ...extraEnv };
  const watchdog = closeAfterTest(startWatchdog());
  const builder = new Builder({
    plan,
    build: undefined,
    folder: tempFolder(),
    graceMs: 1000,
    watchdog,
    logger: silentLogger,
    events: new EventEmitter(),
  });
  const { program, args, cwd, adaptEnv } = await builder.build(env, undefined);
  const { output } = await run(program, [...args, 'a b'], { cwd, env: adaptEnv?.(env) ?? env });
  return `${plan.kind}: ${output.trim()}`;
}

const inProject = (files: Record<string, string>, entry = '') =>
  join(
    tempFolder(
      Object.fromEntries(Object.entries(files).map(([name, content]) => [`my op/${name}`, content])),
    ),
    'my op',
    entry,
  );

const NOBODY = 65_534;
const PRINT = 'console.log(process.argv.slice(2).join("|"))';
const GO_MAIN = 'package main\nfunc main() {}';

describe('operator detection', () => {
  const cases: [string, Record<string, string>, string, string][] = [
    ['an executable', { op: '#!/bin/sh\necho "$1"' }, 'op', 'an executable: a b'],
    ['JavaScript', { 'op.mjs': PRINT }, 'op.mjs', 'a JavaScript file: a b'],
    [
      'TypeScript with no tooling',
      { 'op.ts': 'import { E } from "./e.js"; console.log(E[E.A])', 'e.ts': 'export enum E { A }' },
      'op.ts',
      'a TypeScript file: A',
    ],
    [
      'Python in a virtual environment',
      { 'op.py': '', '.venv/bin/python': '#!/bin/sh\necho venv "$2"' },
      'op.py',
      'a Python file: venv a b',
    ],
    [
      'a start script',
      {
        'package.json': '{"scripts":{"start":"tool x"}}',
        'node_modules/.bin/tool': '#!/bin/sh\necho "$1|$2"',
      },
      '',
      'a Node project: x|a b',
    ],
    [
      'a main file',
      { 'package.json': '\uFEFF{\n\t"main": "lib/op"\n}', 'lib/op.js': PRINT },
      '',
      'a Node project: a b',
    ],
    ['index.js', { 'package.json': '{}', 'index.js': PRINT }, '', 'a Node project: a b'],
    [
      'a build script',
      { 'package.json': '{"main":"dist/op.js","scripts":{"build":"cp -R src dist"}}', 'src/op.js': PRINT },
      '',
      'a Node project: a b',
    ],
    [
      'an Ansible operator',
      {
        'watches.yaml': '- role: web',
        'bin/ansible-operator': '#!/bin/sh\necho "$1"',
      },
      '',
      'an Ansible operator: run',
    ],
    [
      'a Helm operator',
      {
        'watches.yaml': '- chart: web',
        'package.json': '{}',
        'bin/helm-operator': '#!/bin/sh\necho "$1|$2"',
      },
      '',
      'a Helm operator: run|a b',
    ],
  ];
  for (const [title, files, entry, expected] of cases) {
    it(`runs ${title}`, async () => {
      expect(await outcome(inProject(files, entry))).to.equal(expected);
    });
  }

  it("runs TypeScript with the project's own tsx", async () => {
    const file = inProject(
      { 'op.ts': 'const flags: string[] = process.execArgv; console.log(flags[0])' },
      'op.ts',
    );
    mkdirSync(join(file, '../node_modules'));
    symlinkSync(`${ROOT}node_modules/tsx`, join(file, '../node_modules/tsx'));
    expect(await outcome(file)).to.equal('a TypeScript file: --import');
  });

  it('runs Python', async function () {
    needProgram(this, 'python3');
    expect(await outcome(inProject({ 'op.py': 'import sys; print(sys.argv[1])' }, 'op.py'))).to.equal(
      'a Python file: a b',
    );
  });

  it("builds Rust, runs the default program and moves HTTPS_PROXY out of kube-rs's sight", async function () {
    needProgram(this, 'cargo');
    const project = inProject({
      'Cargo.toml': '[package]\nname = "op"\nversion = "0.1.0"\nedition = "2021"\ndefault-run = "controller"',
      'src/bin/crdgen.rs': 'fn main() {}',
      'src/bin/controller.rs': 'fn main() { println!("{}", std::env::var("ALL_PROXY").unwrap()); }',
    });
    const env = { HTTPS_PROXY: 'http://127.0.0.1:1', CARGO_TERM_QUIET: 'true', CARGO_NET_OFFLINE: 'true' };
    expect(await outcome(project, env)).to.equal('a Rust project: http://127.0.0.1:1');
  });

  it('takes a program that may be run but not read', () => {
    const folder = tempFolder({ op: '' });
    const program = join(folder, 'op');
    chmodSync(folder, 0o755);
    chmodSync(program, 0o111);
    // Root reads every file.
    const user = process.geteuid!();
    if (user === 0) process.seteuid!(NOBODY);
    try {
      expect(commandPlan([program], { env: {}, hasBuild: false, hasWatch: false }).kind).to.equal(
        'a command',
      );
    } finally {
      process.seteuid!(user);
    }
  });

  const refusals: [Record<string, string>, string, string, RegExp][] = [
    [
      { 'notes.txt': '' },
      '',
      'INVALID_OPTION',
      /looked for go\.mod.*Cargo\.toml, watches\.yaml, pom\.xml.*Python.*package\.json/,
    ],
    [{ 'notes.txt': '' }, 'notes.txt', 'INVALID_OPTION', /looked for an executable/],
    [{ 'notes.txt': '' }, 'absent', 'COMMAND_NOT_FOUND', /does not exist/],
    [{ 'package.json': '{}' }, '', 'INVALID_OPTION', /nothing to start/],
    [{ 'package.json': '{"main": ' }, '', 'INVALID_FILE', /package\.json is not valid/],
    [
      { 'go.mod': '', 'cmd/a/a.go': GO_MAIN, 'cmd/b/b.go': GO_MAIN },
      '',
      'INVALID_OPTION',
      /several programs: cmd\/a, cmd\/b/,
    ],
    [{ 'go.mod': '', 'cmd/a/a.go': GO_MAIN }, 'cmd/a', 'COMMAND_NOT_FOUND', /not found: go$/],
    [{ 'go.mod': '', 'cmd/main.go': GO_MAIN }, 'cmd/main.go', 'COMMAND_NOT_FOUND', /command not found: go$/],
    [{ 'Cargo.toml': '', 'src/main.rs': '' }, '', 'COMMAND_NOT_FOUND', /not found: cargo$/],
    [{ 'watches.yaml': '' }, '', 'COMMAND_NOT_FOUND', /not found: ansible-operator$/],
    [{ 'pom.xml': '', 'src/main/A.java': 'void main()' }, '', 'COMMAND_NOT_FOUND', /not found: mvn$/],
    [
      { 'build.gradle.kts': '', 'src/main/A.java': 'void main()' },
      '',
      'COMMAND_NOT_FOUND',
      /not found: gradle$/,
    ],
    [{ 'op.py': '' }, 'op.py', 'COMMAND_NOT_FOUND', /not found: python3$/],
  ];
  for (const [files, entry, code, message] of refusals) {
    it(`explains ${message.source}`, async () => {
      const error = await detectIn(inProject(files, entry), { PATH: tempFolder() }).catch((reason) => reason);
      expect(error.code).to.equal(code);
      expect(error.message).to.match(message);
    });
  }
});
