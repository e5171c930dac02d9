import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { freePort } from '../../src/sandbox/loopback.js';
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

/** The first words of a debugpy client, and the first that come back. */
async function greetDebugpy(port: number): Promise<string> {
  const request = JSON.stringify({
    seq: 1,
    type: 'request',
    command: 'initialize',
    arguments: { adapterID: 'test' },
  });
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.write(`Content-Length: ${request.length}\r\n\r\n${request}`);
  return String((await once(socket, 'data'))[0]);
}

describe('kopf', function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this, 'python3', 'openssl');
  });

  it('leads its peers, reconciles, validates and restarts, with a corporate proxy in the environment', async () => {
    const [cwd, env] = [await kopfProject(), { ...DEAD_PROXY, WEBHOOK_PORT: `${await freePort()}` }];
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
    expect(running.seen.stderr)
      .to.include('detected a kopf operator')
      .and.not.match(/FutureWarning|conflicting/);
  });

  it('keeps to the namespace of -n, and has debugpy on one port through a restart', async () => {
    const [cwd, port] = [await kopfProject(), await freePort()];
    const args = ['-n', 'kube-public', '--debug', '--debug-port', `${port}`, '.', '--', '--verbose'];
    const running = runInSandbox(args, { cwd, env: { WEBHOOK_PORT: `${await freePort()}` } });
    const watching = /Starting the watch-stream for notes\S+ in 'kube-public'/;
    await running.waitFor(watching);
    expect(await greetDebugpy(port)).to.include('Content-Length');
    edit(join(cwd, 'handlers.py'), 'first-build', 'second-build');
    await running.waitFor(watching, 2);
    expect(await greetDebugpy(port)).to.include('Content-Length');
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
});
