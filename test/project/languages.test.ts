import { dirname } from 'node:path';
import { expect } from 'chai';
import { detect } from '../../src/project/detect.js';
import { withoutDebuggers, withPythonProxyNames } from '../../src/runner/environment/environment.js';
import { tempFolder } from '../support/cleanup.js';
import { run } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { planned, refusal } from './support.js';

type Files = Record<string, string>;
const HANDLER = 'import kopf\n@kopf.on.create("notes")\ndef f(**_): pass';
const CLIENT = 'from kubernetes import client\n';
const GUARDED = `${CLIENT}if __name__ == "__main__": pass`;
const STATED = { 'requirements.txt': '' };

describe('a Python project', () => {
  const starts: [string, Files, string][] = [
    ['a file of handlers', { 'operator.py': HANDLER, 'tests/test_it.py': HANDLER }, 'kopf run ./operator.py'],
    ['several', { 'a.py': HANDLER, 'b.py': HANDLER }, 'kopf run --module=a --module=b'],
    ['a package', { ...STATED, 'src/op/__init__.py': '', 'src/op/h.py': HANDLER }, 'kopf run --module=op.h'],
    ['embedded kopf', { 'h.py': HANDLER, 'main.py': 'import kopf, h\nkopf.run()' }, 'python3 ./main.py'],
    ['the only script', { 'watch.py': GUARDED, 'main.py': '' }, 'python3 ./watch.py'],
    [
      'a runnable package',
      { ...STATED, 'op/__init__.py': CLIENT, 'op/__main__.py': '' },
      'python3 -m op.__main__',
    ],
    [
      'an entry point',
      { 'pyproject.toml': '\uFEFF[project.scripts]\r\nop = "op.cli:go" # ours\r\n', 'op/cli.py': CLIENT },
      'python3 -c import sys, op.cli; sys.exit(op.cli.go())',
    ],
    [
      'Node beside a script',
      { 'package.json': '{}', 'index.js': '', 'x.py': CLIENT },
      `${process.execPath} -- ./index.js`,
    ],
  ];
  for (const [title, files, expected] of starts) {
    it(`starts ${title}`, async () => {
      expect((await (await planned(files)).build()).start).to.equal(expected);
    });
  }

  it('starts a named file of handlers with kopf', async () => {
    expect((await (await planned({ 'h.py': HANDLER }, 'h.py')).build()).start).to.equal('kopf run ./h.py');
  });

  it('leaves the scope to the arguments, if they have one', async () => {
    const { command } = await (await planned({ 'h.py': HANDLER })).build();
    const envWith = (args: string[]) => command.adaptEnv!({}, ['nice', '-n0', ...command.args, ...args]);
    expect(envWith([])).to.include.keys('KOPF_RUN_CLUSTERWIDE');
    expect(envWith(['--namespace=a'])).not.to.include.keys('KOPF_RUN_CLUSTERWIDE');
  });

  it('names the candidates, and a mistake in pyproject.toml', async () => {
    expect(await refusal(planned({ 'a.py': GUARDED, 'b.py': GUARDED }))).to.match(
      /^INVALID_OPTION: cannot tell which/,
    );
    expect(await refusal(planned({ 'a.py': CLIENT, 'pyproject.toml': '\n[project' }))).to.match(
      /^INVALID_FILE: .*TOML.* line 2$/,
    );
  });

  it('keeps the corporate proxy for all but the Kubernetes client', async function () {
    const env = withPythonProxyNames({ HTTPS_PROXY: 'http://secure', http_proxy: 'http://plain' });
    expect(Object.keys(env).filter((name) => /^(HTTPS?_PROXY|https?_proxy)$/.test(name))).to.eql([]);
    const script = 'from urllib.request import getproxies as g; print(g()["https"], g()["http"])';
    const unset = {
      HTTPS_PROXY: undefined,
      https_proxy: undefined,
      HTTP_PROXY: undefined,
      http_proxy: undefined,
    };
    const { output } = await run(needProgram(this, 'python3'), ['-c', script], { env: { ...unset, ...env } });
    expect(output).to.equal('http://secure http://plain\n');
  });

  it('is recognised in a command', async () => {
    const PATH = tempFolder({
      python3: '#!/bin/sh',
      sh: '#!/bin/sh',
      tool: '#!/usr/bin/python3',
      kubectl: '#!/bin/sh',
    });
    const isAdapted = async (argv: string[]) => {
      const plan = await detect(argv, { env: { PATH }, hasBuild: false, hasWatch: false });
      return !!(await plan.build(undefined as never)).adaptEnv;
    };
    const commands = [
      ['python3', 'a'],
      ['sh', '-c', 'cd a; kopf run'],
      ['tool'],
      ['kubectl', 'get', 'python'],
    ];
    expect(await Promise.all(commands.map(isAdapted))).to.eql([true, true, true, false]);
  });
});

describe('an Ansible operator', () => {
  const files = { 'watches.yaml': '- role: a', 'bin/ansible-operator': '#!/bin/sh' };
  async function rolePaths(more: Files, env: Files) {
    const { build, short } = await planned({ ...files, ...more }, '', { env });
    return short((await build()).env.ANSIBLE_ROLES_PATH).split(':');
  }

  it("searches the project's roles, and those from Galaxy", async () => {
    expect((await rolePaths({}, { HOME: '/me' })).slice(0, 2)).to.eql(['./roles', '/me/.ansible/roles']);
    expect(await rolePaths({}, { ANSIBLE_ROLES_PATH: '/mine' })).to.eql(['/mine', './roles']);
  });

  it('follows ansible.cfg', async function () {
    const env = { PATH: dirname(needProgram(this, 'ansible-config')), HOME: tempFolder(), LC_ALL: 'C.UTF-8' };
    expect(await rolePaths({ 'ansible.cfg': '[defaults]\nroles_path = galaxy:/b' }, env)).to.eql([
      './roles',
      './galaxy',
      '/b',
    ]);
  });

  it('asks the Makefile for a missing runner, and says so if that fails', async () => {
    const { build } = await planned({
      'watches.yaml': '- role: a',
      Makefile: 'ansible-operator: ## Download',
    });
    expect(await refusal(build(undefined, { failing: /^make ansible-operator$/ }))).to.match(
      /^COMMAND_NOT_FOUND/,
    );
  });
});

