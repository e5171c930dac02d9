import { type Dirent, lstatSync, readdirSync, realpathSync, type Stats, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../attempt.js';
import { isFolder } from '../processes/programs.js';

const TURN_MS = 10;
const REST_MS = 40;

export interface Entry {
  readonly path: string;
  readonly isFolder: boolean;
  readonly isLink: boolean;
}

/** `join` for a folder's entry. It normalises, which takes as long as reading the folder. */
export const childOf = (folder: string, name: string): string =>
  folder.endsWith('/') ? folder + name : `${folder}/${name}`;

/** A link back to a folder above it would give each file there a second name, which no rule ignores. */
function leadsBack(link: string): boolean {
  const real = realpathSync.native(link);
  for (let above = dirname(link); ; above = dirname(above)) {
    if (realpathSync.native(above) === real) return true;
    if (above === dirname(above)) return false;
  }
}

/** All that is at and below `path`, through links. A folder comes before it is read, and only if we `enter` it. */
export function* walk(
  path: string,
  enters: (folder: string, isLink: boolean) => boolean,
  kind: Dirent | Stats | undefined = attempt(() => lstatSync(path)),
): Generator<Entry> {
  if (!kind) return;
  const isLink = kind.isSymbolicLink();
  if (!(isLink ? isFolder(path) : kind.isDirectory())) {
    yield { path, isFolder: false, isLink };
    return;
  }
  if (!enters(path, isLink) || (isLink && attempt(() => leadsBack(path)))) return;
  yield { path, isFolder: true, isLink };
  for (const entry of attempt(() => readdirSync(path, { withFileTypes: true })) ?? [])
    yield* walk(childOf(path, entry.name), enters, entry);
}

/**
 * Blocking file calls are several times faster than the others, but the proxy shares this thread.
 * While nobody waits for the work, `isUrgent` can leave most of the time to other work.
 */
export async function inTurns<T>(
  items: Iterable<T>,
  work: (item: T) => Promise<void> | void,
  isUrgent = () => true,
): Promise<void> {
  let turnEndsAt = performance.now() + TURN_MS;
  for (const item of items) {
    const working = work(item);
    if (working) await working;
    if (performance.now() < turnEndsAt) continue;
    await (isUrgent() ? setImmediate() : sleep(REST_MS));
    turnEndsAt = performance.now() + TURN_MS;
  }
}

/** The paths in a folder. One that cannot be read has none. */
export const pathsIn = (folder: string): string[] =>
  (attempt(() => readdirSync(folder)) ?? []).map((name) => join(folder, name));

/** Also true for the folder itself. */
export const isWithin = (path: string, folder: string): boolean =>
  join(path, '/').startsWith(join(folder, '/'));

export const statsOf = (path: string): Stats | undefined =>
  attempt(() => statSync(path, { throwIfNoEntry: false }));

/** Changes with each write to the file. */
export const signature = ({ ino, size, mtimeMs, ctimeMs }: Stats): string =>
  `${ino} ${size} ${mtimeMs} ${ctimeMs}`;

export function signatureOf(path: string): string | undefined {
  const stats = statsOf(path);
  return stats && signature(stats);
}
