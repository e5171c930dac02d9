import { hasCode } from '../../base/errors.js';
import { silentLogger } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import type { RemoteAccess } from '../../cluster/access.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Handler } from '../../kube/handler.js';
import type { Hooks, Run } from '../feature.js';
import { type IdentityOptions, options } from './options.js';
import { checkIdentityFlags, wantedIdentity } from './wanted.js';

export type { IdentityOptions };

/** @internal */
export interface ActiveIdentity extends Hooks {
  /**
   * The way to the cluster as the identity that is wanted, or nothing if that is the developer's own.
   * `podAccount` is the `NAMESPACE/NAME` of the pod whose place the child takes.
   */
  assume(cluster: Pick<Cluster, 'access'>, podAccount: string | undefined): Promise<Handler | undefined>;
}

/** Always on, because the kubeconfig may ask for an identity too. */
async function prepare(
  given: IdentityOptions,
  { logger, signal }: Pick<Run, 'logger' | 'signal'>,
): Promise<ActiveIdentity> {
  checkIdentityFlags(given);

  async function assume(access: RemoteAccess, choice: IdentityOptions): Promise<Handler | undefined> {
    const wanted = wantedIdentity(choice, access.remote.impersonation);
    return wanted && (await import('./assume.js')).assumeIdentity(wanted, { access, logger, signal });
  }

  return {
    async assume({ access }, podAccount) {
      if (!podAccount || (given.serviceAccount ?? given.as) !== undefined) return assume(access, given);
      return assume(access, { ...given, serviceAccount: podAccount }).catch((error: unknown) => {
        // Groups or a UID ask for an identity, and that is never replaced by the developer's.
        const wasAsked = listOf(given.asGroup).length > 0 || given.asUid !== undefined;
        if (wasAsked || !hasCode(error, 'WRONG_IDENTITY')) throw error;
        logger.warn(
          `running under your own identity, since you cannot act as the service account ${podAccount}. ${error.hint}`,
        );
        return assume(access, given);
      });
    },
  };
}

/** For `doctor`: who the child would be, if not the developer. Rejects if it cannot be that one. @internal */
export async function tryIdentity(
  access: RemoteAccess,
  given: IdentityOptions,
  signal?: AbortSignal,
): Promise<string | undefined> {
  await (await prepare(given, { logger: silentLogger, signal })).assume({ access }, undefined);
  return wantedIdentity(given, access.remote.impersonation)?.user;
}

export { checkIdentityFlags };

/** @internal */
export const identity = { group: 'Identity', options, prepare };
