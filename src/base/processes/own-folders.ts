import {
  lstatSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { homedir, hostname, tmpdir } from 'node:os';
import { basename, isAbsolute, join, resolve } from 'node:path';
import { attempt } from '../attempt.js';
import { KdevproxyError } from '../errors.js';
import { systemReason } from '../files/text.js';
import { type Environment, isRunning, processStatus } from './programs.js';

const PREFIX = 'kdevproxy-';
const OWNER_FILE = '.owner';

/** Where we keep things from one run to the next. */
export function cacheHome({ XDG_CACHE_HOME = '', HOME }: Environment = process.env): string {
  return join(isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(HOME || homedir(), '.cache'), 'kdevproxy');
}

/** Containers and machines can share a temporary folder, and a process id means nothing in another. */
function processTable(): string {
  return process.platform === 'linux'
    ? `${hostname()} ${attempt(() => readlinkSync('/proc/self/ns/pid'))}`
    : '';
}

/** Any doubt counts as alive. A copy that the user made has another name than its owner file says. */
function isAbandoned(folder: string): boolean {
  const stats = lstatSync(folder);
  if (!stats.isDirectory() || stats.uid !== process.getuid?.()) return false;
  const [name, table, pid, startedAt] = readFileSync(join(folder, OWNER_FILE), 'utf8').split('\n');
  if (name !== basename(folder) || table !== processTable() || startedAt === undefined) return false;
  const now = processStatus(Number(pid));
  return now ? now.isDead || now.startedAt !== startedAt : !isRunning(Number(pid));
}

function removeAbandoned(parent: string): void {
  for (const name of readdirSync(parent).filter((each) => each.startsWith(PREFIX))) {
    const folder = join(parent, name);
    attempt(() => isAbandoned(folder) && rmSync(folder, { recursive: true }));
  }
}

/**
 * A new folder that only this user can read. It also removes those of runs that died together with their
 * watchdog, which may hold Secrets. `kind` ends in a dash.
 */
export function makeTemporaryFolder(kind = '', parent = tmpdir()): string {
  attempt(() => removeAbandoned(parent));
  try {
    const folder = mkdtempSync(resolve(parent, PREFIX + kind));
    const owner = [basename(folder), processTable(), process.pid, processStatus(process.pid)?.startedAt];
    writeFileSync(join(folder, OWNER_FILE), owner.join('\n'));
    return folder;
  } catch (cause) {
    throw new KdevproxyError('INVALID_FILE', `cannot make a folder in ${parent}: ${systemReason(cause)}`, {
      hint: 'Set TMPDIR to a folder that you can write to.',
      cause,
    });
  }
}
