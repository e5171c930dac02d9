import type { CleanupStack } from '../../base/cleanup.js';
import type { KubeClient } from '../../kube/client.js';
import { untilReady } from '../program.js';
import type { Supervisor } from '../supervisor.js';
import { ALL_OTHERS, type ManagerOptions, startManager } from './manager.js';

/** What the controllers' first work leaves, by path. `admin` gets the rules of `view` last, by way of `edit`. */
const FIRST_WORK = {
  '/api/v1/namespaces/default/serviceaccounts/default': 'default',
  '/api/v1/namespaces/default/configmaps/kube-root-ca.crt': 'ca.crt',
  '/apis/rbac.authorization.k8s.io/v1/clusterroles/admin': 'pods/log',
};

export interface ControllerOptions extends ManagerOptions {
  readonly supervisor: Supervisor;
}

async function holds(client: KubeClient, path: string, text: string): Promise<boolean> {
  const { status, body } = await client.send('GET', path);
  return status === 200 && body.includes(text);
}

/** Gives one cluster its controller manager and its node. Resolves when a Pod can be made and will run. */
export async function startControllers(
  options: ControllerOptions,
  client: KubeClient,
  startNodes: () => Promise<void>,
  cleanup: CleanupStack,
): Promise<void> {
  const { supervisor } = options;
  const manager = startManager(ALL_OTHERS, options);
  cleanup.use(supervisor.watch(manager));
  await startNodes();
  for (const [path, text] of Object.entries(FIRST_WORK)) {
    await untilReady(manager, () => holds(client, path, text), supervisor.signal);
  }
}
