import { type FileHandle, open } from 'node:fs/promises';
import { finished } from 'node:stream/promises';
import { KdevproxyError } from '../../base/errors.js';
import { checkWritable } from '../../base/files/atomic.js';
import { MIB, systemReason } from '../../base/files/text.js';
import { type Logger, printable } from '../../base/logger.js';
import type { Call } from '../../kube/call.js';

/** See docs/record-format.md for what may change without a new number. */
const FORMAT_VERSION = 1;
const MAX_BACKLOG_BYTES = 16 * MIB;

export interface RecordFile {
  /** Empties the file. Until then calls are held back, so that a start that fails keeps the earlier record. */
  begin(): Promise<void>;
  add(call: Call): void;
  /** Resolves when every line is written. */
  close(): Promise<void>;
}

async function openPrivately(path: string): Promise<FileHandle> {
  await checkWritable(path);
  let file: FileHandle | undefined;
  try {
    // Appending keeps the lines whole if a second proxy is given the same file.
    file = await open(path, 'a', 0o600);
    // A file that was there has kept its mode. That of a device or a pipe is not ours to change.
    if ((await file.stat()).isFile()) await file.chmod(0o600);
    return file;
  } catch (cause) {
    await file?.close();
    throw new KdevproxyError('INVALID_FILE', `cannot write the record ${path}: ${systemReason(cause)}`, {
      hint: 'Give --record a file that you can write to.',
      cause,
    });
  }
}

export async function openRecordFile(path: string, logger: Logger): Promise<RecordFile> {
  const file = await openPrivately(path);
  const stream = file.createWriteStream();
  let heldBack: Call[] | undefined = [];
  let stopped = false;
  const stop = (reason: string) => {
    if (!stopped) logger.warn(`cannot write the record ${path}: ${reason}. Calls go on, unrecorded.`);
    stopped = true;
  };
  const done = finished(stream).catch((error: unknown) => stop(systemReason(error)));

  function write(call: Call): void {
    if (stream.writableLength > MAX_BACKLOG_BYTES) stop(`it is ${MAX_BACKLOG_BYTES / MIB} MiB behind`);
    // JSON leaves some control characters as they are, and people will `cat` this file.
    if (!stopped) stream.write(`${printable(JSON.stringify({ v: FORMAT_VERSION, ...call }))}\n`);
  }

  return {
    async begin() {
      try {
        if ((await file.stat()).isFile()) await file.truncate();
      } catch (error) {
        stop(systemReason(error));
      }
      heldBack?.forEach(write);
      heldBack = undefined;
    },
    add: (call) => (heldBack ? void heldBack.push(call) : write(call)),
    async close() {
      stream.end();
      await done;
    },
  };
}
