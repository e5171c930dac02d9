import { abortableStart } from '../abort.js';
import type { CleanupStack } from '../cleanup.js';
import { KdevproxyError } from '../errors.js';
import { type Resolution, resolveTargets } from '../kubeconfig/resolve.js';
import type { Target } from '../kubeconfig/target.js';
import { listOf, type TargetOptions } from '../options/options.js';
import { clusterPath, MANAGEMENT_ID } from '../rancher/cluster-id.js';
import {
  findRancherCluster,
  listRancherClusters,
  type RancherCluster,
  rancherRootOf,
} from '../rancher/clusters.js';
import { startSandbox } from '../sandbox/sandbox.js';
import { connect, type Connection, type ConnectOptions } from './connection.js';

type ChoiceOptions = TargetOptions & ConnectOptions;

export interface Choice extends Resolution {
  /** How to reach the targets. No route applies to a sandbox. */
  readonly route: ConnectOptions;
}

/** Asks the Rancher that `target` is behind, with the target's own login. */
export async function clustersBehind(
  target: Target,
  route: ConnectOptions,
  cleanup: CleanupStack,
): Promise<RancherCluster[]> {
  const { root } = rancherRootOf(target.basePath);
  // It stays open, so that the clusters share its login to a bastion.
  const connection = cleanup.use(await connect({ ...target, basePath: root }, route));
  return listRancherClusters(connection.client, root);
}

async function behindRancher(
  via: Target,
  wanted: readonly string[],
  route: ConnectOptions,
  cleanup: CleanupStack,
): Promise<Target[]> {
  let listing: Promise<RancherCluster[]> | undefined;
  const list = () => (listing ??= clustersBehind(via, route, cleanup));
  const { root } = rancherRootOf(via.basePath);
  return Promise.all(
    [...new Set(wanted)].map(async (context) => ({
      ...via,
      context,
      basePath: root + clusterPath(await findRancherCluster(list, context)),
    })),
  );
}

/** In a sandbox, each name that was asked for becomes the id of a cluster. */
async function inSandbox(options: ChoiceOptions, cleanup: CleanupStack): Promise<Choice> {
  const { namespace, logger, signal } = options;
  const contexts = [...new Set([...listOf(options.contexts), ...listOf(options.rancherCluster)])];
  const clusters = contexts.filter((id) => id !== MANAGEMENT_ID);
  // No signal after the start: what uses the sandbox must close first.
  const sandbox = cleanup.use(
    await abortableStart(signal, (starting) => startSandbox({ clusters, logger, signal: starting })),
  );
  const resolution = await resolveTargets({ kubeconfig: sandbox.kubeconfigPath, contexts, namespace });
  return { ...resolution, route: { logger, signal } };
}

/** Turns `--context`, `--rancher-cluster` and `--sandbox` into targets. */
export async function chooseTargets(options: ChoiceOptions, cleanup: CleanupStack): Promise<Choice> {
  if (options.sandbox) return inSandbox(options, cleanup);
  const resolution = await resolveTargets(options);
  const wanted = listOf(options.rancherCluster);
  if (wanted.length === 0) return { ...resolution, route: options };

  const [via, ...more] = resolution.targets;
  if (!via || more.length > 0) {
    throw new KdevproxyError(
      'INVALID_OPTION',
      '--rancher-cluster needs one context, whose Rancher and login it uses',
      {
        hint: 'Give --context at most once.',
      },
    );
  }
  return { ...resolution, targets: await behindRancher(via, wanted, options, cleanup), route: options };
}

export async function connectAll({ targets, route }: Choice, cleanup: CleanupStack): Promise<Connection[]> {
  const connections: Connection[] = [];
  for (const target of targets) connections.push(cleanup.use(await connect(target, route)));
  return connections;
}
