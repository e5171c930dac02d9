// A network namespace has a loopback of its own. So each port on one side gets a listener on the other that leads there.
import { isIPv4, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { formatAddress } from '../../../base/address.js';
import { attempt } from '../../../base/attempt.js';
import { ignore } from '../../../base/ignore.js';
import { Turns } from '../../../base/turns.js';
import { isLoopback } from '../../../http/listener/filter.js';
import { type Admit, onceAdmitted } from '../admit.js';
import { Links } from '../links.js';
import { Datagrams } from './datagrams.js';
import { type Binding, type Closable, OWN_SIDE, type Side } from './side.js';
import { keyOf, type Port, SocketTables, unmapped } from './socket-table.js';

const COUNT_MS = 20;
/**
 * The counts of sockets stay the same when one listener takes the place of another. So the tables are read again after
 * the first time if anything stirs on either side, as a refused caller does, and else after the second.
 */
const [TABLE_MS, QUIET_TABLE_MS] = [1000, 10_000];
/** While sockets come and go, it rests this many times as long as it has worked. */
const REST = 3;
const LOOPBACK_FOR: Readonly<Record<string, string>> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

/** The ports of this machine that have led to a child of this process. A private child may need them for itself. */
const published = new Set<string>();

/** A port on one side, and the number that it has on the other. */
type Image = Port & Binding & { readonly originalPort: number };

/** One side's sockets, among them those that lead to the other side. */
class Face {
  readonly side: Side;
  readonly tables: SocketTables;
  readonly #images = new Map<string, Closable>();
  readonly #listen: (image: Image) => Promise<Closable>;

  constructor(side: Side, listen: (image: Image) => Promise<Closable>) {
    this.side = side;
    this.tables = new SocketTables(side);
    this.#listen = listen;
  }

  originals(): Image[] {
    return this.tables.listeners
      .filter((each) => !this.#images.has(keyOf(each)))
      .map((each) => ({ ...each, originalPort: each.port }));
  }

  /** Gives those whose port is taken on this side. */
  async show(images: readonly Image[]): Promise<Image[]> {
    const wanted = new Map(images.map((each) => [keyOf(each), each]));
    const gone = [...this.#images].filter(([key]) => !wanted.has(key));
    for (const [key] of gone) this.#images.delete(key);
    await Promise.all(gone.map(async ([, listener]) => listener.close()));
    // Or what we have just closed would pass for an original.
    if (gone.length > 0) this.tables.forget();
    const taken: Image[] = [];
    const openings = [...wanted].map(async ([key, image]) => {
      if (this.#images.has(key)) return;
      // The table does not tell whether `::` also takes IPv4. It cannot if another socket does.
      const ipv6Only =
        image.host === '::' &&
        images.some((each) => isIPv4(each.host) && keyOf({ ...each, host: '::' }) === key);
      await this.#listen({ ...image, ipv6Only })
        .then((listener) => this.#images.set(key, listener))
        .catch(() => taken.push(image));
    });
    await Promise.all(openings);
    return taken;
  }
}

async function leadDatagrams(image: Image, from: Side, to: Side): Promise<Closable> {
  const [near, datagrams] = [await from.bindUdp(image), new Datagrams(to)];
  const destination = { host: LOOPBACK_FOR[image.host] ?? image.host, port: image.originalPort };
  near.on('error', ignore).on('message', (datagram, { address: host, port }) => {
    // An answer may be on its way while the socket closes.
    const answer = (bytes: Buffer) => attempt(() => near.send(bytes, port, host));
    datagrams.send(datagram, { source: { host, port }, destination, answer });
  });
  return { close: () => (datagrams.close(), near.close()) };
}

/** Keeps a child's ports off this machine, but for those TCP ports that it maps to one of 127.0.0.1. */
export type PrivatePorts = ReadonlyMap<number, number>;

export interface MirrorParts {
  readonly inside: Side;
  /** Our own sockets in there, which nobody outside needs. */
  readonly hidden: readonly Port[];
  readonly privatePorts: PrivatePorts | undefined;
  readonly admit: Admit;
  readonly warn: (message: string) => void;
}

export class Mirror {
  readonly #parts: MirrorParts;
  readonly #inside: Face;
  readonly #outside: Face;
  readonly #links = new Links();
  readonly #turns = new Turns();
  #tookMs = 0;
  #isComparing = false;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(parts: MirrorParts) {
    this.#parts = parts;
    this.#inside = new Face(parts.inside, (image) => this.#lead(image, this.#inside, this.#outside));
    this.#outside = new Face(OWN_SIDE, (image) => {
      if (!parts.privatePorts) published.add(keyOf(image));
      return this.#lead(image, this.#outside, this.#inside);
    });
    this.#keepUp();
  }

  /** Resolves when the ports that were open at the call can be reached from both sides. */
  sync(maxAgeMs = 0): Promise<void> {
    return this.#turns.take(() => this.#compare(maxAgeMs)).catch(ignore);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await this.#turns.over;
    await Promise.all(this.#faces.map((face) => face.show([])));
    await this.#links.close();
    for (const { tables } of this.#faces) tables.close();
  }

  get #faces(): Face[] {
    return [this.#inside, this.#outside];
  }

  #lead(image: Image, from: Face, to: Face): Promise<Closable> {
    if (image.protocol === 'udp') return leadDatagrams(image, from.side, to.side);
    return from.side.listen(image, (caller) => {
      const dial = async () => {
        const original = { host: unmapped(caller.localAddress ?? ''), port: image.originalPort };
        const far = await to.side.connect(original).catch(async (error: unknown) => {
          // So that the caller's next try is refused.
          await this.sync();
          throw error;
        });
        this.#portsFirst(from, caller, far);
        this.#portsFirst(to, far, caller);
        return far;
      };
      // Delve turns other users away, and would take us for the caller.
      const isGuarded = from === this.#outside && isLoopback(image.host);
      this.#links.add(caller, isGuarded ? onceAdmitted(this.#parts.admit, caller, dial) : dial);
    });
  }

  /**
   * Bytes may tell of a new port, as a watch's event tells of a test's server, and an end may tell that a port has
   * gone. So they wait until that is true on the other side too.
   */
  #portsFirst({ tables }: Face, sender: Socket, receiver: Duplex): void {
    const hold = () => {
      if (!this.#isComparing && tables.stale().length === 0) return;
      receiver.cork();
      void this.sync(Infinity).then(() => receiver.uncork());
    };
    for (const event of ['data', 'end', 'error']) sender.prependListener(event, hold);
  }

  #keepUp(pauseMs = COUNT_MS): void {
    if (this.#isClosed) return;
    const look = () => {
      if (this.#faces.every(({ tables }) => tables.stale(QUIET_TABLE_MS).length === 0)) return this.#keepUp();
      void this.sync(TABLE_MS).then(() => this.#keepUp(Math.max(COUNT_MS, REST * this.#tookMs)));
    };
    this.#timer = setTimeout(look, pauseMs).unref();
  }

  async #compare(maxAgeMs: number): Promise<void> {
    if (this.#isClosed) return;
    const start = performance.now();
    this.#isComparing = true;
    try {
      const areNew = await Promise.all(this.#faces.map(({ tables }) => tables.refresh(maxAgeMs)));
      if (areNew.includes(true)) await this.#reflect();
    } finally {
      [this.#isComparing, this.#tookMs] = [false, performance.now() - start];
    }
  }

  async #reflect(): Promise<void> {
    const { hidden, privatePorts, warn } = this.#parts;
    const childs = this.#inside.originals().flatMap((each): Image[] => {
      if (!privatePorts) return hidden.some((ours) => keyOf(ours) === keyOf(each)) ? [] : [each];
      const port = each.protocol === 'tcp' && privatePorts.get(each.port);
      return port ? [{ ...each, host: '127.0.0.1', port }] : [];
    });
    const machines = this.#outside
      .originals()
      .filter((each) => !(privatePorts && published.has(keyOf(each))));
    const [taken] = await Promise.all([this.#outside.show(childs), this.#inside.show(machines)]);
    // Every socket that sends UDP has a port too, which Linux chose and nobody misses.
    for (const address of taken.filter(({ protocol }) => protocol === 'tcp'))
      warn(`the operator listens on ${formatAddress(address)}, but this machine cannot give it that port`);
  }
}
