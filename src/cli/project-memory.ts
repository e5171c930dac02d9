import { createHash } from 'node:crypto';
import { mkdir, realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { cacheHome } from '../base/processes/own-folders.js';

/** Where one thing is remembered of a project. It lies outside the project. */
export async function memoryOf(project: string, what: 'running' | 'last-cluster'): Promise<string> {
  const name = createHash('sha256')
    .update(await realpath(project))
    .digest('hex');
  return join(cacheHome(), what, name);
}

/** Gives the path, if `write` worked. A run is as good without it, as in a home folder that is read-only. */
export async function remember(
  project: string,
  what: Parameters<typeof memoryOf>[1],
  write: (path: string) => Promise<void>,
): Promise<string | undefined> {
  try {
    const path = await memoryOf(project, what);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await write(path);
    return path;
  } catch {
    return undefined;
  }
}
