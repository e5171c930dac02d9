import type { Writable } from 'node:stream';
import { ignore } from '../../base/ignore.js';
import { EMPTY_BODY } from '../../kube/body.js';
import type { Body } from '../../kube/handler.js';

/** How much may wait for the end of this turn of the event loop, to go out in one write. */
const BATCH_BYTES = 2 * 2 ** 20;

/** Ends an answer so that the caller sees that it is not whole. */
export const cut = (outgoing: Writable): void => void outgoing.on('error', ignore).destroy(new Error('cut'));

/**
 * Sends a body. Of one that was cut, what has arrived still goes out, which `pipeline` would drop. TLS delivers
 * 16 KiB at a time, and a system call for each would halve the speed of large lists.
 */
export function relay(body: Body, outgoing: Writable): void {
  if (Buffer.isBuffer(body)) return void outgoing.end(body);
  let batch: Buffer[] = [];
  let batchBytes = 0;
  const flush = () => {
    let wantsMore = true;
    for (const chunk of batch) wantsMore = outgoing.write(chunk);
    batch = [];
    batchBytes = 0;
    if (!wantsMore) body.pause();
  };
  const finish = () => {
    flush();
    if (body.readableEnded) outgoing.end();
    else outgoing.write(EMPTY_BODY, () => cut(outgoing));
  };

  body.on('data', (chunk: Buffer) => {
    if (batch.push(chunk) === 1) setImmediate(flush);
    batchBytes += chunk.length;
    if (batchBytes >= BATCH_BYTES) flush();
  });
  body.on('error', ignore).resume();
  outgoing.on('drain', () => body.resume()).on('close', () => body.destroy());
  if (body.destroyed) finish();
  else body.on('close', finish);
}
