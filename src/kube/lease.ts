import * as v from 'valibot';
import { attempt } from '../base/attempt.js';
import { OBJECT_META, parseProtobufObject, PROTOBUF, type WireMessage } from './protobuf.js';

/** Loose, so that a Lease which is written back loses nothing. */
export const Lease = v.looseObject({
  metadata: v.looseObject({
    name: v.string(),
    namespace: v.optional(v.string(), ''),
    resourceVersion: v.nullish(v.string(), ''),
    annotations: v.nullish(v.record(v.string(), v.string())),
    managedFields: v.nullish(v.array(v.looseObject({ manager: v.optional(v.string()) }))),
  }),
  spec: v.nullish(
    v.looseObject({
      /** Empty when the Lease is free. */
      holderIdentity: v.nullish(v.string(), ''),
      leaseDurationSeconds: v.nullish(v.number()),
      acquireTime: v.nullish(v.string()),
      renewTime: v.nullish(v.string()),
      leaseTransitions: v.nullish(v.number()),
    }),
    {},
  ),
});
export type Lease = v.InferOutput<typeof Lease>;

export const LEASE_TYPE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' };

/**
 * What frees a Lease. The short duration is for clients that look only at the time. The official Java client
 * waits out a holder that is merely empty, and Rust's kube-leader-election fails on one that is missing.
 */
export const free = (keepsHolder: boolean) => ({
  holderIdentity: keepsHolder ? '' : undefined,
  leaseDurationSeconds: 1,
});

/** Whether kube-leader-election holds this Lease, which writes under its holder's name. */
export const needsHolder = ({ metadata, spec }: Lease): boolean =>
  metadata.managedFields?.some(({ manager }) => manager === spec.holderIdentity) ?? false;

/** With no name, the path of the namespace's Leases. */
export function leasePath(namespace: string, name = ''): string {
  const collection = `/apis/${LEASE_TYPE.apiVersion}/namespaces/${encodeURIComponent(namespace)}/leases`;
  return name ? `${collection}/${encodeURIComponent(name)}` : collection;
}

/** The server takes a Lease's times only with six digits after the point. */
export function microTime(milliseconds: number, microseconds = 0): string {
  return new Date(milliseconds).toISOString().replace('Z', `${String(microseconds).padStart(3, '0')}Z`);
}

// Field numbers from k8s.io/api/coordination/v1 and apimachinery.
const LEASE = { metadata: 1, spec: 2 };
const SPEC = {
  holderIdentity: 1,
  leaseDurationSeconds: 2,
  acquireTime: 3,
  renewTime: 4,
  leaseTransitions: 5,
};
const TIME = { seconds: 1, nanos: 2 };

function timeOf(spec: WireMessage, field: number): string | undefined {
  const time = spec.message(field);
  const [seconds, nanos = 0] = [time.integer(TIME.seconds), time.integer(TIME.nanos)];
  if (seconds === undefined) return undefined;
  return microTime(seconds * 1000 + Math.floor(nanos / 1e6), Math.floor(nanos / 1e3) % 1000);
}

function fromProtobuf(lease: WireMessage): Lease {
  const [metadata, spec] = [lease.message(LEASE.metadata), lease.message(LEASE.spec)];
  return {
    metadata: {
      name: metadata.string(OBJECT_META.name),
      namespace: metadata.string(OBJECT_META.namespace),
      resourceVersion: metadata.string(OBJECT_META.resourceVersion),
    },
    spec: {
      holderIdentity: spec.string(SPEC.holderIdentity),
      leaseDurationSeconds: spec.integer(SPEC.leaseDurationSeconds),
      acquireTime: timeOf(spec, SPEC.acquireTime),
      renewTime: timeOf(spec, SPEC.renewTime),
      leaseTransitions: spec.integer(SPEC.leaseTransitions),
    },
  };
}

/** Nothing for a body that is no whole Lease, such as a Table or a Status. Of protobuf, only what elections use. */
export function decodeLease(body: Buffer, mediaType: string): Lease | undefined {
  return attempt(() => {
    if (mediaType !== PROTOBUF) return v.parse(Lease, JSON.parse(body.toString()));
    const { kind, object } = parseProtobufObject(body);
    return kind === 'Lease' ? fromProtobuf(object) : undefined;
  });
}
