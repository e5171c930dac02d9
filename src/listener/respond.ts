import type { ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import { explain } from '../base/errors.js';
import { discard, EMPTY_BODY } from '../kube/body.js';
import type { ApiResponse } from '../kube/handler.js';
import { statusResponse } from '../kube/status.js';

/** How much may wait for the end of this turn of the event loop, to go out in one write. */
const BATCH_BYTES = 256 * 1024;

/** TLS delivers 16 KiB at a time, and a system call for each would halve the speed of large lists. */
function relay(body: Readable, outgoing: ServerResponse): void {
  let batch: Buffer[] = [];
  let batchBytes = 0;
  const flush = () => {
    if (batch.length === 0) return;
    let wantsMore = true;
    for (const chunk of batch) wantsMore = outgoing.write(chunk);
    batch = [];
    batchBytes = 0;
    if (!wantsMore) body.pause();
  };

  body.on('data', (chunk: Buffer) => {
    if (batch.push(chunk) === 1) setImmediate(flush);
    batchBytes += chunk.length;
    if (batchBytes >= BATCH_BYTES) flush();
  });
  outgoing.on('drain', () => body.resume());
  outgoing.on('close', () => body.destroy());

  const finish = () => {
    flush();
    if (body.readableEnded) outgoing.end();
    // What has arrived still goes out, but the end marker never does. Node 24 holds writes until the next tick.
    else setImmediate(() => (outgoing.socket ? outgoing.socket.destroySoon() : outgoing.destroy()));
  };
  body.on('error', () => {});
  if (body.destroyed) finish();
  else body.on('close', finish);
}

export function respond(outgoing: ServerResponse, { status, headers, body }: ApiResponse): void {
  if (outgoing.destroyed) return discard(body);
  try {
    outgoing.writeHead(status, [...headers]);
  } catch (error) {
    discard(body);
    return respond(
      outgoing,
      statusResponse(
        502,
        `the server's answer is not valid HTTP: ${explain(error)}. Check what stands in front of the cluster.`,
      ),
    );
  }
  if (Buffer.isBuffer(body)) return void outgoing.end(body);
  // A quiet watch has no first chunk to carry its head. flushHeaders() would encode it as UTF-8 again.
  outgoing.write(EMPTY_BODY);
  relay(body, outgoing);
}
