import type { KubeClient } from '../../../kube/client.js';
import { Lease, LEASE_TYPE, leasePath } from '../../../kube/lease.js';
import { unlessStatus } from '../../../kube/refusals.js';
import { type Workload, itemsOf, Pod } from '../../../pod/spec.js';
import { isStandIn } from '../../../pod/stand-in-name.js';
import { nameOf } from '../../../pod/workload.js';
import { DEPLOYMENT_NOTE, summarize } from './lease-holder.js';

/** A copy that lost its Lease asks for it again within the kubelet's longest back-off of five minutes. */
const IN_USE_MS = 10 * 60_000;
/** By this time after a Lease has expired, a copy that runs and wants it has taken it. */
const TAKEN_UP_MS = 30_000;
/** What follows its name in its Pods' names. Kubernetes makes these of no vowels. */
const POD_SUFFIX = {
  Deployment: /^-[b-df-hj-np-tv-xz24-9]{6,10}-[b-df-hj-np-tv-xz24-9]{5}(?![a-z\d])/,
  StatefulSet: /^-\d+(?![-a-z\d])/,
  DaemonSet: /^-[b-df-hj-np-tv-xz24-9]{5}(?![-a-z\d])/,
};

export interface Election {
  /** The Leases that decide which copy of the operator leads. */
  readonly leases: readonly Lease[];
  /** The other Leases in the Deployment's namespace. */
  readonly others: readonly Lease[];
}

/** Held while the Deployment is scaled down, so that others can tell a running kdevproxy from a dead one. */
export const markerName = ({ metadata }: Workload) => `kdevproxy-${metadata.name}`;

export const ageOf = ({ spec }: Lease) => Date.now() - Date.parse(spec.renewTime ?? '0');

/** client-go adds `_` and a UUID to the Pod's name. Others add a word of their own, or nothing. */
export function isHeldBy({ spec: { holderIdentity } }: Lease, pods: readonly Pod[]): boolean {
  return pods.some(
    ({ metadata: { name } }) =>
      holderIdentity.startsWith(name) && !/[a-z\d]/.test(holderIdentity.charAt(name.length)),
  );
}

/** For how long all of its containers have been running. */
function uptimeOf({ status: { containerStatuses } }: Pod): number {
  const uptimes = containerStatuses.map(({ state: { running } }) =>
    running ? Date.now() - Date.parse(running.startedAt) : 0,
  );
  return uptimes.length > 0 ? Math.min(...uptimes) : 0;
}

/** Of a Lease that no Pod holds. One that the copy has passed up would not hold it back. */
function isInUse(lease: Lease, pods: readonly Pod[]): boolean {
  const { holder, durationMs } = summarize(lease);
  const hasPassedItUp = (pod: Pod) => Math.min(ageOf(lease), uptimeOf(pod)) > durationMs + TAKEN_UP_MS;
  // A colleague's Lease may only look old, by a clock that is wrong.
  return pods.length === 0 || (ageOf(lease) < IN_USE_MS && (isStandIn(holder) || !pods.some(hasPassedItUp)));
}

/** In kube-system the control plane holds Leases under its node's name, and it may run in no Pod, as in k3s. */
function hostnameOf({ metadata, spec }: Pod): string {
  if (!spec.hostNetwork) return spec.hostname;
  return metadata.namespace === 'kube-system' ? '' : spec.nodeName;
}

/** Hostnames that are not Pods' names, unless a neighbour has the same and its Lease could be mistaken. */
async function ownHostnames(client: KubeClient, namespace: string, pods: readonly Pod[]): Promise<string[]> {
  const hostnames = pods.map(hostnameOf).filter(Boolean);
  if (hostnames.length === 0) return [];
  const { items } = await client.json('GET', `/api/v1/namespaces/${namespace}/pods`, itemsOf(Pod));
  const neighbours = items.filter(({ metadata }) => !pods.some((pod) => pod.metadata.uid === metadata.uid));
  return hostnames.filter((hostname) => !neighbours.map(hostnameOf).includes(hostname));
}

async function leasesElsewhere(client: KubeClient, namespace: string): Promise<Lease[]> {
  const selector = encodeURIComponent(`metadata.namespace!=kube-node-lease,metadata.namespace!=${namespace}`);
  const listing = client.json(
    'GET',
    `/apis/${LEASE_TYPE.apiVersion}/leases?fieldSelector=${selector}`,
    itemsOf(Lease),
  );
  return (await listing.catch(unlessStatus(403)))?.items ?? [];
}

/** Looks in the Deployment's namespace, and in the others only if it finds nothing there. */
export async function findLeases(
  client: KubeClient,
  deployment: Workload,
  pods: readonly Pod[],
): Promise<Election> {
  const { namespace, name } = deployment.metadata;
  const [{ items }, hostnames] = await Promise.all([
    client.json('GET', leasePath(namespace), itemsOf(Lease)),
    ownHostnames(client, namespace, pods),
  ]);
  // The note may come from a wrong --lease, so it does not count against a stranger who holds the Lease.
  const wasTakenBefore = ({ metadata, spec: { holderIdentity: holder } }: Lease) =>
    metadata.annotations?.[DEPLOYMENT_NOTE] === nameOf(deployment) && (!holder || isStandIn(holder));
  const isOurs = (lease: Lease) => isHeldBy(lease, pods) || (wasTakenBefore(lease) && isInUse(lease, pods));
  // These signs are too weak for another namespace, where the same operator may be installed again.
  const isOursHere = (lease: Lease) => {
    const holder = lease.spec.holderIdentity;
    const isFormerPod =
      holder.startsWith(name) && POD_SUFFIX[deployment.kind].test(holder.slice(name.length));
    return (
      isOurs(lease) || hostnames.includes(holder.split('_')[0]!) || (isFormerPod && isInUse(lease, pods))
    );
  };

  const here = items.filter(({ metadata }) => metadata.name !== markerName(deployment));
  const leases = here.filter(isOursHere);
  return {
    leases: leases.length > 0 ? leases : (await leasesElsewhere(client, namespace)).filter(isOurs),
    others: here.filter((lease) => !leases.includes(lease)),
  };
}
