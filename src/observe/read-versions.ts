import * as v from 'valibot';
import { decompressed, overhear } from '../kube/body.js';
import { headerValue, mediaType } from '../kube/headers.js';
import { parseProtobufObject, PROTOBUF, WireMessage } from '../kube/protobuf.js';
import { messageBytes } from '../kube/websocket.js';
import type { Exchange } from './observation.js';
import { copyBody } from './tap.js';

/** A list is held until its end, so a larger one passes unread. */
const MAX_LIST_BYTES = 48 * 1024 * 1024;
const MAX_UNZIPPED_BYTES = 128 * 1024 * 1024;

const text = v.optional(v.string(), '');
const Metadata = v.object({ namespace: text, name: text, resourceVersion: text });
export type ObjectVersion = v.InferOutput<typeof Metadata>;

const Item = v.object({ metadata: Metadata });
/** One object, a list of them, or the table that kubectl asks for. */
const Answer = v.object({
  ...Item.entries,
  items: v.fallback(v.array(Item), []),
  rows: v.fallback(v.array(v.object({ object: Item })), []),
});

function inJson(answer: unknown): ObjectVersion[] {
  const { metadata, items, rows } = v.parse(Answer, answer);
  return metadata.name
    ? [metadata]
    : [...items, ...rows.map(({ object }) => object)].map((item) => item.metadata);
}

/** An object has its metadata in field 1, and a list its items in field 2. */
function inProtobuf(bytes: Uint8Array, isList: boolean): ObjectVersion[] {
  const { object } = parseProtobufObject(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
  return (isList ? object.all(2).map((item) => WireMessage.parse(item)) : [object])
    .map((item) => item.message(1))
    .map((metadata) => ({
      name: metadata.string(1),
      namespace: metadata.string(3),
      resourceVersion: metadata.string(6),
    }));
}

/** Finds the first whole event in what has arrived: where its content starts, and where it ends. */
type Framing = (arrived: Buffer) => [start: number, end: number] | undefined;

const byLines: Framing = (arrived) => (arrived.includes('\n') ? [0, arrived.indexOf('\n') + 1] : undefined);

const byLength: Framing = (arrived) => (arrived.length >= 4 ? [4, 4 + arrived.readUInt32BE()] : undefined);

function splitter(framing: Framing, onEvent: (event: Buffer) => void): (chunk: Buffer) => void {
  let arrived: Buffer = Buffer.alloc(0);
  return (chunk) => {
    arrived = Buffer.concat([arrived, chunk]);
    for (let frame = framing(arrived); frame && frame[1] <= arrived.length; frame = framing(arrived)) {
      onEvent(arrived.subarray(...frame));
      arrived = arrived.subarray(frame[1]);
    }
  };
}

const Event = v.object({ object: v.unknown() });

/** Tells `seen` which versions of which objects a get, a list or a watch brings to its caller. */
export function overhearVersions(
  { request, response }: Exchange,
  seen: (version: ObjectVersion) => void,
): void {
  if (!response) return;
  const { body, tunnel, headers } = response;
  const { verb } = request.info;
  const isProtobuf = mediaType(headers) === PROTOBUF;
  const reading = (read: (bytes: Buffer) => ObjectVersion[]) => (bytes: Buffer | undefined) => {
    try {
      if (bytes) read(bytes).forEach(seen);
    } catch {
      // What cannot be read stays unknown, and the diff says so.
    }
  };

  if (verb !== 'watch') {
    const whole = reading((bytes) => {
      const plain = decompressed(response, bytes, MAX_UNZIPPED_BYTES);
      return isProtobuf ? inProtobuf(plain, verb === 'list') : inJson(JSON.parse(plain.toString()));
    });
    return copyBody(body, MAX_LIST_BYTES, whole);
  }
  if (headerValue(headers, 'content-encoding')) return;
  const event = reading((bytes) =>
    isProtobuf
      ? inProtobuf(WireMessage.parse(bytes).message(2).all(1)[0]!, false)
      : inJson(v.parse(Event, JSON.parse(bytes.toString())).object),
  );
  const feed = splitter(isProtobuf ? byLength : byLines, event);
  overhear(tunnel ?? body, tunnel ? messageBytes(feed) : feed);
}
