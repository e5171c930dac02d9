import { listOf } from '../../base/options/options.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Layer } from '../../kube/handler.js';
import type { UsedPermission } from '../../kube/permission.js';
import type { Hooks, Run } from '../feature.js';
import { rbacLayer } from './layer.js';
import { options, type RbacOptions } from './options.js';

/** Who a child is to the cluster. */
interface Caller {
  /** Its calls are sent as another user, whatever headers it adds. */
  readonly isAssumed: boolean;
  /** The `NAMESPACE/NAME` of the account that the pod has whose place it takes. */
  readonly podAccount: string | undefined;
}

export interface ActiveRbac extends Hooks {
  attach(cluster: Cluster, caller: Caller): Layer;
  readonly used: () => readonly UsedPermission[];
  /** What `rbacCheck` has found missing so far. */
  readonly missing: () => readonly string[];
}

/** Always on: it also explains the server's refusals. `isShown` says that the live page is on. */
async function prepare(
  given: RbacOptions,
  run: Run,
  { isShown }: { readonly isShown: boolean },
): Promise<ActiveRbac> {
  const { logger } = run;
  const { rbacOut, rbacCheck } = given;
  const files =
    listOf(rbacCheck).length > 0
      ? await (await import('./role-source.js')).openFileCheck(given, run)
      : undefined;
  const isWanted = rbacOut !== undefined || files || isShown;
  const reports = isWanted
    ? await (await import('./reports.js')).openReports(rbacOut, files?.check, logger)
    : undefined;
  let podAccount: string | undefined;
  return {
    inputs: files?.inputs ?? [],
    outputs: listOf(rbacOut),
    attach({ context, client }, caller) {
      podAccount ??= caller.podAccount;
      return rbacLayer(
        context,
        logger,
        reports?.observer({ client, passesImpersonation: !caller.isAssumed }),
      );
    },
    // The account of --deployment is known by now. A generator may be writing the files, and then they wait for the launch.
    onServing: async () => (run.hasGenerator ? undefined : files?.refresh(podAccount, run.signal)),
    async beforeLaunch(launch, { signal }) {
      await files?.refresh(podAccount, signal);
      return launch;
    },
    finish: async () => reports?.close(),
    used: () => reports?.permissions() ?? [],
    missing: () => files?.check.missing ?? [],
  };
}

export const rbac = { group: 'Identity', options, prepare };
