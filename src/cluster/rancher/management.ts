import { KdevproxyError } from '../../base/errors.js';
import type { RawHeaders } from '../../kube/headers.js';
import { serverOf } from '../../kube/server-url.js';
import type { RemoteAccess } from '../access.js';
import type { Remote } from '../kubeconfig/remote.js';
import { isFromApiServer, rancherAuthenticated } from './answers.js';
import { MANAGEMENT_ID, rancherRootOf } from './cluster-id.js';
import { LIST_PATH } from './clusters.js';
import { isMarkedDownstream } from './downstream-mark.js';

const MAX_LISTED = 30;

const clusterIdIn = (path: string) => rancherRootOf(path).id;

/** Whether the path alone tells, which needs no login. */
export const namesManagement = ({ basePath }: Remote): boolean => clusterIdIn(basePath) === MANAGEMENT_ID;

/** `headers` are those of the answer to `/version`. */
export async function isManagement(
  { remote, unguardedClient }: RemoteAccess,
  headers: RawHeaders,
): Promise<boolean> {
  if (clusterIdIn(remote.basePath) !== undefined) return namesManagement(remote);
  if (rancherAuthenticated(headers) === undefined || isMarkedDownstream(headers)) return false;
  // A proxy may hide any path. At its root Rancher answers for its own API; downstream an API server refuses it.
  const answer = await unguardedClient.send('GET', `${LIST_PATH}?limit=1`);
  return !isFromApiServer(answer.headers);
}

export function managementRefusal(
  remote: Remote,
  contexts: readonly { name: string; server: string }[],
): KdevproxyError {
  const downstream = contexts.filter(
    ({ server }) => (clusterIdIn(server) ?? MANAGEMENT_ID) !== MANAGEMENT_ID,
  );
  const names = downstream
    .slice(0, MAX_LISTED)
    .map(({ name }) => name)
    .join(', ');
  const choice = names
    ? `Choose a downstream cluster with --context (${names}${downstream.length > MAX_LISTED ? ', ...' : ''})`
    : 'Choose a downstream cluster with --rancher-cluster (`kdevproxy clusters` lists them)';
  return new KdevproxyError(
    'MANAGEMENT_CLUSTER',
    `${remote.context} (${serverOf(remote)}) is Rancher's management cluster`,
    {
      hint: `${choice}, or pass --allow-management.`,
    },
  );
}
