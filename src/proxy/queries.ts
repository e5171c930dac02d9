import { CleanupStack } from '../cleanup.js';
import { readClusterUid } from '../features/guards/cluster-uid.js';
import { serverOf } from '../kubeconfig/target.js';
import type { RancherCluster } from '../rancher/clusters.js';
import { type ChoiceOptions, chooseTargets, clustersBehind, connectAll } from './targets.js';

export interface ClusterIdentity {
  readonly context: string;
  readonly server: string;
  /** The UID of the `kube-system` namespace, which lasts as long as the cluster. */
  readonly uid: string;
}

/** The clusters that the Rancher behind the chosen context knows. */
export function listClusters(options: ChoiceOptions = {}): Promise<RancherCluster[]> {
  return CleanupStack.during(async (cleanup) => {
    const { targets, route } = await chooseTargets({ ...options, rancherCluster: undefined }, cleanup);
    return clustersBehind(targets[0]!, route, cleanup);
  });
}

/** What `pin` stores, and what `expectUid` and `pins` take. */
export function identifyClusters(options: ChoiceOptions = {}): Promise<ClusterIdentity[]> {
  return CleanupStack.during(async (cleanup) => {
    const connections = await connectAll(await chooseTargets(options, cleanup), cleanup);
    return Promise.all(
      connections.map(async ({ target, client }) => ({
        context: target.context,
        server: serverOf(target),
        uid: await readClusterUid(client),
      })),
    );
  });
}
