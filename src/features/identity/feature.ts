import type { Active, Run } from '../feature.js';
import { type IdentityOptions, options } from './options.js';
import { checkIdentityFlags, wantedIdentity } from './wanted.js';

/** Always on, because the kubeconfig may ask for an identity too. */
async function prepare(given: IdentityOptions, { logger, signal, board }: Run): Promise<Active> {
  checkIdentityFlags(given);
  return {
    async attach({ context, access }) {
      const wanted = wantedIdentity(given, access.remote.impersonation);
      if (!wanted) return undefined;
      (board.assumedIdentities ??= new Set()).add(context);
      const { assumeIdentity } = await import('./assume.js');
      const handler = await assumeIdentity(wanted, { access, logger, signal });
      return () => handler;
    },
  };
}

export const identity = { group: 'Identity', options, prepare };
