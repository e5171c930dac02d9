import { randomBytes } from 'node:crypto';
import { availableParallelism, hostname, totalmem } from 'node:os';
import { parseQuantity } from '../kube/quantity.js';
import type { Container, Workload, FieldSource, Pod } from './spec.js';

/** The child binds to the Pod's address, so that must be one of this machine. */
const LOOPBACK = '127.0.0.1';
/** Many operators go by their Pod's name in an election, where two of one name would both lead. */
const OWN_SUFFIX = `kdevproxy-${randomBytes(3).toString('hex')}`;

export const madeUpName = ({ metadata }: Workload) => `${metadata.name}-${OWN_SUFFIX}`;

/** The Pod that the child is told that it is. `node` is for one that is on none. */
export function podFor(workload: Workload, deployed: Pod | undefined, node = hostname()): Pod {
  const {
    metadata,
    spec: { template },
  } = workload;
  return {
    metadata: {
      ...template.metadata,
      namespace: metadata.namespace,
      // Some operators read their own Pod, so a real name is the better one.
      name: deployed?.metadata.name ?? madeUpName(workload),
      uid: deployed?.metadata.uid ?? metadata.uid,
      labels: { ...deployed?.metadata.labels, ...template.metadata.labels },
    },
    spec: {
      ...template.spec,
      nodeName: deployed?.spec.nodeName || template.spec.nodeName || node,
      serviceAccountName: template.spec.serviceAccountName || 'default',
    },
    status: { phase: 'Running', hostIP: deployed?.status.hostIP || LOOPBACK, containerStatuses: [] },
  };
}

const asLines = (mapping: Record<string, string>) =>
  Object.keys(mapping)
    .toSorted()
    .map((key) => `${key}=${JSON.stringify(mapping[key])}`)
    .join('\n');

function podField(path: string, { metadata, spec, status }: Pod): string | undefined {
  const [, mapping, key = ''] = /^metadata\.(labels|annotations)\['(.*)'\]$/.exec(path) ?? [];
  if (mapping)
    return (
      new Map(Object.entries(mapping === 'labels' ? metadata.labels : metadata.annotations)).get(key) ?? ''
    );
  return {
    'metadata.name': metadata.name,
    'metadata.namespace': metadata.namespace,
    'metadata.uid': metadata.uid,
    'metadata.labels': asLines(metadata.labels),
    'metadata.annotations': asLines(metadata.annotations),
    'spec.nodeName': spec.nodeName,
    'spec.serviceAccountName': spec.serviceAccountName,
    'status.hostIP': status.hostIP,
    'status.hostIPs': status.hostIP,
    'status.podIP': LOOPBACK,
    'status.podIPs': LOOPBACK,
  }[path];
}

function resourceField(
  resource: string,
  divisor: string,
  { resources: { limits, requests } }: Container,
): string {
  const [side, name = ''] = resource.split(/\.(.*)/);
  // A missing request is the limit. A missing limit is what the node has, and the node is this machine.
  const amount = parseQuantity((side === 'requests' && requests[name]) || limits[name] || '0') ?? 0;
  const machine = side === 'limits' ? { cpu: availableParallelism(), memory: totalmem() }[name] : 0;
  const whole = (value: number) => (name === 'cpu' ? Math.round(value * 1000) : Math.ceil(value));
  return String(Math.ceil(whole(amount || (machine ?? 0)) / whole(parseQuantity(divisor) || 1)));
}

/** What the downward API gives, or nothing for a source that we do not know. */
export function fieldValue(
  { fieldRef, resourceFieldRef }: FieldSource,
  pod: Pod,
  own: Container,
): string | undefined {
  if (fieldRef) return podField(fieldRef.fieldPath, pod);
  if (!resourceFieldRef) return undefined;
  const { containerName, resource, divisor } = resourceFieldRef;
  const containers = [...pod.spec.containers, ...pod.spec.initContainers];
  const container = containers.find(({ name }) => name === (containerName || own.name));
  return container && resourceField(resource, divisor, container);
}
