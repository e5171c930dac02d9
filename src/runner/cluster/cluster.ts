import type { KubeClient } from '../../kube/client.js';

/** What the runner needs of a cluster for its own writes. */
export interface Cluster {
  readonly context: string;
  readonly client: KubeClient;
  /** Why a guard would keep this write from being stored, if one would. */
  whyBlocked(method: string, target: string): string | undefined;
}
