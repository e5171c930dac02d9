import type { Cluster } from '../cluster/cluster.js';
import { chain, type Handler } from '../kube/handler.js';
import type { OwnDeployment } from '../project/own-deployment.js';
import { cache } from './cache/feature.js';
import type { Hooks, Run } from './feature.js';
import { identity } from './identity/feature.js';
import { intercept } from './intercept/feature.js';
import { leases } from './leases/feature.js';
import type { AttachedCluster, SharedFeatures } from './shared.js';
import { standIn } from './stand-in/feature.js';
import type { FeatureOptions } from './index.js';

/** The options that may differ between the children of one proxy. */
export const SEAT_OPTIONS = [leases, standIn, intercept, cache, identity].flatMap(({ options }) =>
  Object.keys(options),
);

/** Those of them that name the place which one child takes, and no other. */
export const PLACE_OPTIONS = Object.keys(standIn.options);

/** One cluster as one child sees it. */
export interface ChildsCluster {
  readonly handler: Handler;
  readonly namespace: string;
}

export type SeatFeatures = Awaited<ReturnType<typeof prepareSeatFeatures>>;

/** A test's command has only the cluster's network. */
export function unobservedSeatFeatures(run: Run, shared: SharedFeatures): SeatFeatures {
  const networking = shared.networking?.forChild(run);
  return {
    hooks: networking ? [networking] : [],
    async attach({ cluster }) {
      await networking?.attach(cluster.namespace);
      return cluster;
    },
  };
}

/** The features that each child has for itself: whose place it takes, who it is, its Leases and its cache. */
export async function prepareSeatFeatures(
  options: FeatureOptions,
  run: Run,
  shared: SharedFeatures,
  ownDeployment: OwnDeployment | undefined,
) {
  const electing = await leases.prepare(options, run);
  const standing = await standIn.prepare(options, run, { ownDeployment, servingCerts: shared.servingCerts });
  const intercepting = await intercept.prepare(options, run);
  const caching = await cache.prepare(options, run);
  const acting = await identity.prepare(options, run);
  const networking = shared.networking?.forChild(run);
  const hooks: (Hooks | undefined)[] = [electing, standing, intercepting, caching, networking];

  async function attach(
    { cluster, layers }: AttachedCluster,
    all: readonly Cluster[],
  ): Promise<ChildsCluster> {
    const place = await standing?.attach(cluster, all);
    await intercepting?.attach(cluster);
    const assumed = await acting.assume(cluster, place?.account);
    const { layer: tracking, own } = electing.attach(cluster, place?.keepsLease);
    const observing = [
      layers.faults,
      tracking,
      shared.permissions.attach(cluster, { isAssumed: assumed !== undefined, podAccount: place?.account }),
    ];
    const toCluster = chain(
      [
        layers.guards,
        ...observing,
        place?.layer,
        layers.owner,
        layers.manifests,
        await caching?.attach(cluster, all),
      ],
      assumed ?? cluster.access.handler,
    );
    // The child's own Leases end in memory. That chain has no way to the cluster, and so needs no guard.
    const toOwnLeases = chain(observing, own.handler);
    const route: Handler = (request) => (own.covers(request.info) ? toOwnLeases : toCluster)(request);
    const namespace = place?.clientNamespace ?? cluster.namespace;
    await networking?.attach(namespace);
    return { handler: chain([layers.record], route), namespace };
  }

  return { hooks: hooks.filter((each) => each !== undefined), attach };
}
