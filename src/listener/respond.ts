import { ServerResponse } from 'node:http';
import type { ServerHttp2Stream } from 'node:http2';
import type { Readable, Writable } from 'node:stream';
import { explain } from '../base/errors.js';
import { discard, EMPTY_BODY } from '../kube/body.js';
import type { ApiResponse } from '../kube/handler.js';
import { headerValue, type RawHeaders, withHeader } from '../kube/headers.js';
import { toHttp2Headers } from '../kube/http2.js';
import { statusResponse } from '../kube/status.js';

/** How much may wait for the end of this turn of the event loop, to go out in one write. */
const BATCH_BYTES = 2 * 2 ** 20;

/** TLS delivers 16 KiB at a time, and a system call for each would halve the speed of large lists. */
function relay(body: Readable, outgoing: Writable, cut: () => void): void {
  let batch: Buffer[] = [];
  let batchBytes = 0;
  // A response corks its socket by itself. After our cork() as well, Node 24 may never emit `drain`.
  const corkable = outgoing instanceof ServerResponse ? undefined : outgoing;
  const flush = () => {
    if (batch.length === 0) return;
    let wantsMore = true;
    corkable?.cork();
    for (const chunk of batch) wantsMore = outgoing.write(chunk);
    corkable?.uncork();
    batch = [];
    batchBytes = 0;
    if (!wantsMore) body.pause();
  };

  body.on('data', (chunk: Buffer) => {
    if (batch.push(chunk) === 1) setImmediate(flush);
    batchBytes += chunk.length;
    if (batchBytes >= BATCH_BYTES) flush();
  });
  body.resume();
  outgoing.on('drain', () => body.resume());
  outgoing.on('close', () => body.destroy());

  const finish = () => {
    flush();
    // Of a body that was cut, what has arrived still goes out, but the end marker never does.
    if (body.readableEnded) outgoing.end();
    else cut();
  };
  body.on('error', () => {});
  if (body.destroyed) finish();
  else body.on('close', finish);
}

function unsendable({ body }: ApiResponse, error: unknown): ApiResponse {
  discard(body);
  return statusResponse(
    502,
    `the server's answer is not valid HTTP: ${explain(error)}. Check what stands in front of the cluster.`,
  );
}

/** Node garbles the bytes of a `Content-Disposition` that comes after the length. */
function withLengthLast(headers: RawHeaders): string[] {
  const length = headerValue(headers, 'content-disposition') && headerValue(headers, 'content-length');
  return length ? withHeader(headers, 'content-length', length) : [...headers];
}

export function respond(outgoing: ServerResponse, response: ApiResponse): void {
  const { status, headers, body } = response;
  if (outgoing.destroyed) return discard(body);
  try {
    outgoing.writeHead(status, withLengthLast(headers));
  } catch (error) {
    return respond(outgoing, unsendable(response, error));
  }
  if (Buffer.isBuffer(body)) return void outgoing.end(body);
  // A quiet watch has no first chunk to carry its head. flushHeaders() would encode it as UTF-8 again.
  outgoing.write(EMPTY_BODY);
  // Node 24 holds writes until the next tick.
  relay(body, outgoing, () =>
    setImmediate(() =>
      outgoing.socket ? outgoing.socket.end(() => outgoing.destroy()) : outgoing.destroy(),
    ),
  );
}

/** close() would first mark the answer as complete. */
export const cutStream = (stream: ServerHttp2Stream): void => void stream.destroy(new Error('cut'));

export function respondOnStream(stream: ServerHttp2Stream, response: ApiResponse): void {
  const { status, headers, body } = response;
  if (stream.closed || stream.destroyed) return discard(body);
  try {
    stream.respond({ ':status': status, ...toHttp2Headers(headers) });
  } catch (error) {
    return respondOnStream(stream, unsendable(response, error));
  }
  // Node has ended an answer that can have no body.
  if (stream.writableEnded) discard(body);
  else if (Buffer.isBuffer(body)) stream.end(body);
  else relay(body, stream, () => stream.write(EMPTY_BODY, () => cutStream(stream)));
}
