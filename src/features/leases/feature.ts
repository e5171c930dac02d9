import { onceEach } from '../../base/logger.js';
import { type OptionsOf, toggle } from '../../base/options/spec.js';
import type { Cluster } from '../../cluster/cluster.js';
import { KubeClient } from '../../kube/client.js';
import type { Layer } from '../../kube/handler.js';
import type { Hooks, Run } from '../feature.js';
import { Outsiders } from './outsiders.js';
import { type IsOwn, OwnLeases } from './own-leases.js';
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

export interface ActiveLeases extends Hooks {
  /** `isOwn` names the Leases that the proxy keeps for this child alone. The layer learns which it holds. */
  attach(cluster: Cluster, isOwn: IsOwn | undefined): { layer: Layer | undefined; own: OwnLeases };
}

async function prepare(given: Options, { child, logger, cleanup }: Run): Promise<ActiveLeases> {
  const { releaseLeases = true } = given;
  const warn = onceEach(logger);
  const onHeldByOther = (lease: string, holder: string) =>
    warn(`the Lease ${lease} is held by ${holder}: ${adviceOn(holder, given)}, or the operator will wait.`);
  const releases: (() => Promise<void>)[] = [];

  return {
    attach({ handler, whyBlocked }, isOwn = () => false) {
      // The cluster's own client gives up with the run's signal, which comes before the last release.
      const [client, own] = [new KubeClient(handler), new OwnLeases(isOwn)];
      const newTracker = () =>
        new LeaseTracker({ client, onHeldByOther, repeats: child === 'operator' ? 1 : 2 });
      async function release(tracker: LeaseTracker): Promise<void> {
        const real = (await tracker.takeHeld()).filter((lease) => !own.free(lease));
        if (releaseLeases)
          await Promise.all(real.map((lease) => releaseLease(lease, { client, whyBlocked }, logger)));
      }
      if (child === 'none')
        return {
          own,
          layer: releaseLeases ? cleanup.use(new Outsiders(newTracker, release)).layer : undefined,
        };
      const tracker = newTracker();
      releases.push(() => release(tracker).then(() => own.freeAll()));
      return { own, layer: tracker.layer };
    },
    async afterExit() {
      await Promise.all(releases.map((each) => each()));
    },
  };
}

export const leases = { group: 'Leader election', options, prepare };
