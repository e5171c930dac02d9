// Reads a watch in any form that a server sends: JSON or protobuf, plain or gzipped, over HTTP or WebSocket.
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { ignore } from '../../base/ignore.js';
import { overhear } from '../body.js';
import type { ApiResponse } from '../handler.js';
import { headerValue, mediaType, type RawHeaders } from '../headers.js';
import { messageBytes } from '../websocket.js';
import type { Codec, WatchEvent } from './codec.js';
import { json } from './json.js';
import { protobuf } from './protobuf.js';

/** Far more than etcd stores of an object. */
const MAX_FRAME_BYTES = 32 * 1024 * 1024;
const UNZIPPING = { chunkSize: 256 * 1024 };

type Watch = Pick<ApiResponse, 'headers' | 'body' | 'tunnel'>;

/** A WebSocket states no type. Informers ask for JSON there. */
export const codecOf = (headers: RawHeaders): Codec =>
  mediaType(headers) === protobuf.mediaType ? protobuf : json;

export const isGzipped = (headers: RawHeaders): boolean =>
  headerValue(headers, 'content-encoding') === 'gzip';

/** Gives a function that takes a body's chunks in order, and gives the frames that each completes. */
export function framer(codec: Codec): (chunk: Buffer) => Buffer[] {
  let begun: Buffer[] = [];
  let begunBytes = 0;
  return (chunk) => {
    const frames: Buffer[] = [];
    for (let end; (end = codec.frameEnd(begun, begunBytes, chunk)) <= chunk.length;) {
      frames.push(
        begunBytes > 0 ? Buffer.concat([...begun, chunk.subarray(0, end)]) : chunk.subarray(0, end),
      );
      [begun, begunBytes, chunk] = [[], 0, chunk.subarray(end)];
    }
    if (chunk.length > 0) begun.push(chunk);
    if ((begunBytes += chunk.length) > MAX_FRAME_BYTES) throw new Error('an event of the watch has no end');
    return frames;
  };
}

function decoder({ headers, tunnel }: Watch, hear: (event: WatchEvent) => void): (chunk: Buffer) => void {
  const codec = codecOf(headers);
  const framesIn = framer(codec);
  const decode = (chunk: Buffer) => framesIn(chunk).forEach((frame) => hear(codec.readEvent(frame)));
  return tunnel ? messageBytes(decode) : decode;
}

/** Hears the events while someone else reads the watch. After bytes that make no sense, `lost` hears why, and no more comes. */
export function overhearWatch(
  watch: Watch,
  hear: (event: WatchEvent) => void,
  lost: (error: unknown) => void = ignore,
): void {
  let decode: ((chunk: Buffer) => void) | undefined = decoder(watch, hear);
  const take = (chunk: Buffer) => {
    try {
      decode?.(chunk);
    } catch (error) {
      decode = undefined;
      lost(error);
    }
  };
  if (!isGzipped(watch.headers)) return overhear(watch.tunnel ?? watch.body, take);
  // A watch that is cut ends in the middle of its gzip, and the events until then still hold.
  const unzipping = createGunzip(UNZIPPING).on('data', take).on('error', ignore);
  overhear(
    watch.body,
    (chunk) => unzipping.write(chunk),
    () => unzipping.end(),
  );
}

/** Reads the events. It throws if the watch is cut, and ends the watch if the reader leaves early. */
export async function* readWatch(watch: Watch): AsyncGenerator<WatchEvent, void> {
  const { headers, body, tunnel } = watch;
  const sent = tunnel ?? (Buffer.isBuffer(body) ? Readable.from([body]) : body);
  const plain: AsyncIterable<Buffer> = isGzipped(headers)
    ? pipeline(sent, createGunzip(UNZIPPING), ignore)
    : sent;
  const events: WatchEvent[] = [];
  const decode = decoder(watch, (event) => events.push(event));
  for await (const chunk of plain) {
    decode(chunk);
    yield* events.splice(0);
  }
}
