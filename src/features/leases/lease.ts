import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import * as v from 'valibot';
import { parseProtobufObject, PROTOBUF, type WireMessage } from '../../kube/protobuf.js';

/** Loose, so that a Lease which is written back loses nothing. */
export const LeaseObject = v.looseObject({
  metadata: v.looseObject({ name: v.string() }),
  spec: v.looseObject({ holderIdentity: v.nullish(v.string(), ''), renewTime: v.nullish(v.string()) }),
});

export interface Lease {
  readonly name: string;
  /** Empty when the Lease is free. */
  readonly holder: string;
  /** In milliseconds since 1970. */
  readonly renewedAt: number | undefined;
}

export function summarize({ metadata, spec }: v.InferOutput<typeof LeaseObject>): Lease {
  const renewedAt = spec.renewTime ? Date.parse(spec.renewTime) : undefined;
  return { name: metadata.name, holder: spec.holderIdentity, renewedAt };
}

// Field numbers from k8s.io/api/coordination/v1 and apimachinery.
const LEASE = { metadata: 1, spec: 2 };
const METADATA = { name: 1 };
const SPEC = { holderIdentity: 1, renewTime: 4 };
const TIME = { seconds: 1, nanos: 2 };

function millisecondsOf(time: Uint8Array): number {
  const reader = new BinaryReader(time);
  let milliseconds = 0;
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    if (type !== WireType.Varint) reader.skip(type, field);
    else if (field === TIME.seconds) milliseconds += Number(reader.int64()) * 1000;
    else if (field === TIME.nanos) milliseconds += Math.floor(reader.int32() / 1e6);
    else reader.skip(type, field);
  }
  return milliseconds;
}

function fromProtobuf(lease: WireMessage): Lease {
  const spec = lease.message(LEASE.spec);
  const renewTime = spec.all(SPEC.renewTime).at(-1);
  return {
    name: lease.message(LEASE.metadata).string(METADATA.name),
    holder: spec.string(SPEC.holderIdentity),
    renewedAt: renewTime && millisecondsOf(renewTime),
  };
}

/** Nothing for a body that is no whole Lease, such as a Table or a Status. */
export function decodeLease(body: Buffer, mediaType: string): Lease | undefined {
  try {
    if (mediaType !== PROTOBUF) return summarize(v.parse(LeaseObject, JSON.parse(body.toString())));
    const { kind, object } = parseProtobufObject(body);
    return kind === 'Lease' ? fromProtobuf(object) : undefined;
  } catch {
    return undefined;
  }
}

export function leasePath(namespace: string, name: string): string {
  return `/apis/coordination.k8s.io/v1/namespaces/${encodeURIComponent(namespace)}/leases/${encodeURIComponent(name)}`;
}
