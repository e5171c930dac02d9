import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { listenOnLoopback } from '../../src/base/loopback.js';
import { type OpenSandbox, openSandbox } from '../../src/sandbox/open.js';
import { CORE, isReady, podOf } from '../sandbox/node/support.js';
import { clientOf } from '../sandbox/support.js';
import { run } from '../support/processes.js';
import { copyOfFixture, needPrograms, PATIENCE_MS } from './support.js';
import { CACHE } from './toolchains.js';

describe("exec and port-forward to a sandbox's Pod", function () {
  this.timeout(PATIENCE_MS);
  const echo = createServer((socket) => socket.on('error', () => {}).pipe(socket));
  let sandbox: OpenSandbox;

  before(async function () {
    needPrograms(this, 'kube-controller-manager');
    const exec = [{ command: '^head ', run: 'head -n1; printf "$2" >&2; exit 4' }];
    sandbox = await openSandbox({ pods: [{ exec, ports: { 7: await listenOnLoopback(echo) } }] });
    await clientOf(sandbox).make(`${CORE}/pods`, podOf('talker'));
    await clientOf(sandbox).until(`${CORE}/pods/talker`, isReady);
  });
  after(() => (echo.close(), sandbox?.close()));

  async function expectAnswers(program: string, args: string[], cwd: string): Promise<void> {
    const env = { KUBECONFIG: sandbox.kubeconfigPath, CARGO_TARGET_DIR: join(CACHE, 'cargo') };
    const { stdout, stderr } = await run(program, args, { cwd, env });
    expect(stdout, stderr).to.equal('typed\na b 4\necho\n');
  }

  it('work for fabric8', async function () {
    needPrograms(this, 'java', 'mvn');
    const cwd = copyOfFixture('streams/fabric8');
    const resolved = await run(
      'mvn',
      ['-q', '-B', 'dependency:build-classpath', '-Dmdep.outputFile=classpath'],
      { cwd },
    );
    expect(resolved.status, resolved.output).to.equal(0);
    await expectAnswers('java', ['-cp', readFileSync(join(cwd, 'classpath'), 'utf8'), 'Streams.java'], cwd);
  });

  it('work for kube-rs', async function () {
    needPrograms(this, 'cargo');
    await expectAnswers('cargo', ['run', '--quiet', '--locked'], copyOfFixture('streams/kube-rs'));
  });
});
