// A network namespace has a loopback of its own. So each port on one side gets a listener on the other that leads there.
import { readFileSync } from 'node:fs';
import { isIPv4, type Socket } from 'node:net';
import { formatAddress } from '../../../base/address.js';
import { attempt } from '../../../base/attempt.js';
import { ignore } from '../../../base/ignore.js';
import { Turns } from '../../../base/turns.js';
import { isLoopback } from '../../../http/listener/filter.js';
import { type Admit, onceAdmitted, relay } from '../relay.js';
import type { Agent } from './agent.js';
import { relayDatagrams } from './datagrams.js';
import { type Binding, type Closable, OWN_SIDE, type Side } from './side.js';
import { keyOf, listenersOf, type Port, unmapped } from './socket-table.js';

/** Linux tells nobody of a new listener. Its count of sockets takes microseconds to read, and its table milliseconds. */
const COUNT_MS = 20;
/** The count stays the same when one socket takes the place of another. */
const TABLE_MS = 1000;
/** While sockets come and go, it rests this many times as long as it has worked. */
const REST = 3;
const LOOPBACK_FOR: Readonly<Record<string, string>> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

const countOf = ({ pid }: Side) =>
  ['', '6'].map((family) =>
    attempt(() =>
      readFileSync(`/proc/${pid}/net/sockstat${family}`, 'latin1').match(/(TCP|UDP)6?: inuse \d+/g),
    ),
  );

/** Listens on one side for the listeners of the other. */
class Reflection {
  readonly own = new Map<string, Closable>();
  readonly #listen: (original: Port & Binding) => Promise<Closable>;

  constructor(listen: (original: Port & Binding) => Promise<Closable>) {
    this.#listen = listen;
  }

  /** Gives those whose port is taken on this side. */
  async show(originals: readonly Port[]): Promise<Port[]> {
    const wanted = new Map(originals.map((each) => [keyOf(each), each]));
    const gone = [...this.own].filter(([key]) => !wanted.has(key));
    for (const [key] of gone) this.own.delete(key);
    await Promise.all(gone.map(async ([, listener]) => listener.close()));
    const taken: Port[] = [];
    const openings = [...wanted].map(async ([key, original]) => {
      if (this.own.has(key)) return;
      // The table does not tell whether `::` also takes IPv4. It cannot if another socket does.
      const ipv6Only =
        original.host === '::' &&
        originals.some((each) => isIPv4(each.host) && keyOf({ ...each, host: '::' }) === key);
      await this.#listen({ ...original, ipv6Only })
        .then((listener) => this.own.set(key, listener))
        .catch(() => taken.push(original));
    });
    await Promise.all(openings);
    return taken;
  }
}

export interface MirrorParts {
  readonly inside: Agent;
  /** Our own listener in there, which nobody outside needs. */
  readonly hidden: Port;
  readonly admit: Admit;
  readonly warn: (message: string) => void;
}

export class Mirror {
  readonly #parts: MirrorParts;
  readonly #inside: Reflection;
  readonly #outside: Reflection;
  readonly #callers = new Set<Socket>();
  readonly #turns = new Turns();
  #seen = { counts: '', at: 0, tookMs: 0 };
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(parts: MirrorParts) {
    const { inside, admit } = (this.#parts = parts);
    const dialling = (side: Side, caller: Socket, port: number) => {
      const host = unmapped(caller.localAddress ?? '');
      this.#callers.add(caller.on('close', () => this.#callers.delete(caller)));
      return () => side.connect({ host, port });
    };
    this.#inside = new Reflection(async (original) => {
      const { protocol, host, port } = original;
      return protocol === 'udp'
        ? relayDatagrams(await inside.bindUdp(original), { host: LOOPBACK_FOR[host] ?? host, port })
        : inside.listen(original, (caller) => relay(caller, dialling(OWN_SIDE, caller, port)));
    });
    this.#outside = new Reflection((original) =>
      OWN_SIDE.listen(original, (caller) => {
        const dial = dialling(inside, caller, original.port);
        // Delve turns other users away, and would take us for the caller.
        relay(caller, isLoopback(original.host) ? onceAdmitted(admit, caller, dial) : dial);
      }),
    );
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
    await Promise.all([this.#outside.show([]), this.#inside.show([])]);
    for (const caller of this.#callers) caller.destroy();
  }

  #keepUp(): void {
    if (this.#isClosed) return;
    const look = () => void this.sync(TABLE_MS).then(() => this.#keepUp());
    this.#timer = setTimeout(look, Math.max(COUNT_MS, REST * this.#seen.tookMs)).unref();
  }

  async #compare(maxAgeMs: number): Promise<void> {
    const { inside, hidden, warn } = this.#parts;
    const [counts, at] = [[inside, OWN_SIDE].map(countOf).join(), performance.now()];
    this.#seen.tookMs = 0;
    if (this.#isClosed || (counts === this.#seen.counts && at - this.#seen.at < maxAgeMs)) return;
    const originalsOf = async ({ pid }: Side, { own }: Reflection) =>
      (await listenersOf(pid)).filter((each) => !own.has(keyOf(each)));
    const [childs, machines] = await Promise.all([
      originalsOf(inside, this.#inside),
      originalsOf(OWN_SIDE, this.#outside),
    ]);
    this.#seen = { counts, at, tookMs: performance.now() - at };
    const shown = childs.filter((each) => each.protocol === 'tcp' && keyOf(each) !== keyOf(hidden));
    const [taken] = await Promise.all([this.#outside.show(shown), this.#inside.show(machines)]);
    for (const address of taken)
      warn(`the operator listens on ${formatAddress(address)}, but this machine cannot give it that port`);
  }
}
