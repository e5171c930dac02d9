import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { PROTOBUF, WireMessage } from '../../kube/protobuf.js';
import { type Encoding, INITIAL_EVENTS_END, isChange, type Item, lengthOf, type Writer } from './encoding.js';

// The numbers of the fields in Kubernetes' generated.proto files.
const ENVELOPE = { typeMeta: 1, raw: 2, contentEncoding: 3, contentType: 4 };
const LIST = { metadata: 1, items: 2 };
const LIST_META = { selfLink: 1, resourceVersion: 2, continue: 3, remainingItemCount: 4 };
const OBJECT = { metadata: 1 };
const OBJECT_META = { name: 1, namespace: 3, uid: 5, resourceVersion: 6, annotations: 12 };
const EVENT = { type: 1, object: 2 };
const EXTENSION = { raw: 1 };
const MAP_ENTRY = { key: 1 };

const MAGIC = Buffer.from('k8s\0');
const LENGTH_BYTES = 4;

/** Unlike `WireMessage.message`, this copies nothing. */
function only(message: WireMessage, number: number): Uint8Array {
  const [content, another] = message.all(number);
  if (!content || another) throw new Error(`the protobuf does not have field ${number} once`);
  return content;
}

const field = (number: number, pieces: Uint8Array[]): Uint8Array[] => [
  new BinaryWriter().tag(number, WireType.LengthDelimited).uint32(lengthOf(pieces)).finish(),
  ...pieces,
];
const textField = (number: number, text = '') => field(number, [Buffer.from(text)]);

/** Gives the object in an envelope, and a function that puts another in its place. */
function unwrap(body: Uint8Array) {
  if (!MAGIC.equals(body.subarray(0, MAGIC.length))) throw new Error('it is not Kubernetes protobuf');
  const envelope = WireMessage.parse(body.subarray(MAGIC.length));
  return { raw: only(envelope, ENVELOPE.raw), wrap: wrapper(only(envelope, ENVELOPE.typeMeta)) };
}

function wrapper(typeMeta: Uint8Array): (raw: Uint8Array[]) => Uint8Array[] {
  const head = Buffer.concat([MAGIC, ...field(ENVELOPE.typeMeta, [typeMeta])]);
  return (raw) => [head, ...field(ENVELOPE.raw, raw), ENVELOPE_END];
}
const ENVELOPE_END = Buffer.concat([
  ...textField(ENVELOPE.contentEncoding),
  ...textField(ENVELOPE.contentType),
]);

function readItem(bytes: Uint8Array): Item {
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

function listWriter(wrap: ReturnType<typeof wrapper>): Writer {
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

function streamWriter(wrap: ReturnType<typeof wrapper>, bookmark: WireMessage): Writer {
  function frame(type: string, object: Uint8Array): Uint8Array[] {
    const event = [
      ...textField(EVENT.type, type),
      ...field(EVENT.object, field(EXTENSION.raw, wrap([object]))),
    ];
    const length = Buffer.allocUnsafe(LENGTH_BYTES);
    length.writeUInt32BE(lengthOf(event));
    return [length, ...event];
  }
  return (items, { resourceVersion }) => {
    const metadata = bookmark.message(OBJECT.metadata).with(OBJECT_META.resourceVersion, resourceVersion);
    const end = frame('BOOKMARK', bookmark.with(OBJECT.metadata, metadata).toBytes());
    return [...items.flatMap(({ bytes }) => frame('ADDED', bytes)), ...end];
  };
}

export const protobuf: Encoding = {
  mediaType: PROTOBUF,

  readList(body) {
    const { raw, wrap } = unwrap(body);
    const list = WireMessage.parse(raw);
    const fields = list.message(LIST.metadata);
    const meta = {
      resourceVersion: fields.string(LIST_META.resourceVersion),
      continue: fields.string(LIST_META.continue),
    };
    return { items: list.all(LIST.items).map(readItem), meta, write: listWriter(wrap) };
  },

  framer() {
    let begun: Buffer[] = [];
    let missing = LENGTH_BYTES;
    return (chunk) => {
      begun.push(chunk);
      if ((missing -= chunk.length) > 0) return [];
      const frames: Buffer[] = [];
      for (let rest = Buffer.concat(begun); ;) {
        const end = LENGTH_BYTES + (rest.length < LENGTH_BYTES ? 0 : rest.readUInt32BE());
        missing = end - rest.length;
        begun = rest.length > 0 ? [rest] : [];
        if (missing > 0) return frames;
        frames.push(rest.subarray(LENGTH_BYTES, end));
        rest = rest.subarray(end);
      }
    };
  },

  readEvent(frame) {
    const event = WireMessage.parse(frame);
    const type = event.string(EVENT.type);
    const { raw, wrap } = unwrap(only(WireMessage.parse(only(event, EVENT.object)), EXTENSION.raw));
    if (isChange(type)) return { type, item: readItem(raw) };
    if (type !== 'BOOKMARK') return undefined;
    const bookmark = WireMessage.parse(new Uint8Array(raw));
    const annotations = bookmark.message(OBJECT.metadata).all(OBJECT_META.annotations);
    const isEnd = annotations.some(
      (entry) => WireMessage.parse(entry).string(MAP_ENTRY.key) === INITIAL_EVENTS_END,
    );
    const write = isEnd ? streamWriter(wrap, bookmark) : undefined;
    return { type, resourceVersion: readItem(raw).resourceVersion, write };
  },
};
