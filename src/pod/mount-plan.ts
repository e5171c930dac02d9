import { type Dirent, existsSync, lstatSync, readdirSync, readlinkSync, realpathSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { codeOf } from '../base/errors.js';
import { isWithin } from '../base/files/walk.js';
import { isFolder } from '../base/processes/programs.js';
import type { Mount } from './volumes.js';

/** bubblewrap's time grows with the square of its mounts, so the entries of a fuller folder become links. */
const MAX_BOUND_ENTRIES = 300;
/** Where in such a folder the links find the host's. */
const HOSTS_OWN = '.kdevproxy-host';

interface Link {
  readonly path: string;
  readonly target: string;
}

export interface MountPlan {
  /** For bubblewrap. */
  readonly args: readonly string[];
  /** To be made afterwards, since bubblewrap takes only so many arguments. */
  readonly links: readonly Link[];
  /** Changes when a file or folder that they name is added, removed or replaced. */
  readonly signature: string;
}

interface Bind {
  readonly source: string;
  readonly target: string;
  readonly isWritable: boolean;
}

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

/** An image that runs as root has volumes under `/root`, which the user may not list. */
function visibleEntries(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    if (codeOf(error) === 'EACCES') return [];
    throw error;
  }
}

/** A folder in memory that has the host's entries, and room for more. */
function replica(
  folder: string,
  binds: readonly Bind[],
  needed: readonly string[],
): Omit<MountPlan, 'signature'> {
  // bubblewrap's own root is such a folder already.
  const args = folder === '/' ? [] : ['--tmpfs', folder];
  const links: Link[] = [];
  const entries = visibleEntries(folder);
  const isCrowded = entries.length > MAX_BOUND_ENTRIES;
  if (isCrowded) args.push('--dev-bind', folder, join(folder, HOSTS_OWN));
  const keepsItsPath = [...needed, ...binds.map(({ target }) => target)];
  for (const entry of entries) {
    const path = join(folder, entry.name);
    const isInTheWay = binds.some(
      ({ target }) => target === path || (isWithin(target, path) && !entry.isDirectory()),
    );
    if (isInTheWay || entry.name === HOSTS_OWN) continue;
    if (isCrowded && !keepsItsPath.some((each) => isWithin(each, path)))
      links.push({ path, target: join(HOSTS_OWN, entry.name) });
    else if (entry.isSymbolicLink()) args.push('--symlink', readlinkSync(path), path);
    else args.push('--dev-bind-try', path, path);
  }
  return { args, links };
}

/** What the local program cannot do without, and so no volume may hide. */
export function neededPaths(): string[] {
  const programs = [dirname(process.execPath), ...(process.env['PATH'] ?? '').split(delimiter)];
  // With systemd, resolv.conf is a link into /run, where many pods mount an empty volume.
  const system = ['/tmp', '/bin/sh', '/etc/resolv.conf'];
  return [process.cwd(), homedir(), tmpdir(), ...system, ...programs].map((path) => resolve(path));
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
  const replicas = lacking.map((folder) => replica(folder, outer, real));
  const links = replicas.flatMap((each) => each.links);
  const args = [
    ...(lacking.includes('/') ? [] : ['--dev-bind', '/', '/']),
    ...replicas.flatMap((each) => each.args),
    ...binds.flatMap(({ source, target, isWritable }) => [
      isWritable ? '--bind' : '--ro-bind',
      source,
      target,
    ]),
  ];
  const sources = args.filter((_, index) => args[index - 1]?.includes('bind'));
  const inodes = sources.map((path) => lstatSync(path, { throwIfNoEntry: false })?.ino);
  return { args, links, signature: JSON.stringify([args, links, inodes]) };
}
