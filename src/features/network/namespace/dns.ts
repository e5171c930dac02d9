// The child's name server: it answers for the cluster, and passes every other question on as it came.
import { createSocket, type Socket as UdpSocket } from 'node:dgram';
import { lookup, Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, isIP, isIPv4, isIPv6, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import * as dns from 'dns-packet';
import type { Address } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import { addressOf } from '../../../cluster/routes/dial.js';
import { isClusterOnly, MAX_ALIASES, type Records } from '../names.js';

const SERVER_MS = 2000;
/** `example.com` could be a Service, but must still be found while the cluster does not answer. */
const CLUSTER_MS = 1500;
const MAX_UDP_BYTES = 512;
const [FAILED, NO_SUCH_NAME] = [2, 3];

export type Resolve = (name: string) => Promise<Records | undefined>;

/** Read anew each time, since a VPN changes them. */
const machinesServers = (): Address[] =>
  new Resolver()
    .getServers()
    .map((each) => (isIP(each) ? { host: each, port: 53 } : addressOf(new URL(`dns://${each}`))));

/** Over TCP, each message has its length before it. */
function onMessages(socket: Socket, hear: (message: Buffer) => void): Socket {
  let rest = Buffer.alloc(0);
  return socket.on('data', (chunk: Buffer) => {
    rest = Buffer.concat([rest, chunk]);
    for (
      let end;
      rest.length >= 2 && rest.length >= (end = 2 + rest.readUInt16BE());
      rest = rest.subarray(end)
    )
      hear(rest.subarray(2, end));
  });
}

const withLength = (message: Buffer) =>
  Buffer.concat([Buffer.of(message.length >> 8, message.length), message]);

async function ask({ host, port }: Address, query: Buffer, isTcp: boolean): Promise<Buffer | undefined> {
  const socket = isTcp ? connect(port, host) : createSocket(isIPv4(host) ? 'udp4' : 'udp6');
  if ('write' in socket)
    onMessages(socket, (message) => socket.emit('message', message)).write(withLength(query));
  else socket.once('connect', () => socket.send(query)).connect(port, host);
  try {
    const heard: unknown[] = await once(socket, 'message', { signal: AbortSignal.timeout(SERVER_MS) });
    return heard.find((each) => Buffer.isBuffer(each));
  } finally {
    if ('write' in socket) socket.destroy();
    else socket.close();
  }
}

/** None may be cached, since Services come and go. */
function answersTo(
  { name, type }: dns.Question,
  { addresses = [], servers = [], alias }: Records,
): dns.Answer[] {
  if (alias) return [{ name, type: 'CNAME', data: alias, ttl: 0 }];
  if (type === 'A' || type === 'AAAA')
    return addresses.filter(type === 'A' ? isIPv4 : isIPv6).map((data) => ({ name, type, data, ttl: 0 }));
  if (type !== 'SRV') return [];
  return servers.map(({ host, port }) => ({ name, type, data: { target: host, port, weight: 100 }, ttl: 0 }));
}

/** `found` may be an error's code. */
function reply({ id, questions }: dns.Packet, found: Records | number, isTcp: boolean): Buffer {
  const ours = dns.AUTHORITATIVE_ANSWER | dns.RECURSION_DESIRED | dns.RECURSION_AVAILABLE;
  const message = (flags: number, answers: dns.Answer[] = []) =>
    dns.encode({ type: 'response', id, flags: ours | flags, questions, answers });
  const whole = typeof found === 'number' ? message(found) : message(0, answersTo(questions![0]!, found));
  return isTcp || whole.length <= MAX_UDP_BYTES ? whole : message(dns.TRUNCATED_RESPONSE);
}

export class NameServer {
  readonly #resolve: Resolve;
  readonly #servers: () => readonly Address[];

  constructor(resolve: Resolve, servers = machinesServers) {
    this.#resolve = resolve;
    this.#servers = servers;
  }

  serveUdp(socket: UdpSocket): void {
    socket.on('error', ignore).on('message', (query, { address, port }) => {
      this.#answer(query, false)
        .then((answer) => socket.send(answer, port, address))
        .catch(ignore);
    });
  }

  serveTcp(socket: Socket): void {
    socket.allowHalfOpen = false;
    onMessages(socket.on('error', ignore), (query) => {
      this.#answer(query, true).then(
        (answer) => socket.write(withLength(answer)),
        () => socket.destroy(),
      );
    });
  }

  async #answer(query: Buffer, isTcp: boolean): Promise<Buffer> {
    const asked = dns.decode(query);
    const { name, type } = asked.questions![0]!;
    const isOurs = isClusterOnly(name);
    const finding = (type === 'CNAME' ? this.#resolve(name) : this.#find(name)).catch(() => FAILED);
    const found = await (isOurs
      ? finding
      : Promise.race([finding, sleep(CLUSTER_MS, undefined, { ref: false })]));
    if (found || isOurs) return reply(asked, found ?? NO_SUCH_NAME, isTcp);
    for (const server of this.#servers()) {
      const answer = await ask(server, query, isTcp).catch(ignore);
      if (answer) return answer;
    }
    return reply(asked, FAILED, isTcp);
  }

  async #find(name: string, aliases = 0): Promise<Records | undefined> {
    const records = await this.#resolve(name);
    if (records?.alias) return aliases < MAX_ALIASES ? this.#find(records.alias, aliases + 1) : undefined;
    if (records || aliases === 0 || isClusterOnly(name)) return records;
    return { addresses: (await lookup(name, { all: true })).map(({ address }) => address) };
  }
}

/** The machine's resolv.conf, with our server in place of its own, and the Pod's first domain before its own. */
export function resolverSettings(machines: string, server: string, domain: string): string {
  const lines = machines.split('\n').map((line) => line.trim());
  const domains =
    lines
      .findLast((line) => /^(search|domain)\s/.test(line))
      ?.split(/\s+/)
      .slice(1) ?? [];
  const options = lines.filter((line) => line.startsWith('options'));
  return [`nameserver ${server}`, ['search', domain, ...domains].join(' '), ...options, ''].join('\n');
}

/** systemd-resolved and mDNS would have the last word on a name before the name server is asked. */
export const lookupOrder = (machines: string): string =>
  machines.replace(/^[ \t]*hosts:/m, 'hosts: files dns');
