// The child's namespace is joined to a second one, the gateway, where we can listen on any address and port without
// taking that port from the child. A packet for a new destination is routed to a neighbour that does not exist.
// Linux keeps it while it asks us where that neighbour is, which gives us the time to prepare for it.
import type { ChildProcess } from 'node:child_process';
import { isIPv4 } from 'node:net';
import { createInterface } from 'node:readline';
import { ignore } from '../../../base/ignore.js';
import { Turns } from '../../../base/turns.js';
import { isLoopback } from '../../../http/listener/filter.js';
import type { Port } from './socket-table.js';

const [GATEWAY_MAC, CHILD_MAC] = ['02:00:00:00:00:01', '02:00:00:00:00:02'];
const [GATEWAY, CHILD, FIRST_HOP, HOPS] = [1, 2, 3, 250];
const IPV4 = { flag: '-4', table: 'arp_cache', neighbour: (number: number) => `169.254.77.${number}` };
const IPV6 = { flag: '-6', table: 'ndisc_cache', neighbour: (number: number) => `fe80::77:${number}` };

/** Runs commands of `ip`, and rejects with what it says against them. */
type Ip = (...commands: string[]) => Promise<void>;

/** Talks to an `ip -force -batch -` whose stderr is its stdout. To start one for each change would be slow. */
function ipOf({ stdin, stdout }: ChildProcess): Ip {
  const lines = createInterface({ input: stdout! })[Symbol.asyncIterator]();
  stdin!.on('error', ignore);
  const turns = new Turns();
  async function run(commands: readonly string[]): Promise<void> {
    // The last command prints one line, and so tells that the others are done.
    stdin!.write(`${[...commands, 'rule list pref 32766'].join('\n')}\n`);
    const said: string[] = [];
    for (;;) {
      const line = await lines.next();
      if (!line.done && line.value.startsWith('32766:')) break;
      if (line.done) throw new Error(`ip: ${said[0] ?? 'it has ended'}`);
      said.push(line.value);
    }
    if (said.some((line) => line.startsWith('Command failed'))) throw new Error(`ip: ${said[0]}`);
  }
  return (...commands) => turns.take(() => run(commands));
}

const matching = ({ protocol, host, port }: Port) => `pref 10 to ${host} ipproto ${protocol} dport ${port}`;

/** Starts `ip` with these arguments. */
export type StartIp = (side: 'child' | 'gateway', args: string) => ChildProcess;

export class Routes {
  readonly #families;
  /** The child has the machine's addresses, so that it can listen on them and tell others of them. */
  readonly #addresses: readonly string[];
  #turn = 0;

  constructor(startIp: StartIp, addresses: readonly string[]) {
    this.#addresses = [...addresses, IPV4.neighbour(CHILD)];
    this.#families = (addresses.every(isIPv4) ? [IPV4] : [IPV4, IPV6]).map((family) => ({
      ...family,
      child: ipOf(startIp('child', `${family.flag} -force -batch -`)),
      gateway: ipOf(startIp('gateway', `${family.flag} -force -batch -`)),
    }));
  }

  async build(gatewayPid: number): Promise<void> {
    const up = ['link set lo up', 'link set eth0 up'];
    const towards = (address: string, mac: string) => [
      `neighbour add ${address} lladdr ${mac} dev eth0`,
      `route add default via ${address} dev eth0 onlink`,
    ];
    const link = `link add eth0 address ${CHILD_MAC} type veth peer name eth0 address ${GATEWAY_MAC} netns ${gatewayPid}`;
    await this.#families[0]!.child(link, ...up);
    for (const { child, gateway, table, neighbour } of this.#families) {
      await gateway(
        ...up,
        ...towards(neighbour(CHILD), CHILD_MAC),
        'rule add pref 1 iif lo lookup main',
        'rule add pref 20 blackhole',
        'rule del pref 0',
        'route add local default dev lo',
      );
      await child(
        ...towards(neighbour(GATEWAY), GATEWAY_MAC),
        // It asks each second, for as long as a connection attempt lasts.
        `ntable change name ${table} dev eth0 app_probes 130 mcast_probes 0 queue 1000`,
        'rule add pref 20 lookup 1',
      );
    }
    for (const address of this.#addresses)
      await this.#familyOf(address).child(
        `address add ${address} dev eth0${isIPv4(address) ? '' : ' nodad'}`,
      );
    await this.holdAnew();
  }

  /** Whether packets for this address leave the child's namespace. */
  leadsOut(host: string): boolean {
    return (
      !isLoopback(host) && !this.#addresses.includes(host) && (isIPv4(host) || this.#families.length > 1)
    );
  }

  /** From now on packets wait for another neighbour, so no more are added to those that wait already. */
  async holdAnew(): Promise<void> {
    const hop = FIRST_HOP + (this.#turn++ % HOPS);
    for (const { child, neighbour } of this.#families)
      await child(`route replace default via ${neighbour(hop)} dev eth0 onlink table 1`);
  }

  /** Sends the gateway the packets that wait for this neighbour. */
  release(hop: string): Promise<void> {
    const { child } = this.#familyOf(hop);
    return child(`neighbour replace ${hop} lladdr ${GATEWAY_MAC} dev eth0`, `neighbour del ${hop} dev eth0`);
  }

  /** Whether the gateway answers for a destination, with a refusal if nothing listens. Otherwise it is silent. */
  answer(action: 'add' | 'del', destination: Port): Promise<void> {
    return this.#familyOf(destination.host).gateway(`rule ${action} ${matching(destination)} lookup local`);
  }

  /** Whether the child's packets for a destination go to the gateway without waiting. */
  pass(action: 'add' | 'del', destination: Port): Promise<void> {
    return this.#familyOf(destination.host).child(`rule ${action} ${matching(destination)} lookup main`);
  }

  #familyOf(address: string) {
    return this.#families.at(isIPv4(address) ? 0 : -1)!;
  }
}
