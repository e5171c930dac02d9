import { KubeClient } from '../kube/client.js';
import { chain, type Handler, type Layer } from '../kube/handler.js';
import { ResourceNames } from '../kube/resource-names.js';
import { serverOf } from '../kube/server-url.js';
import type { RemoteAccess } from './access.js';

/** A limit on every call to a cluster, our own included. */
export interface Guard {
  readonly layer: Layer;
  /** Why this call would not be stored, if it would not. */
  readonly whyBlocked: (method: string, target: string) => string | undefined;
}

/** One cluster as features see it. */
export interface Cluster extends Pick<Guard, 'whyBlocked'> {
  readonly context: string;
  readonly server: string;
  readonly namespace: string;
  /** For our own calls: it has the developer's identity, obeys the guards and stays out of the reports. */
  readonly client: KubeClient;
  /** What `client` sends through. */
  readonly handler: Handler;
  readonly names: ResourceNames;
  /** What lies beneath the guards. Only for logging in, which stores nothing. */
  readonly access: RemoteAccess;
}

export function guardedCluster(access: RemoteAccess, guard: Guard | undefined): Cluster {
  const { context, namespace } = access.remote;
  const handler = chain([guard?.layer], access.handler);
  const client = new KubeClient(handler, { login: () => access.login() });
  return {
    context,
    server: serverOf(access.remote),
    namespace,
    client,
    handler,
    names: new ResourceNames(client),
    access,
    whyBlocked: (method, target) => guard?.whyBlocked(method, target),
  };
}
