import { createHash } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../base/attempt.js';
import { pathsIn, statsOf } from '../base/files/walk.js';
import { cacheHome } from '../base/processes/own-folders.js';
import type { Environment } from '../base/processes/programs.js';

/** How many of each kind stay in the cache. A Go operator's binary has about 60 MB. */
const LIMITS = { binaries: 8, generators: 100, replaced: 100 };

export const hashOf = (content: string | Buffer): string => createHash('sha1').update(content).digest('hex');

/** A place for what a later run can use. The oldest of its kind make room. The cache may be unwritable. */
export function keptPath(kind: keyof typeof LIMITS, name: string, env: Environment): string {
  const folder = join(cacheHome(env), kind);
  const writtenAt = (path: string) => statsOf(path)?.mtimeMs ?? 0;
  attempt(() => {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const newestFirst = pathsIn(folder).toSorted((one, other) => writtenAt(other) - writtenAt(one));
    for (const path of newestFirst.slice(LIMITS[kind])) rmSync(path, { recursive: true });
  });
  return join(folder, name);
}
