import type { Handler, Layer } from '../kube/handler.js';
import type { UsedPermission } from '../kube/permission.js';
import type { ProxyOptions } from './api.js';
import type { Connection } from './connection.js';

export interface ClusterRole {
  readonly rbac?: Layer | undefined;
  readonly owner?: Layer | undefined;
  /** Sends the child's calls under the identity that was asked for. */
  readonly handler: Handler;
}

export interface Identity {
  forCluster(connection: Connection): Promise<ClusterRole>;
  permissions(): readonly UsedPermission[];
  readonly failedChecks: readonly string[];
  close(): Promise<void>;
}

export async function prepareIdentity(_options: ProxyOptions): Promise<Identity> {
  return {
    forCluster: async ({ handler }) => ({ handler }),
    permissions: () => [],
    failedChecks: [],
    close: async () => {},
  };
}
