import { explain, KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import { FREE, Lease, leasePath } from '../../kube/lease.js';
import { type HeldLease, LEASE_TIMEOUT_MS } from './tracker.js';

const MAX_ATTEMPTS = 3;

/** Frees a Lease as client-go does, if it still has that holder. A failure is only a warning. */
export async function releaseLease(
  held: HeldLease,
  cluster: Pick<Cluster, 'client' | 'whyBlocked'>,
  logger: Logger,
  attempt = 1,
): Promise<void> {
  const { namespace, name, holder } = held;
  const path = leasePath(namespace, name);
  const options = { timeoutMs: LEASE_TIMEOUT_MS };
  try {
    const lease = await cluster.client.json('GET', path, Lease, options);
    if (lease.spec.holderIdentity !== holder) return;
    const blocked = cluster.whyBlocked('PUT', path);
    if (blocked) return logger.warn(`not releasing the Lease ${namespace}/${name}: ${blocked}`);
    // The resourceVersion that goes back with it makes this fail if someone has taken over since.
    const body = { ...lease, spec: { ...lease.spec, ...FREE } };
    await cluster.client.json('PUT', path, Lease, { ...options, body });
    logger.info(`released the Lease ${namespace}/${name}`);
  } catch (error) {
    const status = error instanceof KdevproxyError ? error.status : undefined;
    if (status === 404) return;
    if (status === 409 && attempt < MAX_ATTEMPTS) return releaseLease(held, cluster, logger, attempt + 1);
    logger.warn(
      `cannot release the Lease ${namespace}/${name}, so the next start may wait for it: ${explain(error)}`,
    );
  }
}
