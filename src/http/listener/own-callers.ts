import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { isIPv4 } from 'node:net';
import type { ApiRequest, Layer } from '../../kube/handler.js';
import { statusResponse } from '../../kube/status.js';

/** A connection on loopback, as its listener sees it. */
export type Ends = NonNullable<ApiRequest['socket']>;

/** Whether the caller's end of a connection is open in a process of this user, or of root. */
type Table = (ends: Ends, uid: number) => boolean;

/** Callers who arrive while a table is being read share the next reading. An older one may not have them. */
function shared(read: () => Promise<Table>): () => Promise<Table> {
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<Table> | undefined;
  return () =>
    (next ??= current.then(() => {
      next = undefined;
      const reading = read();
      current = reading;
      return reading;
    }));
}

const hex = (value: number, digits: number) => value.toString(16).toUpperCase().padStart(digits, '0');

/** Linux prints an address as 32-bit words in the processor's byte order. */
function procAddress(address = '', port = 0, words: number): string {
  const v4 = [...Array<number>(10).fill(0), 255, 255, ...address.split('.').map(Number)];
  const bytes = isIPv4(address) ? v4 : address === '::1' ? [...Array<number>(15).fill(0), 1] : [];
  const printed = [...new Uint32Array(Uint8Array.from(bytes).buffer)].map((word) => hex(word, 8));
  return `${printed.slice(-words).join('')}:${hex(port, 4)}`;
}

/** The text of /proc/net/tcp, whose addresses have one word, or of tcp6, whose addresses have four. */
export function procTable(text: string, words: 1 | 4): Table {
  const rows = text.matchAll(/: (\S+ \S+) \S+ \S+ \S+ \S+ +(\d+) +\d+ (\d+)/g);
  // A socket that was closed has no inode, and is listed as root's.
  const owners = new Map([...rows].filter((row) => row[3] !== '0').map((row) => [row[1], Number(row[2])]));
  return ({ localAddress, localPort, remoteAddress, remotePort }, uid) => {
    if (words === 1 && !isIPv4(remoteAddress ?? '')) return false;
    const owner = owners.get(
      `${procAddress(remoteAddress, remotePort, words)} ${procAddress(localAddress, localPort, words)}`,
    );
    return owner === uid || owner === 0;
  };
}

const readProc = (file: string, words: 1 | 4) =>
  shared(async () => procTable(await readFile(`/proc/net/${file}`, 'latin1').catch(() => ''), words));

/** macOS 27 keeps its table of sockets from ordinary users. lsof sees only their own processes, so not root's. */
export const readLsof = shared(async () => {
  const args = ['-bnPlw', '-a', '-u', String(process.geteuid?.()), '-iTCP', '-Fn'];
  const env = { PATH: '/usr/sbin:/usr/bin' };
  // It exits with 1 over any process that it could not look into.
  const text = await new Promise<string>((resolve) =>
    execFile('lsof', args, { env, maxBuffer: Infinity, timeout: 10_000 }, (_, stdout) => resolve(stdout)),
  );
  // Java calls IPv4 addresses from IPv6 sockets.
  const names = new Set(text.replace(/\[(?:::(?:ffff:)?(?=\d+\.))?(.*?)\]/g, '$1').split('\n'));
  return (ends) =>
    names.has(`n${ends.remoteAddress}:${ends.remotePort}->${ends.localAddress}:${ends.localPort}`);
});

const [tcp, tcp6] = [readProc('tcp', 1), readProc('tcp6', 4)];

/** Linux can skip a row while other sockets close, so its tables are read up to three times. */
const TABLES: Partial<Record<NodeJS.Platform, (() => Promise<Table>)[]>> = {
  linux: [tcp, tcp6, tcp, tcp6, tcp, tcp6],
  darwin: [readLsof],
};

/** Whether a connection on loopback comes from this user or root. True on a system that cannot tell. */
export async function isOwnCaller(ends: Ends): Promise<boolean> {
  const tables = TABLES[process.platform];
  for (const read of tables ?? []) if ((await read())(ends, process.geteuid?.() ?? 0)) return true;
  return !tables;
}

const verdicts = new WeakMap<Ends, Promise<boolean>>();

/** For a listener with no token, which would otherwise lend the login to every user of the machine. */
export const onlyOwnCallers: Layer = (next) => async (request) => {
  const { socket } = request;
  if (socket && !verdicts.has(socket)) verdicts.set(socket, isOwnCaller(socket));
  if (!socket || (await verdicts.get(socket))) return next(request);
  return statusResponse(
    403,
    'the call does not come from a process of the user who started the proxy. To let others use that login, start it with --allow-other-users.',
  );
};
