import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { finishRun, runArgs, startRun } from '../runner/support.js';
import { afterTest, tempFolder } from '../support/cleanup.js';
import { CLI, runCli, startOnTerminal } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { direct, newNamespace } from '../support/sandbox.js';

/** Signals are forwarded in order, so the total at SIGTERM includes any repeated interrupt. */
const COUNTER = `let count = 0;
process.on('SIGINT', () => console.log('interrupt ' + ++count));
process.on('SIGTERM', () => { console.log('total ' + count); process.exit(7); });
console.log(['ready', process.ppid, process.stdin.isTTY].join(' '));
setTimeout(() => {}, 120_000);`;

describe('run -- COMMAND', () => {
  it('puts what kubectl creates downstream, and not on the management cluster', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const namespace = await newNamespace('c-m-east', 'local');
    const env = { KUBERNETES_MASTER: 'https://127.0.0.1:1', KUBECACHEDIR: tempFolder() };
    const { status, stdout } = await finishRun(
      ['-n', namespace, '--', kubectl, 'create', 'configmap', 'made'],
      { env },
    );
    expect([status, stdout]).to.eql([0, 'configmap/made created\n']);
    const path = `/api/v1/namespaces/${namespace}/configmaps/made`;
    expect([(await direct('c-m-east').get(path)).status, (await direct('local').get(path)).status]).to.eql([
      200, 404,
    ]);
  });

  it('passes arguments, stdin and the status on untouched, and leaves no file', async () => {
    const TMPDIR = tempFolder();
    const args = ['1.10', '', 'a b', '--help', '--', '-n', '0x10', '--env-file', 'absent'];
    const script = 'cat; printf "[%s]" "$@"; exit 42';
    const { status, stdout } = await finishRun(['--', 'sh', '-c', script, 'sh', ...args], {
      input: 'in',
      env: { TMPDIR },
    });
    expect([status, stdout]).to.eql([42, `in${args.map((arg) => `[${arg}]`).join('')}`]);
    expect(readdirSync(TMPDIR)).to.eql([]);
  });

  it('builds first, merges the environment, and warns of ways round the proxy', async () => {
    const cwd = tempFolder({
      'kdevproxy.yaml': 'env:\n  A: config\n  B: config\n',
      'my env': 'B=file\nC=file',
    });
    const build = `echo building; printf '#!/bin/sh\\necho $A $B $C $WATCH_NAMESPACE' > tool; chmod +x tool`;
    const flags = [
      '-n',
      'dev',
      '--env-file',
      'my env',
      '-e',
      'C=flag',
      '-e',
      'KUBECONFIG=/real',
      '--build',
      build,
    ];
    const { stdout, stderr } = await finishRun([...flags, '--', './tool', '--kubeconfig=/other'], { cwd });
    expect(stdout).to.equal('config file flag dev\n');
    expect(stderr).to.include('ignoring your KUBECONFIG').and.include('another kubeconfig, /other');
  });

  it('runs once even if the configuration file has paths to watch', async () => {
    const cwd = tempFolder({ 'kdevproxy.yaml': 'watch: [.]' });
    expect((await finishRun(['--', 'sh', '-c', 'kill -TERM $$'], { cwd })).status).to.equal(143);
  });

  it('stops at a failed build', async () => {
    const { status, stdout, stderr } = await finishRun(['--build', 'exit 9', '--', 'echo', 'ran']);
    expect([status, stdout]).to.eql([1, '']);
    expect(stderr).to.include('the build failed');
  });

  const mistakes: [string[], number, RegExp][] = [
    [['--', 'no-such-program'], 127, /command not found: no-such-program/],
    [['--', './plain'], 126, /not an executable/],
    [['-e', '=x', '--', 'true'], 2, /entry 1 of --env has no name/],
    [['--crds', 'absent', '--', 'true'], 2, /absent/],
    [['--watch', 'absent', '--', 'true'], 2, /cannot watch/],
    [['.'], 2, /looked for/],
    [[], 2, /operator/],
  ];
  for (const [args, expected, message] of mistakes) {
    it(`exits ${expected} for "${args.join(' ')}" before it looks for a cluster`, async () => {
      const { status, stderr } = await runCli(['run', ...args], { cwd: tempFolder({ plain: '' }) });
      expect(status).to.equal(expected);
      expect(stderr).to.match(message);
    });
  }

  it('forwards a signal that only we got', async () => {
    const running = await startRun(['--', 'node', '-e', COUNTER]);
    await running.waitFor(/ready \d/);
    running.child.kill('SIGINT');
    await running.waitFor(/interrupt 1/);
    expect(await running.stop('SIGTERM'))
      .to.include({ status: 7 })
      .and.property('stdout')
      .include('total 1');
  });

  it('does not repeat a signal that the whole group got', async () => {
    const args = await runArgs(['--', 'node', '-e', COUNTER]);
    const child = spawn(CLI, args, {
      cwd: tempFolder(),
      detached: true,
      stdio: ['ignore', 'pipe', 'ignore'],
    });
    afterTest(() => child.kill());
    await once(child.stdout, 'data');
    process.kill(-child.pid!, 'SIGINT');
    await once(child.stdout, 'data');
    child.kill('SIGTERM');
    expect(await text(child.stdout)).to.equal('total 1\n');
  });

  it('takes the command along when we are killed', async () => {
    const running = await startRun(['--', 'sh', '-c', 'echo up; exec sleep 600']);
    await running.waitFor(/^up/m);
    // This resolves only when every process that holds our stdout has ended.
    expect((await running.stop('SIGKILL')).signal).to.equal('SIGKILL');
  });

  it('keeps our log off the screen while the command draws on it, and loses no line', async function () {
    const create = (name: string) => `"${needProgram(this, 'kubectl')}" create configmap ${name} >/dev/null`;
    const script = `${create('early')}; read _; stty -opost; ${create('late')}; ${create('last')}; echo drawn`;
    const running = startOnTerminal(
      this,
      await runArgs(['-n', await newNamespace(), '--', 'sh', '-c', script]),
    );
    await running.waitFor(/create configmaps \S*early/);
    running.type('\n');
    expect((await running.done).stdout).to.match(
      /drawn[^]*create configmaps \S*late[^]*create configmaps \S*last/,
    );
  });

  it('leaves the terminal to the command, where Ctrl-C arrives once', async function () {
    const running = startOnTerminal(this, await runArgs(['--', 'node', '-e', COUNTER]));
    const [, ourPid] = await running.waitFor(/ready (\d+) true/);
    running.type('\x03');
    await running.waitFor(/interrupt 1/);
    process.kill(Number(ourPid), 'SIGTERM');
    expect(await running.done)
      .to.include({ status: 7 })
      .and.property('stdout')
      .include('total 1');
  });
});
