import { explain } from '../base/errors.js';
import { type Logger, silentLogger } from '../base/logger.js';
import type { ConnectOptions, RemoteAccess } from '../cluster/access.js';
import type { Resolution } from '../cluster/kubeconfig/resolve.js';
import { checkScheme } from '../cluster/plain-http.js';
import { probe } from '../cluster/probe.js';
import { isManagement, managementRefusal, namesManagement } from '../cluster/rancher/management.js';
import type { GuardOptions } from '../features/guards/feature.js';
import type { Answer } from '../kube/client.js';
import { serverOf } from '../kube/server-url.js';

type Options = GuardOptions & ConnectOptions & { readonly waitForCluster?: boolean | undefined };
type Contexts = Resolution['contexts'];

function announce({ remote }: RemoteAccess, logger: Logger): void {
  const { context, namespace, basePath: prefix } = remote;
  const server = serverOf(remote);
  logger.info(`cluster ${context} at ${server}, prefix ${prefix || 'none'}, namespace ${namespace}`, {
    context,
    server,
    prefix,
    namespace,
  });
}

function reach(access: RemoteAccess, route: ConnectOptions): Promise<Answer> {
  return probe(access).catch(async (error: unknown) => {
    await checkScheme(access.remote, route, error);
    throw error;
  });
}

/** Fails if the cluster cannot be used, or is Rancher's management cluster. */
async function checkCluster(access: RemoteAccess, contexts: Contexts, options: Options): Promise<void> {
  const { allowManagement } = options;
  const { remote } = access;
  if (!allowManagement && namesManagement(remote)) throw managementRefusal(remote, contexts);
  const { headers } = await reach(access, options);
  if (!allowManagement && (await isManagement(access, headers))) throw managementRefusal(remote, contexts);
}

async function warnAboutCluster(
  access: RemoteAccess,
  options: Options,
  warn: (text: string) => void,
): Promise<void> {
  const { remote } = access;
  const answer = await reach(access, options).catch((error: unknown) =>
    warn(`${explain(error)} Serving anyway.`),
  );
  if (!options.allowManagement && (await isManagement(access, answer?.headers ?? []).catch(() => false))) {
    warn(
      `${remote.context} is Rancher's management cluster. If you mean it, --allow-management turns this warning off.`,
    );
  }
}

/** Names each cluster and, unless the start is not to wait, makes sure that it may be used. */
export async function checkClusters(
  accesses: readonly RemoteAccess[],
  contexts: Contexts,
  options: Options,
): Promise<void> {
  for (const access of accesses) announce(access, options.logger ?? silentLogger);
  if (options.waitForCluster === false) return;
  await Promise.all(accesses.map((access) => checkCluster(access, contexts, options)));
}

/** The same checks in the background, for `serve`, which starts anyway. Gives the way to silence them. */
export function warnAboutClusters(accesses: readonly RemoteAccess[], options: Options): () => void {
  let { logger = silentLogger } = options;
  for (const access of accesses) void warnAboutCluster(access, options, (text) => logger.warn(text));
  return () => void (logger = silentLogger);
}
