import { readFile } from 'node:fs/promises';
import { SocketAddress } from 'node:net';
import { type Address, formatAddress } from '../../../base/address.js';

const [TIME_WAIT, UNCONNECTED, LISTENING] = ['06', '07', '0A'];
const PROTOCOLS = ['tcp', 'udp'] as const;

export interface Port extends Address {
  readonly protocol: (typeof PROTOCOLS)[number];
}

export const keyOf = (port: Port): string => `${port.protocol} ${formatAddress(port)}`;

/** An IPv6 socket, as Java's all are, has this before an IPv4 address. */
export const unmapped = (host: string): string => host.replace(/^::ffff:(?=\d+\.)/, '');

/** Linux prints an address as 32-bit words in the processor's byte order. */
function parsePort(protocol: Port['protocol'], printed: string): Port {
  const [digits = '', port = ''] = printed.split(':');
  const bytes = Buffer.from(Uint32Array.from(digits.match(/.{8}/g)!, (word) => parseInt(word, 16)).buffer);
  const address = bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:');
  const host = bytes.length === 4 ? bytes.join('.') : new SocketAddress({ address, family: 'ipv6' }).address;
  return { protocol, host: unmapped(host), port: parseInt(port, 16) };
}

async function rowsOf(pid: number) {
  const read = (name: string) => readFile(`/proc/${pid}/net/${name}`, 'latin1');
  const tables = PROTOCOLS.map(async (protocol) => {
    // A kernel without IPv6 has no table for it.
    const texts = await Promise.all([read(protocol), read(`${protocol}6`).catch(() => '')]);
    const rows = texts.join('').matchAll(/^ *\d+: (\S+) (\S+) (\S+)/gm);
    return Array.from(rows, ([, near = '', far = '', state = '']) => ({ protocol, near, far, state }));
  });
  return (await Promise.all(tables)).flat();
}

/** Where sockets listen, in the network namespace of that process. */
export const listenersOf = async (pid: number): Promise<Port[]> =>
  (await rowsOf(pid))
    .filter(({ protocol, state }) => state === (protocol === 'tcp' ? LISTENING : UNCONNECTED))
    .map(({ protocol, near }) => parsePort(protocol, near));

/** The far ends of the sockets there that may still have something to send, be it only their first packet. */
export const peersOf = async (pid: number): Promise<Port[]> =>
  (await rowsOf(pid))
    .filter(({ state }) => ![TIME_WAIT, UNCONNECTED, LISTENING].includes(state))
    .map(({ protocol, far }) => parsePort(protocol, far));
