import { closeSync, openSync, readSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { SocketAddress } from 'node:net';
import { type Address, formatAddress } from '../../../base/address.js';
import { attempt } from '../../../base/attempt.js';

/** The state of a socket that takes anyone's packets. */
const OPEN_STATE = { tcp: '0A', udp: '07' };
const TABLES = (['tcp', 'udp'] as const).flatMap((protocol) =>
  ['', '6'].map((family) => ({
    protocol,
    name: protocol + family,
    inUse: new RegExp(`^${protocol}${family}: inuse ([1-9]\\d*)`, 'im'),
  })),
);
const COUNTS = ['sockstat', 'sockstat6', 'snmp'];
const countsBuffer = Buffer.alloc(8192);

/** TCP's first nine figures in `snmp`, among them the connections that were opened and those that still are. */
const CONNECTIONS_SO_FAR = /^Tcp:( -?\d+){9}/m;

export interface Port extends Address {
  readonly protocol: keyof typeof OPEN_STATE;
}

export const keyOf = (port: Port): string => `${port.protocol} ${formatAddress(port)}`;

/** An IPv6 socket, as Java's all are, has this before an IPv4 address. */
export const unmapped = (host: string): string => host.replace(/^::ffff:(?=\d+\.)/, '');

/** An address of 4 or 16 bytes, as Node spells it. */
export function hostOf(bytes: Buffer): string {
  if (bytes.length === 4) return bytes.join('.');
  const address = bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:');
  return unmapped(new SocketAddress({ address, family: 'ipv6' }).address);
}

/** Linux prints an address as 32-bit words in the processor's byte order. */
function parsePort(protocol: Port['protocol'], digits: string, port: string): Port {
  const words = Uint32Array.from(digits.match(/.{8}/g)!, (word) => parseInt(word, 16));
  return { protocol, host: hostOf(Buffer.from(words.buffer)), port: parseInt(port, 16) };
}

async function listenersIn(path: string, protocol: Port['protocol']): Promise<Port[]> {
  const [file, ports] = [await open(path), new Array<Port>()];
  try {
    for (;;) {
      const { buffer, bytesRead } = await file.read();
      if (bytesRead === 0) return ports;
      const rows = buffer.toString('latin1', 0, bytesRead).matchAll(/^ *\d+: (\w+):(\w+) \S+ (\w+)/gm);
      for (const [, digits = '', port = '', state] of rows) {
        if (state === OPEN_STATE[protocol]) ports.push(parsePort(protocol, digits, port));
        // TCP's listeners come first, and thousands of other rows may follow.
        else if (protocol === 'tcp') return ports;
      }
    }
  } finally {
    await file.close();
  }
}

/**
 * Where sockets listen, in the network namespace of one process. Linux tells nobody of a new listener. A table takes
 * milliseconds to read and the counts of sockets microseconds, so a table is read when those have changed.
 */
export class SocketTables {
  /** Another process may take its place. */
  readonly #process: { readonly pid: number };
  /** They stay open, since that makes a look ten times as cheap. */
  readonly #countFiles: number[];
  readonly #read = new Map<string, { sign: string; at: number; ports: readonly Port[] }>();

  constructor(process: { readonly pid: number }) {
    this.#process = process;
    // A kernel without IPv6 has no files for it.
    this.#countFiles = COUNTS.flatMap(
      (name) => attempt(() => openSync(`${this.#folder}/${name}`, 'r')) ?? [],
    );
  }

  get #folder(): string {
    return `/proc/${this.#process.pid}/net`;
  }

  get listeners(): Port[] {
    return [...this.#read.values()].flatMap(({ ports }) => ports);
  }

  /** The tables that have changed, or were read longer ago than this. */
  stale(maxAgeMs = Infinity) {
    const read = (file: number) =>
      countsBuffer.toString('latin1', 0, readSync(file, countsBuffer, { position: 0 }));
    const [counts, at] = [this.#countFiles.map(read).join(''), performance.now()];
    // Or a connection that has closed would hide a listener that has opened.
    const connections = CONNECTIONS_SO_FAR.exec(counts)?.[0];
    return TABLES.flatMap((table) => {
      const count = table.inUse.exec(counts)?.[1] ?? '';
      const sign = count && table.protocol === 'tcp' ? `${count} ${connections}` : count;
      const last = this.#read.get(table.name);
      return last?.sign === sign && (!sign || at - last.at < maxAgeMs) ? [] : [{ ...table, sign, at }];
    });
  }

  forget(): void {
    this.#read.clear();
  }

  close(): void {
    for (const file of this.#countFiles.splice(0)) closeSync(file);
  }

  /** Gives whether any was read. */
  async refresh(maxAgeMs: number): Promise<boolean> {
    const readings = this.stale(maxAgeMs).map(async ({ name, protocol, sign, at }) => {
      const ports = sign ? await listenersIn(`${this.#folder}/${name}`, protocol) : [];
      this.#read.set(name, { sign, at, ports });
    });
    return (await Promise.all(readings)).length > 0;
  }
}
