import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { explain } from '../../base/errors.js';
import { systemReason } from '../../base/files/text.js';
import { cacheHome } from '../../base/processes/own-folders.js';
import { isExecutable } from '../../base/processes/programs.js';
import type { Search } from './search.js';

/** Works in an empty `draft` folder, and gives the folder within it that holds the programs. */
export type Install = (draft: string) => Promise<string>;

export interface Order {
  readonly cache: string;
  readonly needed: readonly string[];
  /** Kept too if they come along. */
  readonly welcome?: readonly string[];
  /** By name, in the order in which they are tried. */
  readonly sources: Readonly<Record<string, Install>>;
}

/** Where the programs of a minor or a full version are kept. */
export const cacheFolder = (env: NodeJS.ProcessEnv, release: string): string =>
  join(cacheHome(env), `kubernetes-${release}`);

async function createDraft(parent: string): Promise<string> {
  try {
    await mkdir(parent, { recursive: true });
    return await mkdtemp(join(parent, 'draft-'));
  } catch (cause) {
    throw new Error(`cannot write to ${parent}, which XDG_CACHE_HOME can move: ${systemReason(cause)}`, {
      cause,
    });
  }
}

/** Each program arrives by one rename, so neither an interruption nor a second start can leave half of one. */
async function installWith(install: Install, order: Order, { watchdog }: Search): Promise<void> {
  const { cache, needed, welcome = [] } = order;
  const draft = await createDraft(dirname(cache));
  watchdog.guardFolder(draft);
  try {
    const folder = await install(draft);
    const names = [...new Set([...welcome, ...needed])].filter((name) => isExecutable(join(folder, name)));
    const missing = needed.find((name) => !names.includes(name));
    if (missing) throw new Error(`${missing} is missing from what it installed`);
    await mkdir(cache, { recursive: true });
    for (const name of names) await rename(join(folder, name), join(cache, name));
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

/** Gives nothing if a source has delivered, and otherwise why each has not. */
export async function fillCache(order: Order, search: Search): Promise<string | undefined> {
  const reasons = [];
  for (const [source, install] of Object.entries(order.sources)) {
    try {
      await installWith(install, order, search);
      return undefined;
    } catch (error) {
      search.signal?.throwIfAborted();
      const reason = `${source}: ${explain(error).replace(/\.$/, '')}`;
      search.logger.debug(reason);
      reasons.push(reason);
    }
  }
  return reasons.join('. ');
}
