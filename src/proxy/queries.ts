import { CleanupStack } from '../cleanup.js';
import { readClusterUid } from '../features/guards/cluster-uid.js';
import { serverOf } from '../kubeconfig/target.js';
import { checkLibraryOptions } from '../options/check.js';
import type { CommonOptions, RouteOptions, TargetOptions } from '../options/options.js';
import type { RancherCluster } from '../rancher/clusters.js';
import type { Terminal } from '../terminal.js';
import { chooseTargets, clustersBehind, connectAll } from './targets.js';

/** Which clusters to ask, and how to reach them. */
export type QueryOptions = CommonOptions & TargetOptions & RouteOptions;

export interface ClusterIdentity {
  readonly context: string;
  readonly server: string;
  /** The UID of the `kube-system` namespace, which lasts as long as the cluster. */
  readonly uid: string;
}

export function askForClusters(options: QueryOptions, terminal?: Terminal): Promise<RancherCluster[]> {
  return CleanupStack.during(async (cleanup) => {
    checkLibraryOptions(options);
    const { targets, route } = await chooseTargets(
      { ...options, terminal, rancherCluster: undefined },
      cleanup,
    );
    return clustersBehind(targets[0]!, route, cleanup);
  });
}

export function askForIdentities(options: QueryOptions, terminal?: Terminal): Promise<ClusterIdentity[]> {
  return CleanupStack.during(async (cleanup) => {
    checkLibraryOptions(options);
    const connections = await connectAll(await chooseTargets({ ...options, terminal }, cleanup), cleanup);
    return Promise.all(
      connections.map(async ({ target, client }) => ({
        context: target.context,
        server: serverOf(target),
        uid: await readClusterUid(client),
      })),
    );
  });
}

/** The clusters that the Rancher behind the chosen context knows. */
export function listClusters(options: QueryOptions = {}): Promise<RancherCluster[]> {
  return askForClusters(options);
}

/** What `pin` stores, and what `expectUid` and `pins` take. */
export function identifyClusters(options: QueryOptions = {}): Promise<ClusterIdentity[]> {
  return askForIdentities(options);
}