describe('a Java project', () => {
  const main = (name: string) => ({
    [`src/main/java/a/${name}.java`]: 'package a;\nstatic void main(String[] a)',
  });

  it('ends without a wait, on a JDK that can', async () => {
    const startOn = async (version: string) => {
      const JAVA_HOME = tempFolder({ 'bin/java': '#!/bin/sh', release: `JAVA_VERSION="${version}"` });
      return (await (await planned({ ...main('One'), 'pom.xml': '' }, '', { env: { JAVA_HOME } })).build())
        .command.args[0];
    };
    expect(await Promise.all(['1.8.0', '21.0.5', '22', '25.0.2'].map(startOn))).to.eql([
      '-cp',
      '-cp',
      '-XX:UserThreadWaitAttemptsAtExit=0',
      '-XX:UserThreadWaitAttemptsAtExit=0',
    ]);
  });

  it('takes the stated main class among several, and else names them', async () => {
    const two = { ...main('One'), ...main('Two') };
    for (const stated of [
      { 'pom.xml': '<mainClass>a.Two</mainClass>' },
      { 'build.gradle.kts': 'mainClass.set("a.Two")' },
    ] as Files[])
      expect((await (await planned({ ...two, ...stated })).build()).start).to.match(/^java -cp .* a\.Two$/);
    expect(await refusal(planned({ ...two, 'pom.xml': '' }))).to.match(
      /several programs: .*One\.java, .*Two\.java/,
    );
  });

  it('builds a module with its siblings, by the wrapper', async () => {
    const files = {
      'pom.xml': '<module>op</module>',
      mvnw: '#!/bin/sh',
      'op/pom.xml': '',
      'op/src/main/A.java': 'void main()',
    };
    const { build, isWatched } = await planned(files, 'op');
    expect((await build()).lines[0]).to.match(/^\.\/mvnw .* -pl op -am /);
    const saves = [
      'lib/src/main/B.java',
      'op/src/main/build/C.java',
      'op/target/classes/A.class',
      'op/src/test/T.java',
    ];
    expect(saves.filter(isWatched)).to.eql(saves.slice(0, 2));
  });
});

describe('a Java project with modules', () => {
  const module = (name: string, code: string) => ({
    [`${name}/build.gradle`]: '',
    [`${name}/src/main/A.java`]: code,
  });
  const files = { 'settings.gradle': '', ...module('api', ''), ...module('op', 'void main()') };

  it('runs the only one that is a program', async () => {
    const { build, short } = await planned(files);
    expect(short((await build()).command.cwd)).to.equal('./op');
  });

  it('names them if there are several', async () => {
    expect(await refusal(planned({ ...files, ...module('other', 'void main()') }))).to.match(
      /several programs: op, other$/,
    );
  });
});

describe('a Rust project', () => {
  it('watches the crates that it depends on', async () => {
    const files = {
      'Cargo.toml': '[workspace.dependencies]\napi = { path = "api" }',
      'op/Cargo.toml': '[dependencies]\napi.workspace = true\nserde = "1"',
      'op/src/main.rs': '',
      'api/Cargo.toml': '[dependencies.base]\npath = "../base"',
      'base/Cargo.toml': '',
    };
    const saves = ['op/src/a.rs', 'api/src/a.rs', 'base/src/a.rs', 'other/src/a.rs', 'op/tests/a.rs'];
    expect(saves.filter((await planned(files, 'op')).isWatched)).to.eql(saves.slice(0, 3));
  });

  it("takes the package's name, not the first name in the file", async () => {
    const { build } = await planned({
      'Cargo.toml': '[[bin]]\nname = "tool"\n[package]\nname = "op"',
      'src/main.rs': '',
      'src/bin/tool.rs': '',
    });
    const output = ['/tool', '/op'].map((executable) => JSON.stringify({ executable })).join('\n');
    expect((await build(undefined, { output })).start).to.equal('/op');
  });

  it('has no debugger', async () => {
    expect(await refusal(planned({ 'Cargo.toml': '', 'src/main.rs': '' }, '', { debug: true }))).to.match(
      /^INVALID_OPTION: --debug/,
    );
  });
});

describe('a Node project', () => {
  it('does not restart for a test', async () => {
    const saves = ['src/a.js', 'src/a.test.js', 'src/a.spec.ts', 'test/help.js', 'src/__tests__/a.js'];
    for (const entry of ['', 'index.js'])
      expect(saves.filter((await planned({ 'package.json': '{}', 'index.js': '' }, entry)).isWatched)).to.eql(
        ['src/a.js'],
      );
  });

  it("keeps the operator's debugger, and nothing else, from the build", () => {
    const env = {
      NODE_OPTIONS: '--inspect-brk=0 --max-old-space-size=99',
      JAVA_TOOL_OPTIONS: '-agentlib:jdwp=a,b -Xmx1g',
    };
    expect(withoutDebuggers(env)).to.eql({
      NODE_OPTIONS: '--max-old-space-size=99',
      JAVA_TOOL_OPTIONS: '-Xmx1g',
    });
  });
});
