import { explain } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import { free, Lease, leasePath, needsHolder } from '../../kube/lease.js';
import { despiteConflicts, hasStatus } from '../../kube/refusals.js';
import { type HeldLease, LEASE_TIMEOUT_MS } from './tracker.js';

/** Frees a Lease, if it still has that holder. A failure is only a warning. */
export async function releaseLease(
  { namespace, name, holder }: HeldLease,
  cluster: Pick<Cluster, 'client' | 'whyBlocked'>,
  logger: Logger,
): Promise<void> {
  const path = leasePath(namespace, name);
  const options = { timeoutMs: LEASE_TIMEOUT_MS };
  await despiteConflicts(async () => {
    const lease = await cluster.client.json('GET', path, Lease, options);
    if (lease.spec.holderIdentity !== holder) return;
    const blocked = cluster.whyBlocked('PUT', path);
    if (blocked) return logger.warn(`not releasing the Lease ${namespace}/${name}: ${blocked}`);
    // The resourceVersion that goes back with it makes this fail if someone has taken over since.
    const body = { ...lease, spec: { ...lease.spec, ...free(needsHolder(lease)) } };
    await cluster.client.json('PUT', path, Lease, { ...options, body });
    logger.info(`released the Lease ${namespace}/${name}`);
  }).catch((error: unknown) => {
    if (hasStatus(error, 404)) return;
    logger.warn(
      `cannot release the Lease ${namespace}/${name}, so the next start may wait for it: ${explain(error)}`,
    );
  });
}
