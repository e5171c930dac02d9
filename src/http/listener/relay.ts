import type { Readable, Writable } from 'node:stream';

/** How much may wait for the end of this turn of the event loop, to go out in one write. */
const BATCH_BYTES = 2 * 2 ** 20;

export interface RelayHooks {
  /** Gives what to write for each batch. */
  readonly frame?: ((batch: Buffer[]) => Buffer[]) | undefined;
  /** Of a body that was cut, what had arrived has been written by now. */
  readonly done: (isWhole: boolean) => void;
}

/** TLS delivers 16 KiB at a time, and a system call for each would halve the speed of large lists. */
export function relay(body: Readable, outgoing: Writable, { frame, done }: RelayHooks): void {
  let batch: Buffer[] = [];
  let batchBytes = 0;
  const flush = () => {
    if (batch.length === 0) return;
    let wantsMore = true;
    outgoing.cork();
    for (const piece of frame?.(batch) ?? batch) wantsMore = outgoing.write(piece);
    outgoing.uncork();
    batch = [];
    batchBytes = 0;
    if (!wantsMore) body.pause();
  };
  const [resume, abandon] = [() => body.resume(), () => body.destroy()];
  const finish = () => {
    outgoing.off('drain', resume).off('close', abandon).cork();
    flush();
    done(body.readableEnded);
    outgoing.uncork();
  };

  body.on('data', (chunk: Buffer) => {
    if (batch.push(chunk) === 1) setImmediate(flush);
    batchBytes += chunk.length;
    if (batchBytes >= BATCH_BYTES) flush();
  });
  body.on('error', () => {}).resume();
  outgoing.on('drain', resume).on('close', abandon);
  if (body.destroyed) finish();
  else body.on('close', finish);
}
