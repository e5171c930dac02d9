// What says nothing of an operator's work: it is neither compared nor struck.
import type { Collection, Stored } from './life.js';

export const LEADER_ANNOTATION = 'control-plane.alpha.kubernetes.io/leader';

const RESOURCES = new Set([
  'events.',
  'events.events.k8s.io',
  'leases.coordination.k8s.io',
  'componentstatuses.',
  'controllerrevisions.apps',
  'ipaddresses.networking.k8s.io',
  'flowschemas.flowcontrol.apiserver.k8s.io',
  'prioritylevelconfigurations.flowcontrol.apiserver.k8s.io',
  'kopfpeerings.kopf.dev',
  'clusterkopfpeerings.kopf.dev',
]);

export const isBookkeepingResource = ({ group, resource }: Omit<Collection, 'cluster'>): boolean =>
  RESOURCES.has(`${resource}.${group}`);

/** A leader's lock, or the addresses that Kubernetes keeps for a Service. */
export function isBookkeeping({ resource }: Pick<Collection, 'resource'>, { metadata }: Stored): boolean {
  const { annotations, labels } = metadata;
  if (resource === 'endpointslices')
    return !!labels?.['endpointslice.kubernetes.io/managed-by']?.endsWith('-controller.k8s.io');
  const isKubernetesOwn = resource === 'endpoints' && labels?.['endpoints.kubernetes.io/managed-by'];
  const hasTriggerTime = annotations?.['endpoints.kubernetes.io/last-change-trigger-time'];
  return !!(annotations?.[LEADER_ANNOTATION] ?? isKubernetesOwn) || !!hasTriggerTime;
}
