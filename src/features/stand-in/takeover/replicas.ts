import type { Workload, ManagedFields } from '../../../pod/spec.js';

/**
 * The count to restore. It is written together with the zero, so a crash cannot lose it. It is a label,
 * because Kubernetes copies a Deployment's annotations to its ReplicaSet, where they stay.
 */
export const COUNT_LABEL = 'kdevproxy/replicas';
export const MANAGER = 'kdevproxy-scale-down';
const REPLICAS = 'f:replicas';

export interface Scale {
  readonly metadata: Pick<Workload['metadata'], 'labels' | 'managedFields'>;
  readonly spec: { readonly replicas: number };
}

export interface Change {
  readonly note: string | null;
  readonly replicas?: number | undefined;
}

const settersOf = ({ metadata }: Scale) =>
  metadata.managedFields.filter(({ fieldsV1 }) => fieldsV1['f:spec']?.[REPLICAS]);

/** Those others who set the count, by the server's own record. */
export const ownersOf = (now: Scale): ManagedFields[] =>
  settersOf(now).filter(({ manager }) => manager !== MANAGER);

/** The count that a run has noted and not restored. It is void once someone else has set one, even zero. */
export function notedCount(now: Scale): number | undefined {
  const { labels, managedFields } = now.metadata;
  // The server keeps no record for an object from which it was stripped.
  const isOurZero =
    managedFields.length === 0 ||
    settersOf(now)
      .map(({ manager }) => manager)
      .join() === MANAGER;
  const note = labels[COUNT_LABEL] ?? '';
  return now.spec.replicas === 0 && isOurZero && /^\d+$/.test(note) ? Number(note) : undefined;
}

/** Nothing where the count is zero already. */
export const toZero = ({ spec: { replicas } }: Scale): Change | undefined =>
  replicas > 0 ? { note: String(replicas), replicas: 0 } : undefined;

export const restored = (now: Scale): Change | undefined =>
  COUNT_LABEL in now.metadata.labels ? { note: null, replicas: notedCount(now) } : undefined;

/** Why a deployed copy may be acting, if one may. */
export function whyNotHeldBack(replicas: number, pods: number): 'scaled up' | 'has Pods' | undefined {
  if (replicas > 0) return 'scaled up';
  return pods > 0 ? 'has Pods' : undefined;
}

const isSame = (one: ManagedFields, other: ManagedFields) =>
  one.manager === other.manager && one.operation === other.operation && one.subresource === other.subresource;

/** The record of who set what, without us, and with the count back with its `owners`. Else their next apply would conflict. */
export function handedBack(
  entries: readonly ManagedFields[],
  owners: readonly ManagedFields[],
): ManagedFields[] {
  const others = entries.filter(({ manager }) => manager !== MANAGER);
  const gone = owners.filter((owner) => !others.some((entry) => isSame(entry, owner)));
  return [...others, ...gone].map((entry) => {
    if (!owners.some((owner) => isSame(entry, owner))) return entry;
    const { fieldsV1 } = entry;
    return { ...entry, fieldsV1: { ...fieldsV1, 'f:spec': { ...fieldsV1['f:spec'], [REPLICAS]: {} } } };
  });
}
