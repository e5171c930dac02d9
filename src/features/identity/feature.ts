import { KdevproxyError } from '../../base/errors.js';
import type { Active, Run } from '../feature.js';
import { type IdentityOptions, options } from './options.js';
import { checkIdentityFlags, wantedIdentity } from './wanted.js';

/** The user did not ask for a pod's account by name, and may not know that it can be declined. */
function offerOwnIdentity(cause: unknown): never {
  if (!(cause instanceof KdevproxyError) || cause.code !== 'WRONG_IDENTITY') throw cause;
  const hint = `It is the Deployment's service account. Add --no-service-account to keep your own identity. ${cause.hint}`;
  throw new KdevproxyError(cause.code, cause.message, { hint, cause });
}

/** Always on, because the kubeconfig may ask for an identity too. */
async function prepare(given: IdentityOptions, { logger, signal, board }: Run): Promise<Active> {
  checkIdentityFlags(given);
  return {
    async attach({ context, access }) {
      const podAccount = (given.serviceAccount ?? given.as) === undefined ? board.podAccount : undefined;
      const serviceAccount = podAccount ?? given.serviceAccount;
      const wanted = wantedIdentity({ ...given, serviceAccount }, access.remote.impersonation);
      if (!wanted) return undefined;
      (board.assumedIdentities ??= new Set()).add(context);
      const { assumeIdentity } = await import('./assume.js');
      const assuming = assumeIdentity(wanted, { access, logger, signal });
      const handler = await (podAccount ? assuming.catch(offerOwnIdentity) : assuming);
      return () => handler;
    },
  };
}

export const identity = { group: 'Identity', options, prepare };
