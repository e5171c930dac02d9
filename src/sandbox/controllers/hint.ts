import type { Logger } from '../../base/logger.js';
import { MANAGEMENT_ID } from '../../cluster/rancher/cluster-id.js';
import { parseRequestInfo } from '../../kube/request-info.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';

const WORKLOADS = new Set([
  '/pods',
  '/replicationcontrollers',
  'apps/deployments',
  'apps/replicasets',
  'apps/statefulsets',
  'apps/daemonsets',
  'batch/jobs',
  'batch/cronjobs',
]);

/** What will not come of a call. A server-side apply creates by PATCH. */
function disappointmentOf(
  method: string,
  target: string,
  standsInFor: string | undefined,
): string | undefined {
  const { verb, group, resource, subresource, name } = parseRequestInfo(method, target);
  if (subresource || queryValues(splitTarget(target).query, 'dryRun').length > 0) return undefined;
  const kind = `${group}/${resource}`;
  // The child runs in place of that one's Pod.
  if (kind === 'apps/deployments' && name === standsInFor?.split('/').at(-1)) return undefined;
  if (verb === 'delete' && kind === '/namespaces') return 'a deleted namespace stays Terminating';
  return (verb === 'create' || verb === 'patch') && WORKLOADS.has(kind) ? 'no Pod will run' : undefined;
}

/** Gives a listener for the front's calls, which names `--controllers` at the first call that needs it. */
export function controllersHint(
  logger: Logger,
  deployment: string | undefined,
): (id: string, method: string, target: string) => void {
  let isGiven = false;
  return (id, method, target) => {
    if (isGiven || method === 'GET' || id === MANAGEMENT_ID) return;
    const disappointment = disappointmentOf(method, target, deployment);
    if (!disappointment) return;
    isGiven = true;
    logger.warn(`this sandbox has no controllers, so ${disappointment}. Start it with --controllers.`);
  };
}
