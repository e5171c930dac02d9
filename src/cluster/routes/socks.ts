import { on } from 'node:events';
import { isIPv4, isIPv6, type Socket } from 'node:net';
import type { Address } from '../../base/address.js';
import type { ProxyServer } from './proxy-choice.js';

const [VERSION, CONNECT] = [5, 1];
const [NO_LOGIN, PASSWORD] = [0, 2];
const [IPV4, NAME, IPV6] = [1, 3, 4];
const REFUSALS: Readonly<Record<number, string>> = {
  2: 'its rules do not allow it',
  3: 'the network is unreachable',
  4: 'the host is unreachable',
  5: 'connection refused',
  6: 'the connection timed out',
  7: 'it does not support the command',
  8: 'it does not support the type of address',
};

function withLength(text = ''): number[] {
  const bytes = Buffer.from(text);
  if (bytes.length > 255) throw new Error('SOCKS5 takes no name or password of more than 255 bytes');
  return [bytes.length, ...bytes];
}

function addressBytes(host: string): number[] {
  if (isIPv4(host)) return [IPV4, ...host.split('.').map(Number)];
  if (!isIPv6(host)) return [NAME, ...withLength(host)];
  // It comes from a URL, which spells every group in hex.
  const [head = '', tail = ''] = host
    .split('::')
    .map((half) => half.replace(/(\w+):?/g, (_, group: string) => group.padStart(4, '0')));
  return [IPV6, ...Buffer.from(head + tail.padStart(32 - head.length, '0'), 'hex')];
}

/** Asks the SOCKS5 server on `socket` for a destination, by RFC 1928 and 1929. A name is passed on as a name. */
export async function socksHandshake(socket: Socket, { host, port }: Address, login?: ProxyServer['login']) {
  const chunks: AsyncIterator<Buffer[], Buffer[]> = on(socket, 'data');
  let [heard, end] = [Buffer.alloc(0), 0];
  async function read(count: number): Promise<Buffer> {
    end += count;
    while (heard.length < end) heard = Buffer.concat([heard, ...(await chunks.next()).value]);
    return heard.subarray(end - count, end);
  }
  const send = (...bytes: number[]) => socket.write(Buffer.from(bytes));

  try {
    send(VERSION, ...(login ? [2, NO_LOGIN, PASSWORD] : [1, NO_LOGIN]));
    const [version, method] = await read(2);
    if (version !== VERSION) throw new Error('it does not speak SOCKS5');
    if (method === PASSWORD) send(1, ...withLength(login?.user), ...withLength(login?.password.reveal()));
    const isAdmitted = method === PASSWORD ? (await read(2))[1] === 0 : method === NO_LOGIN;
    if (!isAdmitted) throw new Error('SOCKS5 authentication failed');
    send(VERSION, CONNECT, 0, ...addressBytes(host), port >> 8, port & 255);
    const [, reply = 0, , type] = await read(4);
    if (reply !== 0) throw new Error(REFUSALS[reply] ?? 'it reports a failure');
    // The server's own address and port follow.
    await read((type === NAME ? (await read(1))[0]! : type === IPV6 ? 16 : 4) + 2);
  } finally {
    await chunks.return?.();
  }
}
