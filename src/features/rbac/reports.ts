import type { Logger } from '../../base/logger.js';
import type { UsedPermission } from '../../kube/permission.js';
import type { RoleCheck } from './check.js';
import type { CallObserver } from './layer.js';
import { Ledger } from './ledger.js';
import type { Need } from './need.js';
import { type Findings, observeCalls, type ObservedCluster } from './observer.js';
import { openRoleFile } from './role-file.js';
import { isOpenToEveryone } from './rule.js';

/** What `--rbac-out`, `--rbac-check` and the live page learn from the calls to all clusters. */
export interface RbacReports {
  observer(cluster: ObservedCluster): CallObserver;
  permissions(): readonly UsedPermission[];
  missing(): readonly string[];
  close(): Promise<void>;
}

const DELEGATION_NOTE =
  'the operator writes roles or bindings, so it must also hold every right that they hand out, or `escalate` and `bind`. The RBAC reports leave those out; a run with --service-account names them';

export async function openReports(
  rbacOut: string | undefined,
  check: RoleCheck | undefined,
  logger: Logger,
): Promise<RbacReports> {
  const ledger = new Ledger();
  const permissions = () => ledger.smallest();
  const file = rbacOut === undefined ? undefined : await openRoleFile(rbacOut, permissions, logger);
  let pending = Promise.resolve();
  let delegates = false;

  function note(need: Need): void {
    check?.judge(need);
    if (!isOpenToEveryone(need) && ledger.add(need)) file?.changed();
  }
  const findings: Findings = {
    need: note,
    later: (needs) => void (pending = pending.then(async () => (await needs).forEach(note))),
    namespaceDeleted(name) {
      ledger.namespaceDeleted(name);
      file?.changed();
    },
    delegates: () => void (delegates = true),
  };

  return {
    observer: (cluster) => observeCalls(cluster, findings),
    permissions,
    missing: () => check?.missing ?? [],
    async close() {
      await pending;
      if (delegates && (file || check)) logger.warn(DELEGATION_NOTE);
      check?.summarise();
      await file?.close();
    },
  };
}
