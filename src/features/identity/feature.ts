import { KdevproxyError } from '../../base/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Handler } from '../../kube/handler.js';
import type { Hooks, Run } from '../feature.js';
import { type IdentityOptions, options } from './options.js';
import { checkIdentityFlags, wantedIdentity } from './wanted.js';

/** The user did not ask for a pod's account by name, and may not know that it can be declined. */
function offerOwnIdentity(cause: unknown): never {
  if (!(cause instanceof KdevproxyError) || cause.code !== 'WRONG_IDENTITY') throw cause;
  const hint = `It is the Deployment's service account. Add --no-service-account to keep your own identity. ${cause.hint}`;
  throw new KdevproxyError(cause.code, cause.message, { hint, cause });
}

export interface ActiveIdentity extends Hooks {
  /**
   * The way to the cluster as the identity that is wanted, or nothing if that is the developer's own.
   * `podAccount` is the `NAMESPACE/NAME` of the pod whose place the child takes.
   */
  assume(cluster: Cluster, podAccount: string | undefined): Promise<Handler | undefined>;
}

/** Always on, because the kubeconfig may ask for an identity too. */
async function prepare(given: IdentityOptions, { logger, signal }: Run): Promise<ActiveIdentity> {
  checkIdentityFlags(given);
  return {
    async assume({ access }, podAccount) {
      const implied = (given.serviceAccount ?? given.as) === undefined ? podAccount : undefined;
      const serviceAccount = implied ?? given.serviceAccount;
      const wanted = wantedIdentity({ ...given, serviceAccount }, access.remote.impersonation);
      if (!wanted) return undefined;
      const { assumeIdentity } = await import('./assume.js');
      const assuming = assumeIdentity(wanted, { access, logger, signal });
      return implied ? assuming.catch(offerOwnIdentity) : assuming;
    },
  };
}

export const identity = { group: 'Identity', options, prepare };
