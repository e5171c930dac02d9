import type { Cluster } from '../../cluster/cluster.js';
import { type OptionsOf, toggle } from '../../options/spec.js';
import type { Active, Run } from '../feature.js';
import { releaseLease } from './release.js';
import { LeaseTracker } from './tracker.js';

const options = {
  /** On by default. */
  releaseLeases: toggle("Release a stopped operator's Leases; --no-release-leases keeps them", {
    onByDefault: true,
  }),
};

export interface Options extends OptionsOf<typeof options> {
  readonly dryRun?: boolean | undefined;
}

async function prepare(given: Options, { child, logger }: Run): Promise<Active | undefined> {
  if (child === 'none') return undefined;
  const { releaseLeases = true, dryRun = false } = given;
  const trackers = new Map<Cluster, LeaseTracker>();

  async function release([cluster, tracker]: [Cluster, LeaseTracker]): Promise<void> {
    const held = await tracker.takeHeld();
    if (releaseLeases) await Promise.all(held.map((lease) => releaseLease(lease, cluster, logger)));
  }

  return {
    async attach(cluster) {
      const repeats = child === 'command' ? 2 : 1;
      const tracker = new LeaseTracker({ client: cluster.client, logger, dryRun, repeats });
      trackers.set(cluster, tracker);
      return tracker.layer;
    },
    async afterExit() {
      await Promise.all([...trackers].map(release));
    },
  };
}

export const leases = { group: 'Leader election', options, prepare };
