import { createHash } from 'node:crypto';
import { createReadStream, fstatSync, readFileSync, type Stats, statSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { MIB } from '../../base/files/text.js';

/** Up to here, one blocking read is several times faster than a stream. */
const SMALL_BYTES = MIB;
const MAX_HASHED_BYTES = 256 * MIB;

/** The fingerprint of a file with nothing in it. */
export const EMPTY = 'empty';

/** As in `kdevproxy run . > out.txt`, where each restart would cause the next. */
function isOurOutput({ dev, ino }: Stats): boolean {
  return [1, 2].map((fd) => fstatSync(fd)).some((output) => output.ino === ino && output.dev === dev);
}

async function contentHash(path: string, { size, mtimeMs }: Stats): Promise<string> {
  if (size > MAX_HASHED_BYTES) return `${size}@${mtimeMs}`;
  const hash = createHash('sha1');
  if (size <= SMALL_BYTES) return hash.update(readFileSync(path)).digest('base64');
  await pipeline(createReadStream(path), hash.setEncoding('base64'));
  return String(hash.read());
}

/** Equal for equal content and permission to execute. Nothing for what is not a readable file. */
export async function fingerprint(path: string): Promise<string | undefined> {
  try {
    const stats = statSync(path);
    if (!stats.isFile() || isOurOutput(stats)) return undefined;
    if (stats.size === 0) return EMPTY;
    return `${stats.mode & 0o100}:${await contentHash(path, stats)}`;
  } catch {
    return undefined;
  }
}
