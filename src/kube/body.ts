import { Readable } from 'node:stream';
import { gunzipSync } from 'node:zlib';
import { KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { ApiResponse, Body } from './handler.js';
import { headerValue, withoutHeaders } from './headers.js';

export const EMPTY_BODY = Buffer.alloc(0);

/** The most that we hold of one object. The API server itself accepts 3 MiB. */
export const MAX_OBJECT_BYTES = 8 * 1024 * 1024;

/**
 * The one bounded reader. Gives a Buffer if the body ends within `limit` bytes, otherwise a stream
 * that still yields every byte.
 */
export async function bufferIfSmall(body: Body, limit: number): Promise<Body> {
  if (Buffer.isBuffer(body)) return body;
  const rest: AsyncIterable<Buffer> = {
    [Symbol.asyncIterator]: () => body.iterator({ destroyOnReturn: false }),
  };
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of rest) {
    chunks.push(chunk);
    length += chunk.length;
    if (length > limit) break;
  }
  if (length <= limit) return Buffer.concat(chunks, length);
  const whole = async function* () {
    yield* chunks.splice(0);
    yield* rest;
  };
  // Whoever reads on learns of a failure from the stream's state.
  body.on('error', ignore);
  return Readable.from(whole(), { objectMode: false }).on('close', () => body.destroy());
}

/** The whole body, or a `BODY_TOO_LARGE` error, which the listener answers with 413. */
export async function readBody(body: Body | undefined, limit = MAX_OBJECT_BYTES): Promise<Buffer> {
  const read = await bufferIfSmall(body ?? EMPTY_BODY, limit);
  if (Buffer.isBuffer(read) && read.length <= limit) return read;
  discard(read);
  throw new KdevproxyError('BODY_TOO_LARGE', `the body is larger than the limit of ${limit / 2 ** 20} MiB`, {
    hint: 'Send a smaller object.',
  });
}

/** Hears a body while someone else reads it, and does not start the flow. `done` is called once. */
export function overhear(body: Body, hear: (chunk: Buffer) => void, done?: (isWhole: boolean) => void): void {
  if (Buffer.isBuffer(body)) {
    hear(body);
    return done?.(true);
  }
  if (body.destroyed) return done?.(false);
  if (!body.readableFlowing) body.pause();
  body.on('data', hear);
  if (done) body.on('end', () => done(true)).on('close', () => body.readableEnded || done(false));
}

/** Copies a body while someone else reads it. `done` gets nothing if it is cut, or as soon as it passes the limit. */
export function copyBody(body: Body, limit: number, done: (bytes: Buffer | undefined) => void): void {
  const chunks: Buffer[] = [];
  let length = 0;
  const keep = (chunk: Buffer) => {
    if (length > limit) return;
    chunks.push(chunk);
    if ((length += chunk.length) <= limit) return;
    chunks.length = 0;
    done(undefined);
  };
  overhear(
    body,
    keep,
    (isWhole) => length > limit || done(isWhole ? Buffer.concat(chunks.splice(0)) : undefined),
  );
}

/** What an answer still has open: its connection after an upgrade, or a body that goes on. */
export function openStreamOf({ tunnel, body }: ApiResponse): Readable | undefined {
  const stream = tunnel ?? body;
  return Buffer.isBuffer(stream) || stream.destroyed ? undefined : stream;
}

/** Calls `listener` when the answer has ended, or at once if it has. */
export function whenOver(response: ApiResponse, listener: () => void): void {
  const stream = openStreamOf(response);
  if (stream) stream.once('close', listener);
  else listener();
}

export function discard(body: Body): void {
  if (!Buffer.isBuffer(body)) body.destroy();
}

/** The bytes of a response body that was read, without the gzip that clients may have asked for. */
export function decompressed(
  { headers }: Pick<ApiResponse, 'headers'>,
  bytes: Buffer,
  limit = MAX_OBJECT_BYTES,
): Buffer {
  return headerValue(headers, 'content-encoding') === 'gzip'
    ? gunzipSync(bytes, { maxOutputLength: limit })
    : bytes;
}

/** The response with another, uncompressed body. */
export function withBody(response: ApiResponse, body: Buffer): ApiResponse {
  const headers = withoutHeaders(response.headers, (name) => /^content-(length|encoding)$/.test(name));
  return { ...response, headers: [...headers, 'Content-Length', String(body.length)], body };
}
