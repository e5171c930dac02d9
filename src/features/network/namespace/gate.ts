import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Address } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import { Turns } from '../../../base/turns.js';
import type { Dial } from '../dialer.js';
import { relay } from '../relay.js';
import type { Agent } from './agent.js';
import { relayDatagrams } from './datagrams.js';
import type { Routes } from './routes.js';
import { type Closable, OWN_SIDE } from './side.js';
import { keyOf, peersOf, type Port } from './socket-table.js';

/** A host that never answers must not hold up the others. A packet that is let go too early is lost, and sent again. */
const HOLD_MS = 3000;
/** How long a destination stays open after its last connection. */
const LINGER_MS = 3000;
const SWEEP_MS = 1000;

interface Destination {
  readonly address: Port;
  state: 'deciding' | 'open' | 'refused' | 'told';
  /** Resolves when it is decided, or when others should wait for it no longer. */
  held: Promise<unknown>;
  readonly callers: Set<Socket>;
  usedAt: number;
  isAnswered?: boolean;
  listener?: Closable | undefined;
  /** The connection that showed it to be open. The first caller gets it. */
  first?: Duplex | undefined;
}

async function shut({ first, listener }: Destination): Promise<void> {
  await listener?.close();
  first?.destroy();
}

export interface GateParts {
  readonly child: Agent;
  readonly gateway: Agent;
  readonly routes: Routes;
  /** Nothing for an address outside the cluster. */
  readonly route: (address: Address) => Promise<Dial | undefined>;
}

/** Decides on each destination while the child's first packet waits, so that a refusal is a real one. */
export class Gate {
  readonly #parts: GateParts;
  readonly #destinations = new Map<string, Destination>();
  readonly #sweeps = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  readonly #sweeping = new Turns();
  #isClosed = false;

  constructor(parts: GateParts) {
    this.#parts = parts;
  }

  /** Packets wait for this neighbour. */
  async admit(hop: string): Promise<void> {
    const { child, routes } = this.#parts;
    await routes.holdAnew();
    const peers = (await peersOf(child.pid)).filter(({ host }) => routes.leadsOut(host));
    await this.#sweeping.over;
    const waiting = peers.map((address) => this.#destinationAt(address));
    await Promise.all(waiting.map(({ held }) => held));
    for (const each of waiting) if (each.state === 'refused') each.state = 'told';
    await routes.release(hop);
  }

  /** The cluster has changed, so what is not in use is decided anew. */
  reconsider(): void {
    for (const each of this.#destinations.values())
      if (!each.first || each.first.destroyed) each.usedAt = -Infinity;
    this.#sweep();
  }

  close(): void {
    this.#isClosed = true;
    clearInterval(this.#sweeps);
    for (const destination of this.#destinations.values()) {
      for (const caller of destination.callers) caller.destroy();
      void shut(destination);
    }
    this.#destinations.clear();
  }

  #destinationAt(address: Port): Destination {
    const key = keyOf(address);
    const known = this.#destinations.get(key);
    if (known && known.state !== 'told') return known;
    const destination = known ?? {
      address,
      state: 'deciding',
      held: Promise.resolve(),
      callers: new Set(),
      usedAt: 0,
    };
    destination.state = 'deciding';
    destination.held = Promise.race([this.#decide(destination), sleep(HOLD_MS, undefined, { ref: false })]);
    this.#destinations.set(key, destination);
    return destination;
  }

  /** Port-forward carries no UDP. */
  async #listenFor(destination: Destination): Promise<Closable | undefined> {
    const { gateway, route } = this.#parts;
    const { address } = destination;
    const inCluster = await route(address);
    if (address.protocol === 'udp')
      return inCluster ? undefined : relayDatagrams(await gateway.bindUdp(address), address);
    const dial = inCluster ?? (() => OWN_SIDE.connect(address));
    destination.first = await dial();
    return gateway.listen(address, (caller) => this.#accept(destination, caller, dial));
  }

  async #decide(destination: Destination): Promise<void> {
    const { routes } = this.#parts;
    const { address } = destination;
    destination.listener = await this.#listenFor(destination).catch(() => undefined);
    if (this.#isClosed || !destination.listener) await shut(destination);
    if (!destination.isAnswered) await routes.answer('add', address).catch(ignore);
    if (destination.listener) await routes.pass('add', address).catch(ignore);
    destination.isAnswered = true;
    destination.usedAt = performance.now();
    destination.state = destination.listener ? 'open' : 'refused';
  }

  #accept(destination: Destination, caller: Socket, dial: Dial): void {
    const { first, callers } = destination;
    destination.first = undefined;
    callers.add(caller.on('close', () => callers.delete(caller)));
    destination.usedAt = performance.now();
    relay(caller, async () => {
      try {
        // One that has failed meanwhile would look like a clean end.
        return first && !(first.errored && first.readableLength === 0) ? first : await dial();
      } catch (error) {
        destination.usedAt = -Infinity;
        throw error;
      }
    });
  }

  #sweep(): void {
    this.#sweeping.take(() => this.#forgetIdle()).catch(ignore);
  }

  async #forgetIdle(): Promise<void> {
    const { child, routes } = this.#parts;
    const isIdle = ({ state, callers, usedAt }: Destination) =>
      state !== 'deciding' && callers.size === 0 && performance.now() - usedAt > LINGER_MS;
    if (![...this.#destinations.values()].some(isIdle)) return;
    // The kernel may still be delivering what we have written and closed.
    const inUse = new Set((await peersOf(child.pid)).map(keyOf));
    for (const [key, destination] of this.#destinations) {
      if (inUse.has(key) || !isIdle(destination)) continue;
      const { address, listener } = destination;
      this.#destinations.delete(key);
      // A connection that slips in now waits like a new one, and so gets its rules back.
      if (listener) await routes.pass('del', address);
      await routes.answer('del', address);
      await shut(destination);
    }
  }
}
