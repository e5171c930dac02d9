import type { Socket as UdpSocket } from 'node:dgram';
import { isIPv4, type Socket } from 'node:net';
import { type Address, formatAddress } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import { OpenSockets } from '../../../base/loopback.js';
import { waitAtMost } from '../../../base/waiting.js';
import type { Dial } from '../dialer.js';
import { join } from '../relay.js';
import { Datagrams, keyOfFlow } from './datagrams.js';
import { Packet } from './packets.js';
import { type Routes, TRAP } from './routes.js';
import { OWN_SIDE, type Side } from './side.js';

/** The handshake is within this machine. A caller who has not finished it by then has given up. */
const HANDSHAKE_MS = 5000;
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
  /** Connections that are being made, each with what takes its caller once it is let in. */
  readonly #opening = new Map<string, (caller: Socket) => void>();
  /** In the gateway, one for each port that was ever dialled. Only those whom we let in get there. */
  readonly #listeners = new Map<string, Promise<unknown>>();
  readonly #callers = new OpenSockets();
  readonly #datagrams = new Datagrams(OWN_SIDE);
  #isClosed = false;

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

  close(): void {
    this.#isClosed = true;
    this.#callers.cut();
    this.#datagrams.close();
  }

  #send(frame: Buffer): void {
    const { trap } = this.#parts;
    if (!this.#isClosed) trap.send(frame, trap.address().port, TRAP.gateways, ignore);
  }

  async #open(packet: Packet): Promise<void> {
    const [{ destination }, key] = [packet, keyOfFlow(packet)];
    // Linux sends the first packet again while it waits.
    if (this.#opening.has(key)) return;
    this.#opening.set(key, (caller) => caller.destroy());
    try {
      const [dial] = await Promise.all([this.#parts.route(destination), this.#listenFor(destination)]);
      const far = await (dial ? dial() : OWN_SIDE.connect(destination));
      const caller = await this.#letIn(packet, key);
      if (caller) join(caller, far);
      else far.destroy();
    } catch {
      this.#send(packet.refusal());
    } finally {
      this.#opening.delete(key);
    }
  }

  async #letIn(packet: Packet, key: string): Promise<Socket | undefined> {
    const bypass = (action: 'add' | 'del') =>
      this.#parts.routes.bypass(action, packet.source, packet.destination).catch(ignore);
    const accepted = new Promise<Socket>((resolve) => this.#opening.set(key, resolve));
    await bypass('add');
    this.#send(packet.onward());
    let caller: Socket | undefined;
    if (!this.#isClosed)
      await waitAtMost(
        HANDSHAKE_MS,
        accepted.then((socket) => (caller = socket)),
      );
    if (caller) this.#callers.add(caller.once('close', () => void bypass('del')));
    else await bypass('del');
    return caller;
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
    const { remoteAddress = '', remotePort = 0, localAddress = '', localPort = 0 } = caller;
    const source = { host: remoteAddress, port: remotePort };
    const take = this.#opening.get(
      keyOfFlow({ source, destination: { host: localAddress, port: localPort } }),
    );
    if (take) take(caller);
    else caller.destroy();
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
