import type { ChildProcess } from 'node:child_process';
import { existsSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { startOperator } from '../../src/session/operator.js';
import { finishRun, newGroup, runArgs, startRun, widgetCrd } from '../runner/support.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { keptLog } from '../support/log.js';
import { CRDS } from '../support/operator.js';
import { CLI, isRunning, start, startOnTerminal } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { direct, sharedSandbox } from '../support/sandbox.js';

const IDLE = 'for _ in $(seq 2400); do sleep 0.05; done';
const operator = (version: string, onTerm = 'exit') =>
  `#!/bin/sh\ntrap 'echo down ${version}; ${onTerm}' TERM\necho "up ${version} pid=$$ $KDEVPROXY_URL $MODE $*"\n${IDLE}\n`;

/** By rename, as many editors do. */
function save(folder: string, name: string, content: string) {
  writeFileSync(join(folder, 'draft.tmp'), content, { mode: 0o755 });
  renameSync(join(folder, 'draft.tmp'), join(folder, name));
}

/** However long the saves take, the command meets them all at once. */
function inOneBurst({ child }: { child: ChildProcess }, saves: () => void) {
  child.kill('SIGSTOP');
  try {
    saves();
  } finally {
    child.kill('SIGCONT');
  }
}

const story = (stdout: string) => stdout.match(/^(up|down) \S+/gm);

describe('run OPERATOR', () => {
  it('restarts once for a burst, after the old one has gone, behind the same proxy', async () => {
    const [cwd, TMPDIR] = [
      tempFolder({ 'my op': operator('v1', 'sleep 0.3; echo down slowly; exit') }),
      tempFolder(),
    ];
    const running = await startRun(['./my op', '--', '1.10', '--x'], { cwd, env: { TMPDIR } });
    const [, url] = await running.waitFor(/up v1 pid=\d+ (\S+) +1\.10 --x/);
    inOneBurst(running, () => ['v2', 'v3', 'v4'].forEach((version) => save(cwd, 'my op', operator(version))));
    expect((await running.waitFor(/up v4 pid=\d+ (\S+)/))[1]).to.equal(url);
    const { status, stdout, stderr } = await running.stop('SIGINT');
    expect([status, story(stdout)]).to.eql([0, ['up v1', 'down v1', 'down slowly', 'up v4', 'down v4']]);
    expect(stderr).to.include('detected an executable; watching my op');
    expect(readdirSync(TMPDIR)).to.eql([]);
  });

  it('keeps the operator through a failed build, and loses no save during a build', async () => {
    const build =
      'cp source built.tmp; echo "read $(cat built.tmp)"; for _ in $(seq 3000); do [ -e hold.tmp ] || break; sleep 0.02; done; cp same same.tmp; mv same.tmp same; ! grep bad built.tmp';
    const cwd = tempFolder({ source: 'v1', same: 'generated' });
    const running = await startRun(
      ['--watch', '.', '--build', build, '--', 'sh', '-c', `echo up $(cat built.tmp) $$; ${IDLE}`],
      { cwd },
    );
    const [, pid] = await running.waitFor(/up v1 (\d+)/);
    save(cwd, 'source', 'bad');
    await running.waitFor(/previous operator keeps running/);
    expect(isRunning(pid!)).to.equal(true);
    save(cwd, 'hold.tmp', '');
    save(cwd, 'source', 'v2');
    await running.waitFor(/read v2/);
    save(cwd, 'source', 'v3');
    renameSync(join(cwd, 'hold.tmp'), join(cwd, 'free.tmp'));
    await running.waitFor(/up v3/);
    const { stdout, stderr } = await running.stop();
    expect([story(stdout), stderr.match(/^read \w+/gm)]).to.eql([
      ['up v1', 'up v3'],
      ['read v1', 'read bad', 'read v2', 'read v3'],
    ]);
  });

  it('names a file that every build changes', async () => {
    const running = await startRun(['--watch', '.', '--build', 'echo >> stamp', '--', 'true']);
    await running.waitFor(/stamp changes during every build.*--ignore/);
  });

  it('names a file that the operator changes at every start', async () => {
    const args = ['--debounce', '20', '--watch', '.', '--', 'sh', '-c', 'echo >> state'];
    await (await startRun(args)).waitFor(/warning: state changes .* the operator writes it.*--ignore/);
  });

  it('builds once when a slow generator removes and empties files before it writes them again', async () => {
    const build =
      'echo generating; rm removed; echo > scratch.$$; { sleep 0.5; echo same; } > emptied; echo same > removed; rm scratch.$$';
    const cwd = tempFolder({ op: operator('v1'), removed: 'same\n', emptied: 'same\n' });
    const running = await startRun(['--watch', '.', '--build', build, './op'], { cwd });
    await running.waitFor(/up v1/);
    save(cwd, 'op', operator('v2'));
    await running.waitFor(/up v2/);
    expect((await running.stop()).stderr.match(/^generating/gm)).to.have.length(2);
  });

  it('backs off while it crashes, and recovers with a save', async () => {
    const cwd = tempFolder({ 'op.js': 'process.exit(3)' });
    const running = await startRun(['op.js'], { cwd });
    await running.waitFor(/exited with status 3[^]*in 0\.5 s[^]*in 1 s/);
    save(cwd, 'op.js', 'console.log("mended"); setTimeout(() => {}, 120_000)');
    await running.waitFor(/mended/);
  });

  it('reads env files and CRDs again when they change', async () => {
    const group = newGroup();
    afterTest(() => direct('c-m-east').delete(`${CRDS}/widgets.${group}`));
    const cwd = tempFolder({
      op: operator('v1'),
      '.env': 'MODE=first',
      '.gitignore': '.env',
      'crds/empty.yaml': '---\n',
    });
    const running = await startRun(['--env-file', '.env', '--crds', 'crds', './op'], { cwd });
    await running.waitFor(/up v1 .* first/);
    save(cwd, '.env', '=broken');
    await running.waitFor(/line 1 of the env file[^]*keeps running/);
    save(cwd, 'crds/widget.yaml', JSON.stringify(widgetCrd(group)));
    save(cwd, '.env', 'MODE=second');
    await running.waitFor(/up v1 .* second/);
    expect((await direct('c-m-east').get(`/apis/${group}/v1/widgets`)).status).to.equal(200);
  });

  it('keeps what it read from pipes through restarts', async function () {
    const group = newGroup();
    afterTest(() => direct('c-m-east').delete(`${CRDS}/widgets.${group}`));
    const cwd = tempFolder({ op: operator('v1'), 'crd.json': JSON.stringify(widgetCrd(group)) });
    const script = 'exec "$@" --env-file <(echo MODE=piped) --crds <(cat crd.json) ./op';
    const running = start(needProgram(this, 'bash'), ['-c', script, 'bash', CLI, ...(await runArgs([]))], {
      cwd,
    });
    await running.waitFor(/up v1 .* piped/);
    save(cwd, 'op', operator('v2'));
    await running.waitFor(/up v2 .* piped/);
    expect((await running.stop()).stderr)
      .to.include('watching op\n')
      .and.not.include('warning');
    expect((await direct('c-m-east').get(`/apis/${group}/v1/widgets`)).status).to.equal(200);
  });

  it('gives the status of an operator that exits with --no-watch', async () => {
    expect(
      (await finishRun(['--no-watch', './op'], { cwd: tempFolder({ op: '#!/bin/sh\nexit 5' }) })).status,
    ).to.equal(5);
  });

  it('names a broken #! line', async () => {
    const { status, stderr } = await finishRun(['./op'], {
      cwd: tempFolder({ op: '#!/bin/sh\r\nexit\r\n' }),
    });
    expect(status).to.equal(127);
    expect(stderr).to.include('CRLF');
  });

  it('stops at once at a second Ctrl-C', async () => {
    const running = await startRun(['--grace', '600', './op'], {
      cwd: tempFolder({ op: operator('v1', ':') }),
    });
    await running.waitFor(/up v1/);
    running.child.kill('SIGINT');
    await running.waitFor(/down v1/);
    expect(story((await running.stop('SIGINT')).stdout)).to.eql(['up v1', 'down v1']);
  });

  it('takes the whole group along when we are killed', async () => {
    const cwd = tempFolder({ op: '#!/bin/sh\nsleep 600 &\necho up\nwait' });
    const TMPDIR = tempFolder();
    const running = await startRun(['./op'], { cwd, env: { TMPDIR } });
    await running.waitFor(/^up/m);
    // This resolves only when every process that holds our stdout has ended.
    expect((await running.stop('SIGKILL')).signal).to.equal('SIGKILL');
    await eventually(() => readdirSync(TMPDIR).length === 0);
  });

  it('restarts and quits by key on a terminal', async function () {
    const running = startOnTerminal(this, await runArgs(['./op']), {
      cwd: tempFolder({ op: operator('v1') }),
    });
    await Promise.all([running.waitFor(/up v1/), running.waitFor(/q to quit/)]);
    running.type('r');
    await running.waitFor(/up v1/, 2);
    running.type('q');
    const { status, stdout } = await running.done;
    expect([status, story(stdout)]).to.eql([0, ['up v1', 'down v1', 'up v1', 'down v1']]);
  });

  it('builds Go, and runs the generators only when API types changed', async function () {
    needProgram(this, 'go');
    needProgram(this, 'make');
    const main = (text: string) =>
      `package main\nimport ("fmt"; "os"; "time"; api "example.com/op/api/v1")\nfunc main() { fmt.Fprintln(os.Stderr, "up", api.Name, ${text}); time.Sleep(time.Hour) }`;
    const types = (name: string) => `package v1\nconst Name = "${name}"`;
    const cwd = tempFolder({
      'my op/go.mod': 'module example.com/op\n\ngo 1.19\n',
      'my op/cmd/main.go': main('1'),
      'my op/api/v1/widget_types.go': types('a'),
      'my op/api/v1/zz_generated.go': 'package v1\n',
      'my op/Makefile':
        'generate:\n\t@echo generating; echo "package v1" > api/v1/zz_generated.go\nmanifests: ## CRDs\n\t@echo manifesting\n',
    });
    const running = await startRun(['my op'], { cwd });
    await running.waitFor(/up a 1/);
    save(cwd, 'my op/cmd/main.go', main('2'));
    await running.waitFor(/up a 2/);
    save(cwd, 'my op/cmd/main.go', main('missing'));
    await running.waitFor(/undefined: missing[^]*keeps running/);
    inOneBurst(running, () => {
      save(cwd, 'my op/cmd/main.go', main('3'));
      save(cwd, 'my op/api/v1/widget_types.go', types('b'));
    });
    await running.waitFor(/up b 3/);
    const steps = (await running.stop()).stderr.match(/^(generating|manifesting|up .*)$/gm);
    expect(steps).to.eql([
      'generating',
      'manifesting',
      'up a 1',
      'up a 2',
      'generating',
      'manifesting',
      'up b 3',
    ]);
  });
});

describe('startOperator', () => {
  const pidsIn = (lines: string[]) => lines.join().match(/(?<=pid )\d+/g)!;

  it('restarts on request, rejects a restart whose build fails, and closes on abort', async () => {
    const folder = tempFolder({ ok: '' });
    const [{ logger, lines }, controller] = [keptLog(), new AbortController()];
    const options = {
      kubeconfig: (await sharedSandbox()).kubeconfigPath,
      build: `test -e ${folder}/ok`,
      logger,
      signal: controller.signal,
    };
    const running = closeAfterTest(await startOperator(['sleep'], { ...options, args: ['600'] }));
    await running.restart();
    renameSync(join(folder, 'ok'), join(folder, 'broken'));
    expect(await running.restart().catch((error) => error.code)).to.equal('COMMAND_FAILED');
    expect(pidsIn(lines).map(isRunning)).to.eql([false, true]);
    controller.abort();
    expect(await running.done).to.equal(0);
    expect([pidsIn(lines).map(isRunning), existsSync(running.proxy.kubeconfigPath)]).to.eql([
      [false, false],
      false,
    ]);
  });

  it('brings a deleted CRD back at a restart', async () => {
    const [group, east] = [newGroup(), direct('c-m-east')];
    const path = `${CRDS}/widgets.${group}`;
    afterTest(() => east.delete(path));
    const crds = tempFolder({ 'crd.json': JSON.stringify(widgetCrd(group)) });
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const running = closeAfterTest(await startOperator(['sleep', '600'], { kubeconfig, crds }));
    await east.delete(path);
    await eventually(async () => (await east.get(path)).status === 404);
    await running.restart();
    expect((await east.get(path)).status).to.equal(200);
  });

  it('ends its first build when it is aborted', async () => {
    const controller = new AbortController();
    const logger = {
      ...keptLog().logger,
      info: (text: string) => text.startsWith('building') && controller.abort(),
    };
    const options = {
      kubeconfig: (await sharedSandbox()).kubeconfigPath,
      build: 'sleep 600',
      logger,
      signal: controller.signal,
    };
    expect(await startOperator(['true'], options).catch((error) => error.code)).to.equal('ABORTED');
  });
});
