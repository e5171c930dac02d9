import { once } from 'node:events';
import { readFileSync, symlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { afterTest } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { run } from '../support/processes.js';
import {
  copyOfFixture,
  DEAD_PROXY,
  expectCleanEnd,
  expectReconcileAndRestart,
  needPrograms,
  note,
  PATIENCE_MS,
  runInSandbox,
} from './support.js';
import { edit, kopfEnvironment } from './toolchains.js';

async function project(name: string): Promise<string> {
  const folder = copyOfFixture(name);
  symlinkSync(await kopfEnvironment(), join(folder, '.venv'));
  return folder;
}

/** kopf registers its webhooks itself. Its own maker of certificates fails with current OpenSSL. */
async function kopfProject(): Promise<string> {
  const cwd = await project('kopf');
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=kopf -addext subjectAltName=IP:127.0.0.1';
  await run('openssl', [...request.split(' '), '-keyout', 'tls.key', '-out', 'tls.crt'], { cwd });
  return cwd;
}

/** Attaches as an IDE does, and like one it leaves when the program has ended. */
async function attachWithBreakpoint(port: number, path: string, line: number) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  afterTest(() => socket.destroy());
  let [heard, seq] = ['', 0];
  socket.on('data', (data) => {
    heard += String(data);
    if (/"event": ?"terminated"/.test(heard)) socket.destroy();
  });
  function send(command: string, given: object) {
    const request = JSON.stringify({ seq: ++seq, type: 'request', command, arguments: given });
    socket.write(`Content-Length: ${Buffer.byteLength(request)}\r\n\r\n${request}`);
  }
  async function hear(pattern: RegExp) {
    const signal = AbortSignal.timeout(120_000);
    while (!pattern.test(heard)) await once(socket, 'data', { signal });
  }
  send('initialize', { adapterID: 'test' });
  send('attach', { justMyCode: true });
  await hear(/"event": ?"initialized"/);
  send('setBreakpoints', { source: { path }, breakpoints: [{ line }] });
  send('configurationDone', {});
  await hear(/"command": ?"attach"/);
  return { untilStopped: () => hear(/"reason": ?"breakpoint"/) };
}

describe('kopf', function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this, 'python3', 'openssl');
  });

  it('leads its peers, reconciles, validates and restarts, with a corporate proxy in the environment', async () => {
    const [cwd, env] = [await kopfProject(), { ...DEAD_PROXY, WEBHOOK_PORT: `${await sparePort()}` }];
    const running = runInSandbox(['.', '--', '--peering=default'], { cwd, env });
    await running.started();
    await running.create({
      apiVersion: 'kopf.dev/v1',
      kind: 'ClusterKopfPeering',
      metadata: { name: 'default' },
    });
    await running.until('clusterkopfpeering/default', 'jsonpath={.status.*.lastseen}');
    const configuration = 'validatingwebhookconfiguration/notes.kopf.example.com';
    await running.until(configuration, 'create');
    await running.until(configuration, 'jsonpath={.webhooks[0].name}');
    expect((await running.tryCreate(note('kopf', 'refused'))).stderr).to.include('that name is taken');
    await expectReconcileAndRestart(running, 'kopf', join(cwd, 'handlers.py'));
    expect(running.servedWarm()).to.include('notes');
    expect(running.seen.stderr)
      .to.include('detected a kopf operator')
      .and.not.match(/FutureWarning|conflicting/);
  });

  it('keeps to the namespace of -n, stops at a breakpoint, and restarts from there with the same port', async () => {
    const [cwd, port] = [await kopfProject(), await sparePort()];
    const args = ['-n', 'kube-public', '--debug', '--debug-port', `${port}`, '.', '--', '--verbose'];
    const running = runInSandbox(args, { cwd, env: { WEBHOOK_PORT: `${await sparePort()}` } });
    const watching = /Starting the watch-stream for notes\S+ in 'kube-public'/;
    await running.waitFor(watching);
    const source = join(cwd, 'handlers.py');
    const line =
      readFileSync(source, 'utf8')
        .split('\n')
        .findIndex((text) => text.includes('first-build')) + 1;
    const first = await attachWithBreakpoint(port, source, line);
    const create = (name: string) =>
      running.create({ ...note('kopf', name), metadata: { name, namespace: 'kube-public' } });
    await create('one');
    await first.untilStopped();
    edit(source, 'first-build', 'second-build');
    await running.waitFor(/Handler 'reconcile' succeeded/);
    const second = await attachWithBreakpoint(port, source, line);
    await create('two');
    await second.untilStopped();
    await expectCleanEnd(running, 2);
  });
});

describe('the Python client', function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this, 'python3');
  });

  it('reconciles and restarts, with a corporate proxy in the environment', async () => {
    const cwd = await project('python');
    const running = runInSandbox(['.'], { cwd, env: DEAD_PROXY });
    await running.started();
    await expectReconcileAndRestart(running, 'python', join(cwd, 'main.py'));
  });

  it("finds a pod's configuration with --in-pod", async function () {
    needPrograms(this, 'bwrap');
    const cwd = await project('python');
    edit(join(cwd, 'main.py'), 'load_kube_config', 'load_incluster_config');
    const running = runInSandbox(['--in-pod', '.'], { cwd });
    await running.started();
    await expectReconcileAndRestart(running, 'python', join(cwd, 'main.py'));
  });
});
