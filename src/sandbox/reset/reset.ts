import type { CleanupStack } from '../../base/cleanup.js';
import { explain, KdevproxyError } from '../../base/errors.js';
import { MANAGEMENT_ID } from '../../cluster/rancher/cluster-id.js';
import { untilServed } from '../../kube/crd.js';
import { adminClient } from '../client.js';
import { etcdPrefixOf } from '../etcd.js';
import type { OpenSandbox } from '../open.js';
import type { SandboxControls } from '../sandbox.js';
import { Baseline } from './baseline.js';
import { Store } from './store.js';

function resetFailure(cause: unknown): KdevproxyError {
  return new KdevproxyError('SANDBOX_FAILED', `cannot reset the sandbox: ${explain(cause)}`, {
    hint: "Check that it still runs, and that TMPDIR is a short path: etcd's socket lies under it.",
    cause,
  });
}

/** Takes the clusters as they are now for the start, and adds the way back there to the sandbox's controls. */
export async function withReset(
  { etcd, model, controls }: OpenSandbox,
  hasControllers: boolean,
  cleanup: CleanupStack,
): Promise<SandboxControls> {
  const store = cleanup.use(new Store(etcd.socketPath));
  const clusters = [...model.clusters].map(([id, { backend }]) => ({
    id,
    baseline: new Baseline(store, etcdPrefixOf(id)),
    client: cleanup.use(adminClient(backend.url, { ca: backend.ca, adminToken: backend.token })).client,
  }));
  const taken = Promise.all(
    clusters.map(async ({ baseline }) => {
      if (hasControllers) await baseline.untilQuiet();
      await baseline.take();
    }),
  );
  // A sandbox that cannot be reset is still of use, so that failure waits for the first `reset()`.
  let settled: Promise<unknown> = taken.catch(() => {});
  await settled;
  let isTokenExpired = false;

  async function restore({ id, baseline, client }: (typeof clusters)[number]): Promise<void> {
    for (const crd of await baseline.restore()) await untilServed(crd, { client, context: id });
    if (id !== MANAGEMENT_ID) await controls.reconnect(id);
  }

  async function reset(): Promise<void> {
    await taken;
    await Promise.all(clusters.map(restore));
    if (isTokenExpired) await controls.renewToken();
    isTokenExpired = false;
  }

  return {
    ...controls,
    expireToken: () => controls.expireToken().then(() => void (isTokenExpired = true)),
    reset() {
      const done = settled.then(reset).catch((error: unknown) => Promise.reject(resetFailure(error)));
      settled = done.catch(() => {});
      return done;
    },
  };
}
