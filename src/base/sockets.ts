import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { attempt } from './attempt.js';
// Who has a TCP connection of this machine open. Linux tells in /proc, and other systems through lsof.
import { pathsIn } from './files/walk.js';

export const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'] as const;
const LSOF = { env: { PATH: '/usr/sbin:/usr/bin' }, maxBuffer: Infinity, timeout: 10_000 };

interface Ports {
  readonly fromPort: number;
  readonly toPort: number;
}

export interface OpenSocket extends Ports {
  readonly pid: number;
  /** Its own address and port, and then its peer's, as the system prints them. */
  readonly ends: string;
}

/** The rows of one of the `TABLES`. A socket that was closed has no inode and is listed as root's, so it is left out. */
export const rowsIn = (table: string) =>
  [...table.matchAll(/: (\w+:(\w+) \w+:(\w+)) \S+ \S+ \S+ \S+ +(\d+) +\d+ ([1-9]\d*)/g)].map((row) => ({
    ends: row[1]!,
    fromPort: Number.parseInt(row[2]!, 16),
    toPort: Number.parseInt(row[3]!, 16),
    uid: Number(row[4]),
    inode: row[5]!,
  }));

/** `selection` is options of lsof. It prints `pPID` for each process, and then `nFROM->TO` for its sockets. */
export async function askLsof(...selection: string[]): Promise<OpenSocket[]> {
  // It exits with 1 over any process that it could not look into.
  const text = await new Promise<string>((resolve) =>
    execFile('lsof', ['-bnPlw', '-a', ...selection, '-iTCP', '-Fpn'], LSOF, (_, out) => resolve(out)),
  );
  return text.split(/^p/m).flatMap((entry) =>
    [...entry.matchAll(/^n(.*:(\d+)->.*:(\d+))$/gm)].map(([, ends, from, to]) => ({
      pid: Number.parseInt(entry, 10),
      // Java calls IPv4 addresses from IPv6 sockets.
      ends: ends!.replace(/\[(?:::(?:ffff:)?(?=\d+\.))?(.*?)\]/g, '$1'),
      fromPort: Number(from),
      toPort: Number(to),
    })),
  );
}

/** Processes and their files come and go while we look, and other users' are closed to us. */
const filesOf = (pid: number) =>
  pathsIn(`/proc/${pid}/fd`).map((path) => attempt(() => readlinkSync(path)) ?? '');

/** The wanted sockets of these processes, or else of all that we may look into. */
export async function findSockets(
  isWanted: (ports: Ports) => boolean,
  pids?: readonly number[],
): Promise<OpenSocket[]> {
  if (process.platform !== 'linux')
    return (await askLsof(...(pids ? ['-p', pids.join()] : []))).filter(isWanted);
  const rows = TABLES.flatMap((file) => rowsIn(attempt(() => readFileSync(file, 'latin1')) ?? ''));
  const wanted = new Map(rows.filter(isWanted).map((row) => [`socket:[${row.inode}]`, row]));
  const found: OpenSocket[] = [];
  // The newest first, since a caller is seldom old.
  for (const pid of pids ?? readdirSync('/proc').map(Number).filter(Boolean).toReversed()) {
    if (wanted.size === 0) break;
    for (const file of filesOf(pid)) {
      if (wanted.has(file)) found.push({ ...wanted.get(file)!, pid });
      wanted.delete(file);
    }
  }
  return found;
}
