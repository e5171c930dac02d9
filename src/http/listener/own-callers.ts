import { existsSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { isIPv4 } from 'node:net';
import { explain, KdevproxyError } from '../../base/errors.js';
import { askLsof, rowsIn, TABLES } from '../../base/sockets.js';
import type { ApiRequest, Layer } from '../../kube/handler.js';
import { statusResponse } from '../../kube/status.js';

/** A connection on loopback, as its listener sees it. */
export type Ends = NonNullable<ApiRequest['socket']>;

/** Gives the users who have these sockets open, as far as it finds them. */
type Search = (sockets: ReadonlySet<string>) => Promise<Map<string, number>>;

/** Callers who arrive during a search share the next one. An older result could be about an older connection. */
function batched(search: Search): (socket: string) => Promise<number | undefined> {
  let last = Promise.resolve(new Map<string, number>());
  let waiting = new Set<string>();
  async function searchNext() {
    const sockets = waiting;
    waiting = new Set();
    return search(sockets);
  }
  return async (socket) => {
    if (waiting.size === 0) last = last.then(searchNext, searchNext);
    waiting.add(socket);
    return (await last).get(socket);
  };
}

const hex = (value: number, digits: number) => value.toString(16).toUpperCase().padStart(digits, '0');

/** Linux prints an address as 32-bit words in the processor's byte order. */
function procAddress(address = '', port = 0, words: number): string {
  const v4 = [...Array<number>(10).fill(0), 255, 255, ...address.split('.').map(Number)];
  const bytes = isIPv4(address) ? v4 : address === '::1' ? [...Array<number>(15).fill(0), 1] : [];
  const printed = [...new Uint32Array(Uint8Array.from(bytes).buffer)].map((word) => hex(word, 8));
  return `${printed.slice(-words).join('')}:${hex(port, 4)}`;
}

/** It stops at the last socket that it wants: the kernel takes milliseconds to reach the table's end. */
function inProc(file: string, words: 1 | 4) {
  const ownerOf = batched(async (sockets) => {
    const owners = new Map<string, number>();
    // A kernel without IPv6 has no table for it.
    if (!existsSync(file)) return owners;
    const table = await open(file);
    try {
      while (owners.size < sockets.size) {
        // Each read gives whole rows.
        const { buffer, bytesRead } = await table.read();
        if (bytesRead === 0) break;
        for (const { ends, uid } of rowsIn(buffer.toString('latin1', 0, bytesRead)))
          if (sockets.has(ends)) owners.set(ends, uid);
      }
      return owners;
    } finally {
      await table.close();
    }
  });
  return async ({ localAddress, localPort, remoteAddress = '', remotePort }: Ends) =>
    words === 1 && !isIPv4(remoteAddress)
      ? undefined
      : ownerOf(
          `${procAddress(remoteAddress, remotePort, words)} ${procAddress(localAddress, localPort, words)}`,
        );
}

const listedByLsof = batched(async () => {
  const uid = process.geteuid?.() ?? 0;
  return new Map((await askLsof('-u', String(uid))).map(({ ends }) => [ends, uid]));
});

/** macOS 27 keeps its table of sockets from ordinary users. lsof sees only their own processes, so not root's. */
export const inLsof = ({
  localAddress,
  localPort,
  remoteAddress,
  remotePort,
}: Ends): Promise<number | undefined> =>
  listedByLsof(`${remoteAddress}:${remotePort}->${localAddress}:${localPort}`);

const [inTcp, inTcp6] = [inProc(TABLES[0], 1), inProc(TABLES[1], 4)];

/** Linux can skip a row while other sockets close, so its tables are read up to three times. */
const PLACES: Partial<Record<NodeJS.Platform, (typeof inLsof)[]>> = {
  linux: [inTcp, inTcp6, inTcp, inTcp6, inTcp, inTcp6],
  darwin: [inLsof],
};

/** Whether a connection on loopback comes from this user or root. True on other systems than these. Can reject. */
export async function isOwnCaller(ends: Ends): Promise<boolean> {
  const places = PLACES[process.platform];
  for (const findOwner of places ?? []) {
    const uid = await findOwner(ends);
    if (uid !== undefined) return uid === 0 || uid === process.geteuid?.();
  }
  return !places;
}

const ownCallers = new WeakSet<Ends>();

/** For a listener with no token, which would otherwise lend the login to every user of the machine. */
export const onlyOwnCallers: Layer = (next) => async (request) => {
  const { socket } = request;
  if (!socket || ownCallers.has(socket)) return next(request);
  const isOwn = await isOwnCaller(socket).catch((cause: unknown) => {
    throw new KdevproxyError('UNREACHABLE', `cannot tell which user calls: ${explain(cause)}`, {
      hint: 'If open files have run out, raise the limit, as in `ulimit -n 65536`.',
      cause,
    });
  });
  if (isOwn) {
    ownCallers.add(socket);
    return next(request);
  }
  return statusResponse(
    403,
    'the call does not come from a process of the user who started the proxy. To let others use that login, start it with --allow-other-users.',
  );
};
