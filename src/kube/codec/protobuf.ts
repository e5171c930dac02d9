import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { ENVELOPE, MAGIC, OBJECT, OBJECT_META, openEnvelope, PROTOBUF, WireMessage } from '../protobuf.js';
import { type Codec, INITIAL_EVENTS_END, type Item, lengthOf, type Writer } from './codec.js';

const LIST = { metadata: 1, items: 2 };
const LIST_META = { selfLink: 1, resourceVersion: 2, continue: 3, remainingItemCount: 4 };
const EVENT = { type: 1, object: 2 };
const EXTENSION = { raw: 1 };

/** A frame begins with the length of its event. */
const LENGTH_BYTES = 4;

/** Unlike `WireMessage.message`, this copies nothing. */
function only(message: WireMessage, number: number): Uint8Array {
  const [content, another] = message.all(number);
  if (!content || another) throw new Error(`the protobuf does not have field ${number} once`);
  return content;
}

const field = (number: number, pieces: readonly Uint8Array[]): Uint8Array[] => [
  new BinaryWriter().tag(number, WireType.LengthDelimited).uint32(lengthOf(pieces)).finish(),
  ...pieces,
];
const textField = (number: number, text = '') => field(number, [Buffer.from(text)]);

/** Gives a function that puts another object into an envelope like this one. */
function wrapperOf(envelope: WireMessage): (raw: Uint8Array[]) => Uint8Array[] {
  const head = Buffer.concat([MAGIC, ...field(ENVELOPE.typeMeta, [only(envelope, ENVELOPE.typeMeta)])]);
  return (raw) => [head, ...field(ENVELOPE.raw, raw), ENVELOPE_END];
}
const ENVELOPE_END = Buffer.concat([
  ...textField(ENVELOPE.contentEncoding),
  ...textField(ENVELOPE.contentType),
]);

function itemOf(bytes: Uint8Array): Item {
  const metadata = only(WireMessage.parse(bytes), OBJECT.metadata);
  const fields = WireMessage.parse(metadata);
  return {
    namespace: fields.string(OBJECT_META.namespace),
    name: fields.string(OBJECT_META.name),
    uid: fields.string(OBJECT_META.uid),
    resourceVersion: fields.string(OBJECT_META.resourceVersion),
    bytes,
    metadataBytes: metadata.length,
  };
}

function listWriter(wrap: ReturnType<typeof wrapperOf>): Writer {
  return (items, { resourceVersion, continue: token, remainingItemCount }) => {
    const meta = [
      ...textField(LIST_META.selfLink),
      ...textField(LIST_META.resourceVersion, resourceVersion),
      ...textField(LIST_META.continue, token),
    ];
    if (remainingItemCount !== undefined)
      meta.push(
        new BinaryWriter()
          .tag(LIST_META.remainingItemCount, WireType.Varint)
          .int64(remainingItemCount)
          .finish(),
      );
    return wrap([...field(LIST.metadata, meta), ...items.flatMap(({ bytes }) => field(LIST.items, [bytes]))]);
  };
}

function writeEvent(type: string, object: readonly Uint8Array[]): Uint8Array[] {
  const event = [...textField(EVENT.type, type), ...field(EVENT.object, field(EXTENSION.raw, object))];
  const length = Buffer.allocUnsafe(LENGTH_BYTES);
  length.writeUInt32BE(lengthOf(event));
  return [length, ...event];
}

export const protobuf: Codec = {
  mediaType: PROTOBUF,
  readItem: (body) => itemOf(only(openEnvelope(body), ENVELOPE.raw)),

  readList(body) {
    const envelope = openEnvelope(body);
    const list = WireMessage.parse(only(envelope, ENVELOPE.raw));
    const fields = list.message(LIST.metadata);
    const meta = {
      resourceVersion: fields.string(LIST_META.resourceVersion),
      continue: fields.string(LIST_META.continue),
    };
    return { items: list.all(LIST.items).map(itemOf), meta, write: listWriter(wrapperOf(envelope)) };
  },

  frameEnd(begun, begunBytes, chunk) {
    if (begunBytes + chunk.length < LENGTH_BYTES) return Infinity;
    const start = Buffer.concat([...begun.slice(0, LENGTH_BYTES), chunk], LENGTH_BYTES);
    return LENGTH_BYTES + start.readUInt32BE() - begunBytes;
  },

  readEvent(frame) {
    const event = WireMessage.parse(frame.subarray(LENGTH_BYTES));
    const { buffer, byteOffset, length } = only(WireMessage.parse(only(event, EVENT.object)), EXTENSION.raw);
    return { type: event.string(EVENT.type), object: Buffer.from(buffer, byteOffset, length), frame };
  },

  writeEvent,

  streamWriter(body) {
    // A part of a chunk would keep the whole alive.
    const envelope = openEnvelope(new Uint8Array(body));
    const [bookmark, wrap] = [envelope.message(ENVELOPE.raw), wrapperOf(envelope)];
    const metadata = bookmark.message(OBJECT.metadata);
    if (!metadata.map(OBJECT_META.annotations).has(INITIAL_EVENTS_END)) return undefined;
    return (items, { resourceVersion }) => {
      const end = bookmark.with(OBJECT.metadata, metadata.with(OBJECT_META.resourceVersion, resourceVersion));
      const added = items.flatMap(({ bytes }) => writeEvent('ADDED', wrap([bytes])));
      return [...added, ...writeEvent('BOOKMARK', wrap([end.toBytes()]))];
    };
  },
};
