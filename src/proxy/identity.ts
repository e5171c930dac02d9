import { KdevproxyError } from '../errors.js';
import { checkIdentityFlags, wantedIdentity } from '../features/identity/wanted.js';
import { parseOwnerFlag, type OwnerSpelling, resolveOwner } from '../features/owner/owner.js';
import { rbacLayer } from '../features/rbac/layer.js';
import type { RbacReports } from '../features/rbac/reports.js';
import type { Handler, Layer } from '../kube/handler.js';
import type { UsedPermission } from '../kube/permission.js';
import type { Impersonation } from '../kubeconfig/target.js';
import { type Logger, silentLogger } from '../logger.js';
import { type CommonOptions, listOf } from '../options/options.js';
import type { ProxyOptions } from './api.js';
import type { Connection } from './connection.js';
import { probe } from './probe.js';
import { isInspecting } from './seeing.js';

export interface ClusterRole {
  readonly rbac?: Layer | undefined;
  readonly owner?: Layer | undefined;
  /** Sends the child's calls under the identity that was asked for. */
  readonly handler: Handler;
}

export interface Identity {
  /** Makes no call unless an identity or an owner was asked for. */
  forCluster(connection: Connection): Promise<ClusterRole>;
  permissions(): readonly UsedPermission[];
  readonly failedChecks: readonly string[];
  /** Writes the role and the summary of the check. */
  close(): Promise<void>;
}

async function reportsFor(options: ProxyOptions, logger: Logger): Promise<RbacReports | undefined> {
  const { rbacOut, rbacCheck } = options;
  if (rbacOut === undefined && listOf(rbacCheck).length === 0 && !isInspecting(options)) return undefined;
  const { openReports } = await import('../features/rbac/reports.js');
  return openReports(options, logger);
}

export async function handlerAs(wanted: Impersonation, connection: Connection, options: CommonOptions) {
  const { assumeIdentity } = await import('../features/identity/assume.js');
  const access = {
    context: connection.target.context,
    handler: connection.handler,
    client: connection.client,
    anonymous: () => connection.anonymous(),
    login: () => connection.login(),
    signal: options.signal,
    logger: options.logger ?? silentLogger,
  };
  try {
    return await assumeIdentity(wanted, access);
  } catch (error) {
    // A login that the cluster refuses altogether is the better explanation.
    if (error instanceof KdevproxyError && error.code === 'WRONG_IDENTITY') await probe(connection);
    throw error;
  }
}

async function layerOwnedBy(spelling: OwnerSpelling, { client, target }: Connection, logger: Logger) {
  const { context } = target;
  const { ownerLayer } = await import('../features/owner/layer.js');
  const owner = await resolveOwner(client, spelling, target.namespace);
  const { kind, name } = owner.reference;
  const place = owner.namespace && `${owner.namespace}/`;
  logger.info(`${context}: new objects belong to ${kind} ${place}${name}`, { context });
  return ownerLayer(owner, client);
}

/** Checks the flags and files. The clusters are asked later, one by one. */
export async function prepareIdentity(options: ProxyOptions): Promise<Identity> {
  const { logger = silentLogger } = options;
  checkIdentityFlags(options);
  const owner = options.owner === undefined ? undefined : parseOwnerFlag(options.owner);
  const reports = await reportsFor(options, logger);

  return {
    async forCluster(connection) {
      const { client, target } = connection;
      const wanted = wantedIdentity(options, target.impersonation);
      const observer = reports?.observer({ client, passesImpersonation: !wanted });
      return {
        handler: wanted ? await handlerAs(wanted, connection, options) : connection.handler,
        owner: owner && (await layerOwnedBy(owner, connection, logger)),
        rbac: rbacLayer(target.context, logger, observer),
      };
    },
    permissions: () => reports?.permissions() ?? [],
    get failedChecks() {
      return reports?.missing() ?? [];
    },
    close: async () => reports?.close(),
  };
}
