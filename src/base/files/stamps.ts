import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { attempt } from '../attempt.js';
import { MIB } from './text.js';
import { signature, statsOf } from './walk.js';

const MAX_HASHED_BYTES = 32 * MIB;

/** Gives a text that changes with a file's content. A generator writes its files again even if they stay the same. */
export function contentStamps(): (file: string) => string {
  const known = new Map<string, { status: string; stamp: string }>();
  return (file) => {
    const stats = statsOf(file);
    if (!stats?.isFile()) return file;
    const status = signature(stats);
    if (known.get(file)?.status !== status) {
      const content = stats.size <= MAX_HASHED_BYTES && attempt(() => hash('sha1', readFileSync(file)));
      known.set(file, { status, stamp: `${file} ${content || status}` });
    }
    return known.get(file)!.stamp;
  };
}
