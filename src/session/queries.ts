import { CleanupStack } from '../base/cleanup.js';
import type { CommonOptions } from '../base/options/options.js';
import type { Terminal } from '../base/terminal.js';
import type { ChoiceOptions } from '../cluster/kubeconfig/options.js';
import { listRancherClusters, type RancherCluster } from '../cluster/rancher/clusters.js';
import type { RouteOptions } from '../cluster/routes/options.js';
import { type GuardOptions, identifyCluster } from '../features/guards/feature.js';
import { serverOf } from '../kube/server-url.js';
import { chooseRemotes, connectAll, rancherOf } from './choose.js';
import { checkLibraryOptions } from './options.js';

/** Which clusters to ask, and how to reach them. */
export type QueryOptions = CommonOptions & ChoiceOptions & RouteOptions;

export interface ClusterIdentity {
  readonly context: string;
  readonly server: string;
  /** Only for a user who may not read `kube-system`: the namespace that `uid` belongs to. */
  readonly namespace?: string | undefined;
  /** The UID of the `kube-system` namespace, which lasts as long as the cluster. */
  readonly uid: string;
}

/** @internal */
export function askForClusters(options: QueryOptions, terminal?: Terminal): Promise<RancherCluster[]> {
  return CleanupStack.during(async (cleanup) => {
    checkLibraryOptions(options);
    const { remotes, route } = await chooseRemotes(
      { ...options, terminal, rancherCluster: undefined },
      cleanup,
    );
    return listRancherClusters(await rancherOf(remotes[0]!, route, cleanup));
  });
}

/** @internal */
export function askForIdentities(
  options: QueryOptions,
  terminal?: Terminal,
  pins?: GuardOptions['pins'],
): Promise<ClusterIdentity[]> {
  return CleanupStack.during(async (cleanup) => {
    checkLibraryOptions(options);
    const accesses = await connectAll(await chooseRemotes({ ...options, terminal }, cleanup), cleanup);
    return Promise.all(
      accesses.map(async (access) => ({
        ...(await identifyCluster(access, { pins })),
        context: access.remote.context,
        server: serverOf(access.remote),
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
