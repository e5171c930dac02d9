import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { systemReason } from '../../files/text.js';
import type { Watchdog } from '../../processes/watchdog.js';
import { type Binaries, binariesIn } from './locate.js';

/** Works in an empty `draft` folder, and gives the folder within it that holds the programs. */
export type Install = (draft: string) => Promise<string>;

/** Where the two programs are kept. It exists whole or not at all. */
export function cacheFolder({ XDG_CACHE_HOME, HOME }: NodeJS.ProcessEnv): string {
  const base =
    XDG_CACHE_HOME && isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(HOME || homedir(), '.cache');
  return join(base, 'kdevproxy', 'kubernetes-1.34');
}

async function createDraft(cache: string): Promise<string> {
  const parent = join(cache, '..');
  try {
    await mkdir(parent, { recursive: true });
    return await mkdtemp(join(parent, 'draft-'));
  } catch (cause) {
    throw new Error(`cannot write to ${parent}, which XDG_CACHE_HOME can move: ${systemReason(cause)}`, {
      cause,
    });
  }
}

/** Of several starts that fill the cache at once, the first rename wins and the others use its result. */
async function publish(ready: string, cache: string, draft: string): Promise<void> {
  try {
    await rename(ready, cache);
  } catch {
    if (binariesIn([cache])) return;
    // What is in the way has lost a program, perhaps to a disk cleaner.
    await rename(cache, join(draft, 'damaged')).catch(() => {});
    await rename(ready, cache).catch((error: unknown) => binariesIn([cache]) ?? Promise.reject(error));
  }
}

export async function fillCache(cache: string, install: Install, watchdog: Watchdog): Promise<Binaries> {
  const draft = await createDraft(cache);
  watchdog.guardFolder(draft);
  try {
    const installed = binariesIn([await install(draft)]);
    if (!installed) throw new Error('etcd or kube-apiserver is missing from what it installed');
    const ready = join(draft, 'ready');
    await mkdir(ready);
    await rename(installed.etcd, join(ready, 'etcd'));
    await rename(installed.apiServer, join(ready, 'kube-apiserver'));
    await publish(ready, cache, draft);
    return { etcd: join(cache, 'etcd'), apiServer: join(cache, 'kube-apiserver') };
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}
