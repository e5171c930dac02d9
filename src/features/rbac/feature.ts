import { listOf } from '../../base/options/options.js';
import type { Active, Run } from '../feature.js';
import { rbacLayer } from './layer.js';
import { options, type RbacOptions } from './options.js';

export interface ActiveRbac extends Active {
  /** What `rbacCheck` has found missing so far. */
  readonly missing: () => readonly string[];
}

/** Always on: it also explains the server's refusals. */
async function prepare(given: RbacOptions, run: Run): Promise<ActiveRbac> {
  const { logger, board } = run;
  const { rbacOut, rbacCheck } = given;
  const files =
    listOf(rbacCheck).length > 0
      ? await (await import('./role-source.js')).openFileCheck(given, run)
      : undefined;
  const isWanted = rbacOut !== undefined || files || board.isShown;
  const reports = isWanted
    ? await (await import('./reports.js')).openReports(rbacOut, files?.check, logger)
    : undefined;
  board.permissions = () => reports?.permissions() ?? [];
  return {
    inputs: files?.inputs ?? [],
    outputs: listOf(rbacOut),
    async attach({ context, client }) {
      const passesImpersonation = () => !board.assumedIdentities?.has(context);
      return rbacLayer(context, logger, reports?.observer({ client, passesImpersonation }));
    },
    // The account of --deployment is known by now.
    onServing: async () => files?.readBeforeBuild(),
    async beforeLaunch(launch, { signal }) {
      await files?.refresh(signal);
      return launch;
    },
    finish: async () => reports?.close(),
    missing: () => files?.check.missing ?? [],
  };
}

export const rbac = { group: 'Identity', options, prepare };
