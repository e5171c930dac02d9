import { explain } from '../errors.js';
import { isManagement, managementRefusal } from '../features/guards/management.js';
import type { Resolution } from '../kubeconfig/resolve.js';
import { serverOf } from '../kubeconfig/target.js';
import type { Logger } from '../logger.js';
import type { GuardOptions } from '../options/options.js';
import type { Connection } from './connection.js';
import { probe } from './probe.js';

type Contexts = Resolution['contexts'];

export function announce({ target }: Connection, logger: Logger): void {
  const { context, namespace, basePath: prefix } = target;
  const server = serverOf(target);
  logger.info(`cluster ${context} at ${server}, prefix ${prefix || 'none'}, namespace ${namespace}`, {
    context,
    server,
    prefix,
    namespace,
  });
}

/** Fails if the cluster cannot be used, or is Rancher's management cluster. */
export async function checkCluster(
  connection: Connection,
  contexts: Contexts,
  { allowManagement }: GuardOptions,
): Promise<void> {
  const { target } = connection;
  // The path may tell already, without a login.
  if (!allowManagement && isManagement(target, [])) throw managementRefusal(target, contexts);
  const { headers } = await probe(connection);
  if (!allowManagement && isManagement(target, headers)) throw managementRefusal(target, contexts);
}

/** The same checks for `serve`, which starts anyway. */
export async function warnAboutCluster(
  connection: Connection,
  options: GuardOptions,
  warn: (text: string) => void,
): Promise<void> {
  const { target } = connection;
  const answer = await probe(connection).catch((error: unknown) => warn(`${explain(error)} Serving anyway.`));
  if (!options.allowManagement && isManagement(target, answer?.headers ?? [])) {
    warn(
      `${target.context} is Rancher's management cluster. If you mean it, --allow-management turns this warning off.`,
    );
  }
}
