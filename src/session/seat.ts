import { join, resolve } from 'node:path';
import type { CleanupStack } from '../base/cleanup.js';
import { followLinks } from '../base/files/atomic.js';
import type { Cluster } from '../cluster/cluster.js';
import {
  checkKubeconfigDestination,
  localKubeconfig,
  removeKubeconfig,
  writeKubeconfig,
} from '../cluster/kubeconfig/local.js';
import type { Run, Serving } from '../features/feature.js';
import { type ChildsCluster, prepareSeatFeatures, unobservedSeatFeatures } from '../features/seat.js';
import type { AttachedCluster, SharedFeatures } from '../features/shared.js';
import { type Listener, planLocalSide } from '../http/listener/local-side.js';
import type { OwnDeployment } from '../project/own-deployment.js';
import type { EntryReader } from '../runner/environment/entries.js';
import { checkEnvDestination } from '../runner/environment/written-file.js';
import type { ProxyOptions } from './api.js';
import { launchesOf, type SeatLaunches } from './launches.js';

export type ServedCluster = Cluster & Pick<Listener, 'url' | 'address'>;

/** Who sits in a seat. */
export interface Occupant extends Pick<Run, 'child'>, Partial<Pick<Run, 'isWholeCommand'>> {
  readonly readEntries: EntryReader;
  readonly ownDeployment?: OwnDeployment | undefined;
  /** A test's command. Its calls pass the guards as the developer's, meet no fault and are in no report. */
  readonly isUnobserved?: boolean;
}

export interface OpenSeat {
  readonly served: readonly ServedCluster[];
  readonly serving: Serving;
}

/** One child's way into a proxy: its own ports, kubeconfig, variables, identity and Leases. */
export interface Seat {
  readonly run: Run;
  /** Known from the start, so that a build can begin before the file is there. */
  readonly kubeconfigPath: string;
  readonly launches: SeatLaunches;
  /** The ports go on `listeners`, which the caller closes before all else. */
  open(
    clusters: readonly AttachedCluster[],
    listeners: CleanupStack,
    sandboxKubeconfig?: string,
  ): Promise<OpenSeat>;
}

async function claimOwnFiles(options: ProxyOptions, { workspace }: Run): Promise<void> {
  if (options.writeKubeconfig) await checkKubeconfigDestination(options.writeKubeconfig);
  if (!options.writeEnv) return;
  await checkEnvDestination(options.writeEnv);
  workspace.watchdog().guardFolder(resolve(await followLinks(options.writeEnv)));
}

/** Checks options and files. It opens no socket. */
export async function prepareSeat(
  options: ProxyOptions,
  run: Run,
  shared: SharedFeatures,
  { ownDeployment, isUnobserved }: Pick<Occupant, 'ownDeployment' | 'isUnobserved'>,
): Promise<Seat> {
  const features = isUnobserved
    ? unobservedSeatFeatures(run, shared)
    : await prepareSeatFeatures(options, run, shared, ownDeployment);
  const makeLocalSide = await planLocalSide({ ...options, sharesThread: run.sharesThread }, run.logger);
  await claimOwnFiles(options, run);
  const kubeconfigPath = resolve(options.writeKubeconfig || join(run.workspace.folder(), 'kubeconfig.json'));
  const pointing: Record<string, string> = {
    KUBECONFIG: kubeconfigPath,
    K8S_AUTH_KUBECONFIG: kubeconfigPath,
  };

  return {
    run,
    kubeconfigPath,
    launches: launchesOf(
      [...(isUnobserved ? [] : shared.hooks), ...features.hooks],
      () => pointing,
      options,
      run,
      Boolean(options.deployment ?? (run.isSandbox && ownDeployment)),
    ),
    async open(clusters, listeners, sandboxKubeconfig) {
      // Not earlier, or a compiler would wait for the certificate.
      const local = await makeLocalSide();
      const all = clusters.map(({ cluster }) => cluster);
      const views = new Map<Cluster, ChildsCluster>();
      for (const each of clusters) views.set(each.cluster, await features.attach(each, all));
      const served: ServedCluster[] = [];
      for (const [cluster, { handler, namespace }] of views) {
        const { url, address } = listeners.use(await local.serve(handler, served.length));
        served.push({ ...cluster, namespace, url, address });
      }
      pointing['KDEVPROXY_URL'] = served[0]!.url;

      const kubeconfig = localKubeconfig(served, local.access);
      await writeKubeconfig(kubeconfigPath, kubeconfig, sandboxKubeconfig);
      // With no CA or token in it, the file would fit whatever has the port tomorrow.
      if (options.writeKubeconfig && options.secure === false)
        listeners.defer(() => removeKubeconfig(kubeconfigPath));

      const serving = {
        urls: new Map(served.map(({ context, url }) => [context, url])),
        access: local.access,
      };
      for (const hooks of features.hooks) await hooks.onServing?.(serving);
      return { served, serving };
    },
  };
}
