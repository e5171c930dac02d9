import { onceEach } from '../../base/logger.js';
import { type OptionsOf, toggle } from '../../base/options/spec.js';
import type { Cluster } from '../../cluster/cluster.js';
import { KubeClient } from '../../kube/client.js';
import type { Layer } from '../../kube/handler.js';
import type { Hooks, Run } from '../feature.js';
import { Outsiders } from './outsiders.js';
import { releaseLease } from './release.js';
import { LeaseTracker } from './tracker.js';

const options = {
  /** On by default. */
  releaseLeases: toggle("Release a stopped operator's Leases; --no-release-leases keeps them", {
    onByDefault: true,
  }),
};

export interface Options extends OptionsOf<typeof options> {
  readonly deployment?: string | undefined;
}

function adviceOn(holder: string, { deployment }: Options): string {
  if (holder.startsWith('kdevproxy_'))
    return 'a colleague is standing in for the deployed copy. Add --deployment with --dry-run to run beside them';
  return deployment
    ? `a deployed copy is probably running. If it is ${deployment}, give this Lease to --lease`
    : 'a deployed copy is probably running. Take its place with --deployment NAMESPACE/NAME';
}

/** Leases that the proxy keeps for the child alone. */
interface KeptLeases {
  /** Says whether the Lease is one of them. */
  free(lease: { readonly namespace: string; readonly name: string; readonly holder: string }): boolean;
}

export interface ActiveLeases extends Hooks {
  attach(cluster: Cluster, kept: KeptLeases | undefined): Layer;
}

async function prepare(given: Options, { child, logger, cleanup }: Run): Promise<ActiveLeases | undefined> {
  const { releaseLeases = true } = given;
  if (child === 'none' && !releaseLeases) return undefined;
  const warn = onceEach(logger);
  const onHeldByOther = (lease: string, holder: string) =>
    warn(`the Lease ${lease} is held by ${holder}: ${adviceOn(holder, given)}, or the operator will wait.`);
  const newTracker = ({ client }: Cluster) =>
    new LeaseTracker({ client, onHeldByOther, repeats: child === 'operator' ? 1 : 2 });
  const releases: (() => Promise<void>)[] = [];

  async function release(
    cluster: Cluster,
    tracker: LeaseTracker,
    kept: KeptLeases | undefined,
  ): Promise<void> {
    const real = (await tracker.takeHeld()).filter((lease) => !kept?.free(lease));
    if (releaseLeases) await Promise.all(real.map((lease) => releaseLease(lease, cluster, logger)));
  }

  return {
    attach(cluster, kept) {
      if (child === 'none') {
        // The cluster's own client gives up with the run's signal, which comes before the last release.
        const lasting = { ...cluster, client: new KubeClient(cluster.handler) };
        const outsiders = new Outsiders(
          () => newTracker(cluster),
          (tracker) => release(lasting, tracker, kept),
        );
        return cleanup.use(outsiders).layer;
      }
      const tracker = newTracker(cluster);
      releases.push(() => release(cluster, tracker, kept));
      return tracker.layer;
    },
    async afterExit() {
      await Promise.all(releases.map((each) => each()));
    },
  };
}

export const leases = { group: 'Leader election', options, prepare };
