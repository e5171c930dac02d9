import { invalidOption, KdevproxyError } from '../../../base/errors.js';
import type { Cluster } from '../../../cluster/cluster.js';
import { KubeClient } from '../../../kube/client.js';
import type { Layer } from '../../../kube/handler.js';
import { Lease, leasePath } from '../../../kube/lease.js';
import { ifForbidden } from '../../../kube/refusals.js';
import type { Workload, Pod } from '../../../pod/spec.js';
import { hasCrashed, isStandIn, newStandInName } from '../../../pod/stand-in-name.js';
import { kubectlFor, livePods, nameOf, titleOf, workloadPath } from '../../../pod/workload.js';
import type { Run } from '../../feature.js';
import { ageOf, type Election, markerName } from './find-leases.js';
import { Leadership } from './leadership.js';
import { CALL, LeaseHolder, missingLease, summarize } from './lease-holder.js';
import { judge, type Terms } from './machine.js';
import { checkGuards, placeTaken, RUN_BESIDE } from './refusals.js';
import { notedCount } from './replicas.js';
import { ScaleDown } from './scale-down.js';

const ASK = `Ask for that right, ${RUN_BESIDE}.`;
const STOP_DAEMONS = 'Give it a nodeSelector that no node has';

export interface Place {
  readonly cluster: Cluster;
  readonly deployment: Workload;
  readonly pods: readonly Pod[];
  readonly election: Election;
}

interface Flags {
  readonly scaleDown: boolean;
  readonly besideDeployed: boolean;
}

export interface Takeover {
  /** Refuses the child's writes while we do not lead. */
  readonly layer: Layer;
  /** The deployed Pods are to go. */
  readonly scalesDown: boolean;
  /** The first change to the cluster. What it does is undone when the run ends. */
  begin(): Promise<void>;
  /** Resolves when the deployed copy can no longer be acting. */
  untilLeading(signal: AbortSignal): Promise<void>;
}

/** Throws for a colleague who is there. */
function abandonment(lease: Lease, { deployment, pods }: Place): Terms['abandoned'] {
  const seen = summarize(lease);
  const verdict = judge(seen, {
    isStandIn: isStandIn(seen.holder),
    hasCrashed: hasCrashed(seen.holder),
    hasPods: pods.length > 0,
    sinceRenewedMs: ageOf(lease),
    // A marker has displaced nobody.
    sinceAcquiredMs:
      lease.metadata.name === markerName(deployment)
        ? Infinity
        : Date.now() - Date.parse(lease.spec.acquireTime ?? ''),
  });
  if (verdict === 'occupied') throw placeTaken(nameOf(deployment), seen);
  return verdict;
}

function cannotHoldBack({ deployment, election }: Place): KdevproxyError {
  const held = election.others.filter(({ spec }) => spec.holderIdentity).slice(0, 5);
  const named = held
    .map(({ metadata, spec }) => `${metadata.name} (held by ${spec.holderIdentity})`)
    .join(', ');
  const byName = named && ` If one of these is its Lease, give that to --lease: ${named}.`;
  const stop =
    deployment.kind === 'DaemonSet' ? STOP_DAEMONS : 'Add --scale-down to stop it while kdevproxy runs';
  return new KdevproxyError(
    'PLACE_TAKEN',
    `${titleOf(deployment)} runs and its Pods hold no Lease, so it would act beside your operator`,
    { hint: `${stop}, ${RUN_BESIDE}. If both may write, add --beside-deployed.${byName}` },
  );
}

/** Makes every check that can be made before a change. Gives nothing if no copy has to be held back. */
export async function planTakeover(place: Place, flags: Flags, run: Run): Promise<Takeover | undefined> {
  const { cluster, deployment, pods, election } = place;
  const { logger, cleanup } = run;
  // The cluster's own client gives up with the run's signal, and what we take must be given back after that.
  const client = new KubeClient(cluster.handler);
  const [name, me] = [nameOf(deployment), newStandInName()];
  const scalesDown = flags.scaleDown || notedCount(deployment) !== undefined;
  const holders = new Map<string, LeaseHolder>();

  /** An elector that has lost once may never stand again, as Java's do not. */
  async function checkReturn(isTakenBack: () => Promise<boolean>): Promise<void> {
    // Pods that are scaled back up stand anew, and a sandbox's are simulated.
    if (scalesDown || run.isSandbox || (await livePods(client, deployment, CALL)).length === 0) return;
    if (await isTakenBack()) return logger.info(`${name} leads again`);
    logger.warn(
      `no Pod of ${name} has taken its Lease back yet, so the cluster has no operator. One that has just restarted needs a moment. If \`kubectl get leases -A\` does not show it soon, run \`${kubectlFor(deployment, 'rollout restart')}\`.`,
    );
  }

  function planToHold(lease: Lease, isTemporary: boolean): LeaseHolder {
    const isNew = isTemporary && !lease.metadata.resourceVersion;
    const abandoned = isNew ? { version: '', isQuiet: true } : abandonment(lease, place);
    checkGuards(cluster, 'PUT', leasePath(lease.metadata.namespace, lease.metadata.name), name);
    const terms = { me, isStandIn, abandoned };
    const holder = cleanup.use(
      new LeaseHolder({
        lease,
        deployment: name,
        terms,
        client,
        logger,
        afterHandBack: isTemporary ? 'delete' : checkReturn,
      }),
    );
    holders.set(nameOf(lease), holder);
    return holder;
  }

  async function planScaleDown(): Promise<ScaleDown> {
    if (deployment.kind === 'DaemonSet')
      throw invalidOption(
        `${titleOf(deployment)} cannot be scaled down`,
        `${STOP_DAEMONS}, and leave out --scale-down.`,
      );
    const [{ namespace }, markerLease] = [deployment.metadata, markerName(deployment)];
    const found = await client.find(leasePath(namespace, markerLease), Lease);
    const marker = planToHold(found ?? missingLease(namespace, markerLease), true);
    checkGuards(cluster, 'PATCH', workloadPath(deployment), name);
    const planned = new ScaleDown(client, deployment, logger);
    await planned.rehearse().catch(ifForbidden(`scale ${name} down`, ASK));
    cleanup.defer(() => planned.end(() => marker.hasPassedOn()));
    return planned;
  }

  for (const lease of election.leases) planToHold(lease, false);
  const scaleDown = scalesDown ? await planScaleDown() : undefined;
  if (holders.size === 0) {
    if (pods.length === 0) logger.info(`${name} has no Pods, so there is no deployed copy to hold back`);
    else if (flags.besideDeployed) logger.info(`the Pods of ${name} hold no Lease, and go on beside yours`);
    else throw cannotHoldBack(place);
    return undefined;
  }

  for (const [lease, holder] of holders)
    await holder.rehearse().catch(ifForbidden(`take the Lease ${lease}`, ASK));

  const leadership = cleanup.use(
    new Leadership([...holders.values(), ...(scaleDown ? [scaleDown] : [])], logger),
  );
  return {
    layer: leadership.layer,
    scalesDown,
    async begin() {
      for (const [lease, holder] of holders) {
        const waitMs = await holder.take();
        const wait = waitMs > 0 ? `; waiting ${waitMs / 1000} s, until its old holder has stepped down` : '';
        logger.info(`took the Lease ${lease}${wait}`);
      }
      await scaleDown?.begin();
    },
    async untilLeading(signal) {
      await scaleDown?.untilPodsAreGone(signal);
      await leadership.reached(signal);
    },
  };
}
