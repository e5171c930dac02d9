import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isFolder } from '../../processes/programs.js';
import type { Mount } from './volumes.js';

export interface MountPlan {
  /** For bubblewrap. */
  readonly args: readonly string[];
  /** Changes when a file or folder that they name is added, removed or replaced. */
  readonly signature: string;
}

interface Bind {
  readonly source: string;
  readonly target: string;
  readonly isWritable: boolean;
}

const isWithin = (path: string, folder: string) => join(path, '/').startsWith(join(folder, '/'));

/** bubblewrap mounts only on a link's target, and `/var/run` is a link to `/run`. */
function onHost(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(onHost(dirname(path)), basename(path));
}

/** A volume that would hide something that the child needs gives only its entries, beside the host's. */
function bindsOf(source: string, target: string, isWritable: boolean, needed: readonly string[]): Bind[] {
  if (!needed.some((path) => isWithin(path, target))) return [{ source, target, isWritable }];
  const entries = isFolder(source) ? readdirSync(source) : [];
  return entries.flatMap((name) =>
    bindsOf(join(source, name), onHost(join(target, name)), isWritable, needed),
  );
}

/** The host's folder that lacks this mount point, if one does. Making it there would change the host. */
function lackingFolder({ source, target }: Bind): string | undefined {
  if (existsSync(target) && isFolder(target) === isFolder(source)) return undefined;
  let folder = dirname(target);
  while (!isFolder(folder)) folder = dirname(folder);
  return folder;
}

/** A folder in memory that has the host's entries, and room for more. */
function replica(folder: string, binds: readonly Bind[]): string[] {
  const entries = readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    const isInTheWay = binds.some(
      ({ target }) => target === path || (isWithin(target, path) && !entry.isDirectory()),
    );
    if (isInTheWay) return [];
    return entry.isSymbolicLink() ? ['--symlink', readlinkSync(path), path] : ['--dev-bind-try', path, path];
  });
  // bubblewrap's own root is such a folder already.
  return folder === '/' ? entries : ['--tmpfs', folder, ...entries];
}

/** Shows the files under `root` at their paths in the pod, and all else as the host has it. */
export function planMounts(root: string, mounts: readonly Mount[], needed: readonly string[]): MountPlan {
  const real = needed.map(onHost);
  const binds = mounts
    .flatMap(({ path, isWritable }) => bindsOf(join(root, path), onHost(path), isWritable, real))
    .toSorted((one, other) => one.target.length - other.target.length);
  // An inner mount has its mount point in the outer one.
  const outer = binds.filter(
    (bind, index) => !binds.slice(0, index).some(({ target }) => isWithin(bind.target, target)),
  );
  const lacking = [...new Set(outer.flatMap((bind) => lackingFolder(bind) ?? []))].toSorted();
  const args = [
    ...(lacking.includes('/') ? [] : ['--dev-bind', '/', '/']),
    ...lacking.flatMap((folder) => replica(folder, outer)),
    ...binds.flatMap(({ source, target, isWritable }) => [
      isWritable ? '--bind' : '--ro-bind',
      source,
      target,
    ]),
  ];
  const sources = args.filter((_, index) => args[index - 1]?.includes('bind'));
  const inodes = sources.map((path) => lstatSync(path, { throwIfNoEntry: false })?.ino);
  return { args, signature: JSON.stringify([args, inodes]) };
}
