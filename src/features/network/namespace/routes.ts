// The child's namespace is joined to a second one, the gateway, where we can listen on any address and port without
// taking that port from the child. What the gateway has no rule for it routes into the trap, a VXLAN device whose far
// end is a UDP socket of ours. Unlike a TUN device, that needs no file in /dev and no call that Node lacks.
import type { ChildProcess } from 'node:child_process';
import { isIPv4 } from 'node:net';
import { createInterface } from 'node:readline';
import type { Address } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import { Turns } from '../../../base/turns.js';
import { TRAP_ID, TRAP_MAC } from './packets.js';

const [GATEWAY_MAC, CHILD_MAC] = ['02:00:00:00:00:01', '02:00:00:00:00:02'];
const IPV4 = { flag: '-4', gatewayAt: '169.254.77.1', childAt: '169.254.77.2' };
const IPV6 = { flag: '-6', gatewayAt: 'fe80::77:1', childAt: 'fe80::77:2' };
/** No datagram is split, and a whole packet still fits into one of VXLAN's. */
const [PACKET_BYTES, LINK_BYTES] = [65_000, 65_535];

/** Our end of the trap is in the child's namespace: Linux sends no VXLAN to a plain socket of the device's own. */
export const TRAP = { ours: IPV4.childAt, gateways: IPV4.gatewayAt };

/**
 * Goes before a command in a new namespace, and makes that a router. With early demux, Linux would drop a packet for
 * one of the router's own sockets rather than route it into the trap, and a closed connection would never drain.
 */
export const AS_ROUTER = `cd /proc/sys/net && echo 1 > ipv4/ip_forward && echo 0 > ipv4/ip_early_demux || exit
for each in all default; do echo 0 > ipv4/conf/$each/rp_filter; done
[ -d ipv6 ] && echo 1 > ipv6/conf/all/forwarding
exec "$@"`;

/** Runs commands of `ip`, and rejects with what it says against them. */
type Ip = (...commands: string[]) => Promise<void>;

/** Talks to an `ip -force -batch -` whose stderr is its stdout. To start one for each change would be slow. */
function ipOf({ stdin, stdout }: ChildProcess): Ip {
  const lines = createInterface({ input: stdout! })[Symbol.asyncIterator]();
  stdin!.on('error', ignore);
  const turns = new Turns();
  async function answer(): Promise<void> {
    const said: string[] = [];
    for (;;) {
      const line = await lines.next();
      if (!line.done && line.value.startsWith('32766:')) break;
      if (line.done) throw new Error(`ip: ${said[0] ?? 'it has ended'}`);
      said.push(line.value);
    }
    if (said.some((line) => line.startsWith('Command failed'))) throw new Error(`ip: ${said[0]}`);
  }
  return (...commands) => {
    // The last command prints one line, and so tells that the others are done.
    stdin!.write(`${[...commands, 'rule list pref 32766'].join('\n')}\n`);
    return turns.take(answer);
  };
}

/** Starts `ip` with these arguments. */
export type StartIp = (side: 'child' | 'gateway', args: string) => ChildProcess;

export class Routes {
  readonly #families;
  /** The child has the machine's addresses, so that it can listen on them and tell others of them. */
  readonly #addresses: readonly string[];
  /** By their rule. A new connection may have the ports of one whose end we have yet to see. */
  readonly #bypasses = new Map<string, { users: number; readonly added: Promise<void> }>();

  constructor(startIp: StartIp, addresses: readonly string[]) {
    this.#addresses = [...addresses, IPV4.childAt];
    this.#families = (addresses.every(isIPv4) ? [IPV4] : [IPV4, IPV6]).map((family) => ({
      ...family,
      child: ipOf(startIp('child', `${family.flag} -force -batch -`)),
      gateway: ipOf(startIp('gateway', `${family.flag} -force -batch -`)),
    }));
  }

  /** Joins the two namespaces. */
  async link(gatewayPid: number): Promise<void> {
    const up = ['link set lo up', `link set eth0 up mtu ${LINK_BYTES}`];
    const towards = (address: string, mac: string, limit = '') => [
      `neighbour add ${address} lladdr ${mac} dev eth0`,
      `route add default via ${address} dev eth0 onlink ${limit}`,
    ];
    const link = `link add eth0 address ${CHILD_MAC} type veth peer name eth0 address ${GATEWAY_MAC} netns ${gatewayPid}`;
    await this.#families[0]!.child(link, ...up);
    await this.#families[0]!.gateway(...up, `address add ${IPV4.gatewayAt} dev eth0`);
    for (const { child, gateway, childAt, gatewayAt } of this.#families) {
      await child(...towards(gatewayAt, GATEWAY_MAC, `mtu ${PACKET_BYTES}`));
      await gateway(...towards(childAt, CHILD_MAC));
    }
    for (const address of this.#addresses) {
      const { child, gateway } = this.#familyOf(address);
      await child(`address add ${address} dev eth0${isIPv4(address) ? '' : ' nodad'}`);
      await gateway(`rule add pref 2 to ${address} lookup main`);
    }
  }

  /** Both ends of the trap have this UDP port. */
  async setTrap(port: number): Promise<void> {
    await this.#families[0]!.gateway(
      `link add trap address ${TRAP_MAC} type vxlan id ${TRAP_ID} remote ${TRAP.ours} dstport ${port} nolearning`,
      `link set trap up arp off mtu ${PACKET_BYTES}`,
      `rule add pref 3 to ${TRAP.gateways} lookup local`,
    );
    for (const { gateway } of this.#families)
      await gateway(
        'rule add pref 1 iif lo lookup main',
        'rule add pref 4 iif trap lookup local',
        'rule add pref 20 lookup 1',
        'rule del pref 0',
        'route add default dev trap table 1',
        'route add local default dev lo',
      );
  }

  /** Lets one TCP connection's packets pass the trap by, until `work` has ended. */
  async bypass(from: Address, to: Address, work: () => Promise<unknown>): Promise<void> {
    const rule = `pref 10 from ${from.host} to ${to.host} ipproto tcp sport ${from.port} dport ${to.port} lookup local`;
    const { gateway } = this.#familyOf(to.host);
    // Without the rule, the packets only take the slow way.
    const change = (action: string) => gateway(`rule ${action} ${rule}`).catch(ignore);
    const bypass = this.#bypasses.get(rule) ?? { users: 0, added: change('add') };
    this.#bypasses.set(rule, bypass);
    bypass.users++;
    await bypass.added.then(work).finally(() => {
      if (--bypass.users === 0 && this.#bypasses.delete(rule)) void change('del');
    });
  }

  #familyOf(address: string) {
    return this.#families.at(isIPv4(address) ? 0 : -1)!;
  }
}
