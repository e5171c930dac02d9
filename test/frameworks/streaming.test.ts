import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { holdsAsPortForwardClient, type Ports, startApplication } from '../kube/port-forward-cases.js';
import { afterRun, tempFolder } from '../support/cleanup.js';
import { connectTo } from '../support/far-end.js';
import { needPrograms, PATIENCE_MS } from './support.js';
import { FIXTURES, QUICK_GO } from './toolchains.js';

describe("the port-forward client, against Kubernetes' own streaming server", () => {
  let ports: Ports;
  let server: string;

  before(async function () {
    this.timeout(PATIENCE_MS);
    needPrograms(this, 'go');
    const program = join(tempFolder(), 'kubelet');
    const where = { cwd: join(FIXTURES, 'kubelet'), env: { ...process.env, ...QUICK_GO } };
    await promisify(execFile)('go', ['build', '-o', program, '.'], where);
    const kubelet = spawn(program, { stdio: ['ignore', 'pipe', 'ignore'] });
    afterRun(() => kubelet.kill());
    const [line] = await once(kubelet.stdout, 'data');
    server = `http://${String(line).trim().split(' ').at(-1)}`;
    ports = await startApplication();
  });

  holdsAsPortForwardClient(
    () => ports,
    async () => {
      const { connection } = await connectTo({
        clusters: [{ name: 'node', cluster: { server } }],
        contexts: [{ name: 'node', context: { cluster: 'node' } }],
        'current-context': 'node',
      });
      return connection.handler;
    },
  );
});
