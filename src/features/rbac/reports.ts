import * as v from 'valibot';
import type { Logger } from '../../base/logger.js';
import type { KubeClient } from '../../kube/client.js';
import { asksForDryRun } from '../../kube/dry-run.js';
import type { UsedPermission } from '../../kube/permission.js';
import { isWrite, type RequestInfo } from '../../kube/request-info.js';
import { callNeeds, impersonationNeeds, isNamespaceObject, isPodStream } from './call-needs.js';
import type { RoleCheck } from './check.js';
import type { CallObserver } from './layer.js';
import { Ledger } from './ledger.js';
import type { Need } from './need.js';
import { openRoleFile } from './role-file.js';
import { isOpenToEveryone } from './rule.js';

interface ObservedCluster {
  readonly client: KubeClient;
  /** False when an identity is set, because the caller's own headers are then dropped. */
  readonly passesImpersonation: boolean;
}

/** What `--rbac-out`, `--rbac-check` and the live page learn from the calls to all clusters. */
export interface RbacReports {
  observer(cluster: ObservedCluster): CallObserver;
  permissions(): readonly UsedPermission[];
  close(): Promise<void>;
}

/** From this minor version on, a pod's WebSocket streams need `create` beside `get`. */
const STREAMS_NEED_CREATE_FROM = 35;

const DELEGATION_NOTE =
  'the operator writes roles or bindings, so it must also hold every right that they hand out, or `escalate` and `bind`. The RBAC reports leave those out; a run with --service-account names them';

const Version = v.object({ minor: v.string() });

function streamsNeedCreate(client: KubeClient): Promise<boolean> {
  return client.json('GET', '/version', Version, { timeoutMs: 10_000 }).then(
    ({ minor }) => Number.parseInt(minor, 10) >= STREAMS_NEED_CREATE_FROM,
    // A right too many does less harm than a role that fails.
    () => true,
  );
}

const handsOutRights = (info: RequestInfo) =>
  info.group === 'rbac.authorization.k8s.io' && isWrite(info) && !info.verb.startsWith('delete');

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

  function observer({ client, passesImpersonation }: ObservedCluster): CallObserver {
    let needsCreate: Promise<boolean> | undefined;
    return (request, outcome) => {
      // The call itself is then authorized for the other user.
      const borrowed = passesImpersonation ? impersonationNeeds(request.headers) : [];
      for (const need of borrowed.length > 0 ? borrowed : callNeeds(request, outcome)) {
        note(need);
        if (isPodStream(need)) {
          needsCreate ??= streamsNeedCreate(client);
          pending = pending.then(async () => {
            if (await needsCreate) note({ ...need, verb: 'create' });
          });
        }
        const isDeleted = need.verb === 'delete' && outcome.status === 200;
        if (isDeleted && isNamespaceObject(need) && !asksForDryRun(request)) {
          ledger.namespaceDeleted(need.name);
          file?.changed();
        }
      }
      delegates ||= handsOutRights(request.info);
    };
  }

  return {
    observer,
    permissions,
    async close() {
      await pending;
      if (delegates && (file || check)) logger.warn(DELEGATION_NOTE);
      check?.summarise();
      await file?.close();
    },
  };
}
