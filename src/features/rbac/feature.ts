import { listOf } from '../../options/options.js';
import type { Active, Run } from '../feature.js';
import { rbacLayer } from './layer.js';
import { options, type RbacOptions } from './options.js';

export interface ActiveRbac extends Active {
  /** What `rbacCheck` has found missing so far. */
  readonly missing: () => readonly string[];
}

/** Always on: it also explains the server's refusals. */
async function prepare(given: RbacOptions, { logger, board }: Run): Promise<ActiveRbac> {
  const isWanted = given.rbacOut !== undefined || listOf(given.rbacCheck).length > 0 || board.isShown;
  const reports = isWanted ? await (await import('./reports.js')).openReports(given, logger) : undefined;
  board.permissions = () => reports?.permissions() ?? [];
  return {
    outputs: listOf(given.rbacOut),
    async attach({ context, client }) {
      const passesImpersonation = () => !board.assumedIdentities?.has(context);
      return rbacLayer(context, logger, reports?.observer({ client, passesImpersonation }));
    },
    finish: async () => reports?.close(),
    missing: () => reports?.missing() ?? [],
  };
}

export const rbac = { group: 'Identity', options, prepare };
