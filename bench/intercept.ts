// What a webhook call costs when it comes to a laptop over a slow link. `npm run bench:intercept`.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../src/index.js';
import { openRemote, startWebhook } from '../test/features/intercept/support.js';
import { afterRun, endRun, tempFolder } from '../test/support/cleanup.js';
import { startSlowLink } from './slow-link.js';

const CALLS = 31;
const ROUND_TRIP_MS = 60;

async function timed<T>(title: string, work: Promise<T>): Promise<T> {
  const start = performance.now();
  const result = await work;
  console.log(`${title}: ${((performance.now() - start) / 1000).toFixed(1)} s`);
  return result;
}

try {
  const remote = await openRemote();
  afterRun(remote.close);
  const shop = await remote.deploy();

  /** The median time of a write that the webhook with this word decides. The writer is beside the cluster. */
  async function medianMs(word: string, before = async () => {}): Promise<number> {
    for (let tries = 0; tries < 50 && (await shop.decider()) !== word; tries++) await sleep(200);
    const times: number[] = [];
    for (let call = 0; call < CALLS; call++) {
      await before();
      const start = performance.now();
      const decider = await shop.decider();
      times.push(performance.now() - start);
      if (decider !== word) throw new Error(`expected ${word}, got ${decider}`);
    }
    return times.toSorted((one, other) => one - other)[(CALLS - 1) / 2]!;
  }

  let paths = 1;
  /** For a path that it has not seen, the API server makes a new client, and so a new connection. */
  async function forgetConnections(): Promise<void> {
    const patch = [{ op: 'add', path: '/webhooks/0/clientConfig/service/path', value: `/mutate/${++paths}` }];
    await remote.api.send('PATCH', shop.hooksPath, patch, { 'content-type': 'application/json-patch+json' });
    await sleep(2 * ROUND_TRIP_MS);
  }
  const onCluster = [await medianMs('deployed'), await medianMs('deployed', forgetConnections)];

  const { origin, port } = new URL(remote.sandbox.front.origin);
  const link = await startSlowLink({ port: Number(port), roundTripMs: ROUND_TRIP_MS });
  afterRun(() => link.close());
  const config = readFileSync(remote.sandbox.kubeconfigPath, 'utf8').replaceAll(
    origin,
    `https://127.0.0.1:${link.port}`,
  );
  const local = await startWebhook('local', remote.keys);
  afterRun(local.close);
  const proxy = await timed(
    'start, until the calls come here',
    startProxy({
      kubeconfig: join(tempFolder({ config }), 'config'),
      deployment: shop.deployment,
      besideDeployed: true,
      serviceAccount: false,
      intercept: true,
      webhookPort: local.port,
    }),
  );
  afterRun(() => timed('exit, until the relay is gone', proxy.close()));
  const onLaptop = [await medianMs('local'), await medianMs('local', forgetConnections)];

  const row = (index: number) => ({
    'on the cluster (ms)': Math.round(onCluster[index]!),
    'on the laptop (ms)': Math.round(onLaptop[index]!),
    'round trips more': Number(((onLaptop[index]! - onCluster[index]!) / ROUND_TRIP_MS).toFixed(2)),
  });
  console.table({ 'a kept connection': row(0), 'a new connection': row(1) });
} finally {
  await endRun();
}
