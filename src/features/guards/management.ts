import { KdevproxyError } from '../../base/errors.js';
import type { RawHeaders } from '../../kube/headers.js';
import { percentDecode } from '../../kube/request-target.js';
import { type Remote, serverOf } from '../../kubeconfig/remote.js';
import { rancherAuthenticated } from '../../rancher/answers.js';
import { MANAGEMENT_ID } from '../../rancher/cluster-id.js';

const MAX_LISTED = 30;

/** The path as Rancher's router sees it. */
const routed = (path: string) => (percentDecode(path) ?? path).replace(/\/+/g, '/').replace(/\/$/, '');

const clusterIdIn = (path: string) => /\/k8s\/clusters\/([^/]+)$/.exec(routed(path))?.[1];

/** `headers` are those of any answer. Only they tell Rancher's root from an ordinary cluster. */
export function isManagement({ basePath }: Remote, headers: RawHeaders): boolean {
  if (clusterIdIn(basePath) === MANAGEMENT_ID) return true;
  return routed(basePath) === '' && rancherAuthenticated(headers) !== undefined;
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
