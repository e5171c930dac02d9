// The time that `reset()` and `snapshot()` take after a test has filled two clusters. `npm run bench:reset`.
import { startProxy, startSandbox } from '../src/index.js';

const CLUSTERS = ['c-m-east', 'c-m-west'];
const ROUNDS = 7;
const CONFIG_MAPS = 100;

const WEB = { apiVersion: 'apps/v1', kind: 'Deployment' };
const labels = { app: 'web' };
const LEFT_BY_A_TEST = [
  { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } },
  {
    ...WEB,
    metadata: { namespace: 'shop', name: 'web' },
    spec: {
      replicas: 3,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } },
    },
  },
  ...Array.from({ length: CONFIG_MAPS }, (_, index) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: 'shop', name: `held-${index}`, finalizers: ['example.com/held'] },
  })),
];

async function timed(work: () => Promise<void>): Promise<number> {
  const start = performance.now();
  await work();
  return Math.round(performance.now() - start);
}

for (const controllers of [false, true]) {
  const sandbox = await startSandbox({ clusters: CLUSTERS, controllers });
  const proxy = await startProxy({ kubeconfig: sandbox.kubeconfigPath, contexts: CLUSTERS });
  const times: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    for (const { direct } of proxy.clusters) {
      await direct.apply(LEFT_BY_A_TEST);
      const isReady = (web?: { status: { readyReplicas?: number } }) => web?.status.readyReplicas === 3;
      if (controllers) await direct.waitFor({ ...WEB, namespace: 'shop', name: 'web' }, isReady);
    }
    times.push(await timed(() => sandbox.reset()));
  }
  await sandbox.snapshot();
  const snapshotMs = await timed(() => sandbox.snapshot());
  const idleMs = await timed(() => sandbox.reset());
  await proxy.close();
  await sandbox.close();
  times.sort((one, other) => one - other);
  const title = `reset() of two clusters ${controllers ? 'with' : 'without'} controllers`;
  console.log(`${title}: median ${times[(ROUNDS - 1) / 2]} ms (${times[0]} to ${times.at(-1)})`);
  console.log(`  with nothing to undo: ${idleMs} ms; snapshot(): ${snapshotMs} ms`);
}
