import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';

/** Kubernetes sends this, and then an envelope with the object. */
export const MAGIC = Buffer.from('k8s\0');

// The numbers of the fields in apimachinery's generated.proto files. Every stored kind starts with its metadata.
export const ENVELOPE = { typeMeta: 1, raw: 2, contentEncoding: 3, contentType: 4 };
export const OBJECT = { metadata: 1 };
export const OBJECT_META = {
  name: 1,
  namespace: 3,
  uid: 5,
  resourceVersion: 6,
  labels: 11,
  annotations: 12,
  ownerReferences: 13,
};
export const OWNER_REFERENCE = { kind: 1, name: 3, uid: 4, apiVersion: 5 };
export const MAP_ENTRY = { key: 1, value: 2 };

interface Field {
  readonly number: number;
  /** Tag included, so that fields we do not know survive exactly. */
  readonly encoded: Uint8Array;
  /** Set for strings, bytes and messages. */
  readonly content: Uint8Array | undefined;
}

/** A protobuf message without its schema. Parsing throws on malformed bytes. */
export class WireMessage {
  readonly #fields: readonly Field[];

  private constructor(fields: readonly Field[]) {
    this.#fields = fields;
  }

  static parse(bytes: Uint8Array = new Uint8Array()): WireMessage {
    const reader = new BinaryReader(bytes);
    const fields: Field[] = [];
    while (reader.pos < reader.len) {
      const start = reader.pos;
      const [number, type] = reader.tag();
      const content = type === WireType.LengthDelimited ? reader.bytes() : void reader.skip(type, number);
      fields.push({ number, encoded: bytes.subarray(start, reader.pos), content });
    }
    return new WireMessage(fields);
  }

  /** Every occurrence of a string, bytes or message field. */
  all(number: number): Uint8Array[] {
    return this.#fields
      .filter((field) => field.number === number && field.content)
      .map(({ content }) => content!);
  }

  string(number: number): string {
    return Buffer.from(this.all(number).at(-1) ?? []).toString();
  }

  /** Nothing if the field is absent. */
  integer(number: number): number | undefined {
    const field = this.#fields.findLast((each) => each.number === number && !each.content);
    if (!field) return undefined;
    const reader = new BinaryReader(field.encoded);
    reader.tag();
    return Number(reader.int64());
  }

  /** Several occurrences of a message merge, as protobuf prescribes. */
  message(number: number): WireMessage {
    return WireMessage.parse(Buffer.concat(this.all(number)));
  }

  /** A field of the type `map<string, string>`, such as annotations. */
  map(number: number): Map<string, string> {
    const entries = this.all(number).map((entry) => WireMessage.parse(entry));
    return new Map(entries.map((entry) => [entry.string(MAP_ENTRY.key), entry.string(MAP_ENTRY.value)]));
  }

  /** Adds an occurrence of a field. */
  append(number: number, value: string | Uint8Array | WireMessage): WireMessage {
    const content = value instanceof WireMessage ? value.toBytes() : Buffer.from(value);
    const encoded = new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(content).finish();
    return new WireMessage([...this.#fields, { number, encoded, content }]);
  }

  /** Replaces every occurrence of a field. */
  with(number: number, value: string | Uint8Array | WireMessage): WireMessage {
    return new WireMessage(this.#fields.filter((field) => field.number !== number)).append(number, value);
  }

  toBytes(): Buffer {
    return Buffer.concat(this.#fields.map((field) => field.encoded));
  }
}

export interface ProtobufObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly object: WireMessage;
  /** The same body around a changed object. */
  readonly rewrap: (object: WireMessage) => Buffer;
}

/** Throws if the body is not Kubernetes protobuf. */
export function openEnvelope(body: Uint8Array): WireMessage {
  if (!MAGIC.equals(body.subarray(0, MAGIC.length))) throw new Error('it is not Kubernetes protobuf');
  return WireMessage.parse(body.subarray(MAGIC.length));
}

export function parseProtobufObject(body: Buffer): ProtobufObject {
  const envelope = openEnvelope(body);
  const type = envelope.message(ENVELOPE.typeMeta);
  return {
    apiVersion: type.string(1),
    kind: type.string(2),
    object: WireMessage.parse(envelope.all(ENVELOPE.raw).at(-1)),
    rewrap: (object) => Buffer.concat([MAGIC, envelope.with(ENVELOPE.raw, object).toBytes()]),
  };
}
