import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';

/** Kubernetes sends this, then a `runtime.Unknown` whose field 2 is the object. */
const MAGIC = Buffer.from('k8s\0');
const TYPE_META = 1;
const RAW_OBJECT = 2;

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
    return this.#fields.flatMap((field) => (field.number === number && field.content ? [field.content] : []));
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

/** Opens a Kubernetes protobuf body. Throws if it is none. */
export function parseProtobufObject(body: Buffer): ProtobufObject {
  if (!body.subarray(0, MAGIC.length).equals(MAGIC)) throw new Error('it is not Kubernetes protobuf');
  const envelope = WireMessage.parse(body.subarray(MAGIC.length));
  const type = envelope.message(TYPE_META);
  return {
    apiVersion: type.string(1),
    kind: type.string(2),
    object: WireMessage.parse(envelope.all(RAW_OBJECT).at(-1)),
    rewrap: (object) => Buffer.concat([MAGIC, envelope.with(RAW_OBJECT, object).toBytes()]),
  };
}
