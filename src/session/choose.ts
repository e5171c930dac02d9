import { abortableStart } from '../base/abort.js';
import type { CleanupStack } from '../base/cleanup.js';
import { invalidOption } from '../base/errors.js';
import { listOf } from '../base/options/options.js';
import { connect, type ConnectOptions, type RemoteAccess } from '../cluster/access.js';
import type { ChoiceOptions } from '../cluster/kubeconfig/options.js';
import type { Remote } from '../cluster/kubeconfig/remote.js';
import { type Resolution, resolveRemotes } from '../cluster/kubeconfig/resolve.js';
import { clusterPath, MANAGEMENT_ID, rancherRootOf } from '../cluster/rancher/cluster-id.js';
import type { Rancher } from '../cluster/rancher/clusters.js';
import { clusterFinder } from '../cluster/rancher/find-cluster.js';
import type { OpenOptions, OpenSandbox } from '../sandbox/open.js';

type Options = ChoiceOptions &
  ConnectOptions &
  Omit<OpenOptions, 'clusters'> & { readonly sharedSandbox?: string | undefined };

export interface Choice extends Resolution {
  /** How to reach the remotes. No route applies to a sandbox. */
  readonly route: ConnectOptions;
  readonly sandbox?: OpenSandbox;
}

/** The Rancher that `remote` is behind, with the remote's own login. */
export async function rancherOf(
  remote: Remote,
  route: ConnectOptions,
  cleanup: CleanupStack,
): Promise<Rancher> {
  const { root } = rancherRootOf(remote.basePath);
  // It stays open, so that the clusters share its login to a bastion.
  const access = cleanup.use(await connect({ ...remote, basePath: root }, route));
  return { remote, client: access.unguardedClient };
}

async function behindRancher(
  via: Remote,
  wanted: readonly string[],
  route: ConnectOptions,
  cleanup: CleanupStack,
): Promise<Remote[]> {
  const find = clusterFinder(await rancherOf(via, route, cleanup));
  const { root } = rancherRootOf(via.basePath);
  return Promise.all(
    [...new Set(wanted)].map(async (context) => ({
      ...via,
      context,
      basePath: root + clusterPath(await find(context)),
    })),
  );
}

/** In a sandbox, each name that was asked for becomes the id of a cluster. */
async function inSandbox(options: Options, cleanup: CleanupStack): Promise<Choice> {
  const { namespace, logger, signal } = options;
  const contexts = [...new Set([...listOf(options.contexts), ...listOf(options.rancherCluster)])];
  const route = { logger, signal };
  const remotesIn = (kubeconfig: string) => resolveRemotes({ kubeconfig, contexts, namespace });
  if (options.sharedSandbox) return { ...(await remotesIn(options.sharedSandbox)), route };
  const clusters = contexts.filter((id) => id !== MANAGEMENT_ID);
  const { openSandbox } = await import('../sandbox/open.js');
  // No signal after the start: what uses the sandbox must close first.
  const sandbox = cleanup.use(
    await abortableStart(signal, (starting) =>
      openSandbox({ ...options, largeCrds: true, clusters, signal: starting }),
    ),
  );
  return { ...(await remotesIn(sandbox.kubeconfigPath)), route, sandbox };
}

/** Turns `--context`, `--rancher-cluster` and `--sandbox` into remotes. */
export async function chooseRemotes(options: Options, cleanup: CleanupStack): Promise<Choice> {
  if (options.sandbox) return inSandbox(options, cleanup);
  const resolution = await resolveRemotes(options);
  const wanted = listOf(options.rancherCluster);
  if (wanted.length === 0) return { ...resolution, route: options };

  const [via, ...more] = resolution.remotes;
  if (!via || more.length > 0) {
    throw invalidOption(
      '--rancher-cluster needs one context, whose Rancher and login it uses',
      'Give --context at most once.',
    );
  }
  return { ...resolution, remotes: await behindRancher(via, wanted, options, cleanup), route: options };
}

export async function connectAll({ remotes, route }: Choice, cleanup: CleanupStack): Promise<RemoteAccess[]> {
  const accesses: RemoteAccess[] = [];
  for (const remote of remotes) accesses.push(cleanup.use(await connect(remote, route)));
  return accesses;
}
