import { Turns } from '../base/turns.js';
import type { RemoteAccess } from '../cluster/access.js';
import { type Cluster, guardedCluster } from '../cluster/cluster.js';
import { chain, type Handler, type Layer } from '../kube/handler.js';
import type { OwnDeployment } from '../project/own-deployment.js';
import { faults } from './faults/feature.js';
import type { Hooks, Run } from './feature.js';
import { guardFlags, guards } from './guards/feature.js';
import { whatIsIntercepted } from './intercept/feature.js';
import { manifests } from './manifests/feature.js';
import { network, type PrivatePorts } from './network/feature.js';
import { owner } from './owner/feature.js';
import { rbac } from './rbac/feature.js';
import { record, showsPage } from './record/feature.js';
import { checkDeployedCopies } from './stand-in/feature.js';
import type { FeatureOptions } from './index.js';

/** One cluster with the layers that the calls of every child meet. `seat.ts` gives their order. */
export interface AttachedCluster {
  readonly cluster: Cluster;
  readonly layers: Readonly<
    Record<'record' | 'guards' | 'faults' | 'owner' | 'manifests', Layer | undefined>
  >;
}

/** Children may be launched side by side, and a shared feature need not reckon with that. */
function oneLaunchAtATime(hooks: Hooks): Hooks {
  const turns = new Turns();
  return {
    ...hooks,
    beforeLaunch: (launch, occasion) => turns.take(() => hooks.beforeLaunch?.(launch, occasion) ?? launch),
  };
}

/** What a start adds to the user's options. */
export interface Additions {
  /** Those of all programs that will run behind the proxy. */
  readonly ownDeployments?: readonly OwnDeployment[];
  /** The layer of `check`, which calls meet after the user's own faults. */
  readonly trialLayer?: ((cluster: Cluster) => Layer) | undefined;
  /** For an operator of `check` that runs beside copies of itself. It counts only in a network namespace. */
  readonly privatePorts?: PrivatePorts | undefined;
}

export type SharedFeatures = Awaited<ReturnType<typeof prepareShared>>;

/** The features that a proxy has once, however many children run behind it. */
export async function prepareShared(
  options: FeatureOptions,
  run: Run,
  { ownDeployments = [], trialLayer, privatePorts }: Additions,
) {
  const guarding = await guards.prepare(options, run);
  const injecting = await faults.prepare(options, run);
  const intercepted = await whatIsIntercepted(options, run);
  const installing = await manifests.prepare(options, run, { ownDeployments, intercepted });
  const permissions = await rbac.prepare(options, run, { isShown: showsPage(options) });
  const owning = await owner.prepare(options, run);
  const networking = await network.prepare(options, run, privatePorts);
  const calls = await record.prepare(options, run, {
    guards: guardFlags(options),
    permissions: permissions.used,
  });
  const hooks: (Hooks | undefined)[] = [calls, guarding, injecting, installing, permissions, owning];

  async function attachOne(cluster: Cluster, all: readonly Cluster[]): Promise<AttachedCluster> {
    // First, since the owner may be among the manifests.
    const installed = await installing?.attach(cluster, all);
    const injections = [await injecting.attach(cluster, all), trialLayer?.(cluster)];
    const layers = {
      record: await calls.attach(cluster, all),
      guards: await guarding?.attach(cluster, all),
      faults: (next: Handler) => chain(injections, next),
      owner: await owning?.attach(cluster, all),
      manifests: installed,
    };
    if (cluster === all[0]) await networking?.attach(cluster, layers.record);
    return { cluster, layers };
  }

  return {
    hooks: hooks.filter((each) => each !== undefined).map(oneLaunchAtATime),
    calls,
    permissions,
    networking,
    addFault: injecting.addFault,
    servingCerts: () => installing?.servingCerts(),
    webhooksAnswer: async () => installing?.webhooksAnswer() ?? true,
    /** The guards come first, so that they limit our own calls too. */
    async attach(accesses: readonly RemoteAccess[]): Promise<AttachedCluster[]> {
      const clusters = await Promise.all(
        accesses.map(async (access) => guardedCluster(access, await guarding?.guard(access))),
      );
      await Promise.all(clusters.map((each) => checkDeployedCopies(each, ownDeployments, options, run)));
      const attached: AttachedCluster[] = [];
      for (const cluster of clusters) attached.push(await attachOne(cluster, clusters));
      return attached;
    },
  };
}
