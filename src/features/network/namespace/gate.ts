import type { Socket as UdpSocket } from 'node:dgram';
import { isIPv4, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { abortForMany } from '../../../base/abort.js';
import { type Address, formatAddress } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import { poll, waitAtMost } from '../../../base/waiting.js';
import type { Dial } from '../dialer.js';
import { Links } from '../links.js';
import { Datagrams, keyOfFlow } from './datagrams.js';
import { Packet } from './packets.js';
import { type Routes, TRAP } from './routes.js';
import { OWN_SIDE, type Side } from './side.js';

/** The handshake is within this machine. A caller who has not finished it by then has given up. */
const HANDSHAKE_MS = 5000;
const HAND_OVER_MS = 1000;
/** Packets wait here while our thread is busy. Linux may grant less. */
const QUEUE_BYTES = 4 * 1024 * 1024;

export interface GateParts {
  /** Our end of the trap. */
  readonly trap: UdpSocket;
  readonly gateway: Side;
  readonly routes: Routes;
  /** Nothing for an address outside the cluster. */
  readonly route: (address: Address) => Promise<Dial | undefined>;
  readonly warn: (message: string) => void;
}

/** Connects to each destination while the child's first packet waits, so that a refusal is a real one. */
export class Gate {
  readonly #parts: GateParts;
  /** The connections whose first packet we hold, or have just let in. */
  readonly #opening = new Set<string>();
  /** For each of those that were let in, what hands over its far end. */
  readonly #expected = new Map<string, Dial>();
  /** In the gateway, one for each port that was ever dialled. */
  readonly #listeners = new Map<string, Promise<unknown>>();
  readonly #links = new Links();
  readonly #datagrams = new Datagrams(OWN_SIDE);
  readonly #closed = abortForMany();

  constructor(parts: GateParts) {
    this.#parts = parts;
    parts.trap.setRecvBufferSize(QUEUE_BYTES);
    parts.trap.on('error', ignore).on('message', (frame) => {
      const packet = Packet.in(frame);
      if (packet?.opensConnection) void this.#open(packet);
      // The last packets of a connection may come when its rule has gone.
      else if (packet?.isTcp) this.#send(packet.onward());
      else if (packet) this.#passDatagram(packet);
    });
  }

  async close(): Promise<void> {
    // A caller may have sent all and gone before the gateway has handed it to us.
    await poll(() => this.#expected.size === 0, { pauseMs: 10, timeoutMs: HAND_OVER_MS });
    await this.#links.close();
    this.#closed.abort();
    this.#datagrams.close();
  }

  #send(frame: Buffer): void {
    const { trap } = this.#parts;
    if (!this.#closed.signal.aborted) trap.send(frame, trap.address().port, TRAP.gateways, ignore);
  }

  async #open(packet: Packet): Promise<void> {
    const [{ destination }, key] = [packet, keyOfFlow(packet)];
    // Linux sends the first packet again while it waits.
    if (this.#opening.has(key)) return;
    this.#opening.add(key);
    try {
      await this.#listenFor(destination);
      await this.#letIn(packet, key, await this.#dial(destination));
    } catch {
      this.#send(packet.refusal());
    } finally {
      this.#opening.delete(key);
    }
  }

  async #dial(destination: Address): Promise<Duplex> {
    const dial = await this.#parts.route(destination);
    return dial ? dial() : OWN_SIDE.connect(destination, this.#closed.signal);
  }

  async #letIn(packet: Packet, key: string, far: Duplex): Promise<void> {
    const taken = new Promise<void>((resolve) => this.#expected.set(key, async () => (resolve(), far)));
    await this.#parts.routes.bypass(packet.source, packet.destination, async () => {
      this.#send(packet.onward());
      if (!this.#closed.signal.aborted) await waitAtMost(HANDSHAKE_MS, taken);
    });
    if (this.#expected.delete(key)) far.destroy();
  }

  #listenFor({ host, port }: Address): Promise<unknown> {
    const anywhere = isIPv4(host) ? { host: '0.0.0.0', port } : { host: '::', port, ipv6Only: true };
    const key = formatAddress(anywhere);
    if (!this.#listeners.has(key)) {
      const listening = this.#parts.gateway.listen(anywhere, (caller) => this.#accept(caller));
      listening.catch(() => this.#listeners.delete(key));
      this.#listeners.set(key, listening);
    }
    return this.#listeners.get(key)!;
  }

  #accept(caller: Socket): void {
    const { remoteAddress, remotePort = 0, localAddress = '', localPort = 0 } = caller;
    // It has been reset already.
    if (!remoteAddress) return void caller.destroy();
    const source = { host: remoteAddress, port: remotePort };
    const destination = { host: localAddress, port: localPort };
    const key = keyOfFlow({ source, destination });
    // One with the ports of the last gets past the trap unseen, while the rule for those still stands.
    this.#links.add(caller, this.#expected.get(key) ?? (() => this.#dial(destination)));
    this.#expected.delete(key);
    const closed = new Promise((resolve) => caller.on('close', resolve));
    void this.#parts.routes.bypass(source, destination, () => closed);
  }

  #passDatagram(packet: Packet): void {
    const { route, warn } = this.#parts;
    const { source, destination, datagram } = packet;
    // Nothing listens for it in the gateway, which tells the sender so.
    const refuse = () => this.#send(packet.onward());
    const isOutside = async () => {
      if (!(await route(destination))) return true;
      warn(`cannot send UDP to ${formatAddress(destination)} in the cluster: port-forward carries only TCP`);
      return false;
    };
    const answer = (bytes: Buffer) => this.#send(packet.answer(bytes));
    this.#datagrams.send(datagram, { source, destination, mayPass: isOutside, answer, refuse });
  }
}
