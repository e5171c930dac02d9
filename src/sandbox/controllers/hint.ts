import type { Logger } from '../../base/logger.js';
import { MANAGEMENT_ID } from '../../cluster/rancher/cluster-id.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import type { RelayedCall } from '../front/model.js';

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
  { verb, group, resource, subresource, name, target }: RelayedCall,
  standsInFor: string | undefined,
): string | undefined {
  if (subresource || queryValues(splitTarget(target).query, 'dryRun').length > 0) return undefined;
  const kind = `${group}/${resource}`;
  // The child runs in place of that one's Pod.
  if (kind === 'apps/deployments' && name === standsInFor?.split('/').at(-1)) return undefined;
  if (verb === 'delete' && kind === '/namespaces') return 'a deleted namespace stays Terminating';
  return (verb === 'create' || verb === 'patch') && WORKLOADS.has(kind) ? 'no Pod will run' : undefined;
}

/** Gives a listener for the front's calls, which names `--controllers` at the first call that needs it. */
export function controllersHint(logger: Logger, deployment: string | undefined): (call: RelayedCall) => void {
  let isGiven = false;
  return (call) => {
    if (isGiven || call.id === MANAGEMENT_ID) return;
    const disappointment = disappointmentOf(call, deployment);
    if (!disappointment) return;
    isGiven = true;
    logger.warn(`this sandbox has no controllers, so ${disappointment}. Start it with --controllers.`);
  };
}
