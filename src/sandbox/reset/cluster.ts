import { poll, waitAtMost } from '../../base/waiting.js';
import { untilServed } from '../../kube/crd.js';
import type { ControlPlane } from '../control-planes.js';
import { etcdPrefixOf } from '../etcd.js';
import type { Store } from '../store.js';
import { Baseline, type Differences } from './baseline.js';

/** Controllers answer a change within this time. */
const QUIET_MS = 100;
const QUIET_LIMIT_MS = 5000;
/** Controllers that are far behind can go on with deleted workloads for this long. */
const SETTLE_LIMIT_MS = 60_000;
/** What is written again this often after its undoing is wanted by someone, and no straggler. */
const MAX_RETURNS = 6;
const NAMED = 3;

/** One look at a cluster after an undoing. */
export interface Round {
  /** The objects that differ from the snapshot. */
  readonly names: readonly string[];
  /** Whether anyone but the cluster's own controllers has written since the last look. */
  readonly hadClientWrites: boolean;
}

/**
 * Nothing while another round may help. `half done` means that the snapshot caught the cluster's own controllers
 * at work: they take the same step after each undoing, so where they end is the state to keep.
 */
export function verdictOn(rounds: readonly Round[]): 'settled' | 'contested' | 'half done' | undefined {
  const recent = rounds.slice(-MAX_RETURNS);
  const last = recent.at(-1)?.names ?? [];
  if (last.length === 0) return 'settled';
  if (rounds.filter(({ hadClientWrites }) => hadClientWrites).length >= MAX_RETURNS) return 'contested';
  if (recent.length < MAX_RETURNS || recent.some(({ hadClientWrites }) => hadClientWrites)) return undefined;
  const sets = recent.map(({ names }) => new Set(names));
  return last.some((name) => sets.every((names) => names.has(name))) ? 'half done' : undefined;
}

/** Takes snapshots of one cluster and returns to the last. Calls must not overlap. */
export class ResettableCluster {
  readonly #id: string;
  readonly #plane: ControlPlane;
  readonly #baseline: Baseline;
  readonly #writesUnderWay = new Set<Promise<unknown>>();
  #first: Promise<void> | undefined;
  #hasClientWritten = false;

  constructor(id: string, plane: ControlPlane, store: Store) {
    this.#id = id;
    this.#plane = plane;
    this.#baseline = new Baseline(store, etcdPrefixOf(id));
  }

  /** Takes the first snapshot, once. */
  begin(): Promise<void> {
    // The call starts a management cluster that nobody has used yet.
    return (this.#first ??= this.#plane.client.send('GET', '/version').then(() => this.#take()));
  }

  /** Tells of a client's write, which the cluster's own controllers do not make. */
  noteWrite(over: Promise<unknown>): void {
    this.#hasClientWritten = true;
    this.#writesUnderWay.add(over);
    void over.then(() => this.#writesUnderWay.delete(over));
  }

  async snapshot(): Promise<void> {
    if (!this.#first) return;
    await this.#first;
    await this.#plane.collector?.untilAtWork();
    await this.#take();
  }

  async reset(): Promise<void> {
    if (!this.#first) return;
    await this.#first;
    const differences = await this.#differences();
    await this.#undo(differences);
    if (differences.names.length > 0) await this.#settle();
  }

  /** A write that has begun would otherwise land after the reset. One that hangs is waited for only once. */
  async #differences(): Promise<Differences> {
    const writes = [...this.#writesUnderWay];
    this.#writesUnderWay.clear();
    await waitAtMost(QUIET_LIMIT_MS, Promise.all(writes));
    return this.#baseline.differences();
  }

  async #undo(differences: Differences): Promise<void> {
    const { client } = this.#plane;
    const collector = differences.revives ? this.#plane.collector : undefined;
    const undo = async () => {
      await this.#baseline.undo(differences);
      for (const crd of differences.crds) await untilServed(crd, { client, context: this.#id });
    };
    await (collector?.stoppedFor(undo) ?? undo());
    await collector?.untilAtWork();
  }

  /** Lets controllers finish first, or each reset would set them off again. */
  async #take(): Promise<void> {
    let previous: string | undefined;
    const isQuiet = async () => previous === (previous = await this.#baseline.fingerprint());
    if (this.#plane.collector) await poll(isQuiet, { pauseMs: QUIET_MS, timeoutMs: QUIET_LIMIT_MS });
    await this.#baseline.take();
  }

  /** Undoes what controllers and operators write in answer to the reset, until they have nothing more to say. */
  async #settle(): Promise<void> {
    const rounds: Round[] = [];
    const round = async (earlierTries: number) => {
      // The first pause comes before the first look.
      if (earlierTries === 0) return undefined;
      const differences = await this.#differences();
      rounds.push({ names: differences.names, hadClientWrites: this.#hasClientWritten });
      this.#hasClientWritten = false;
      const verdict = verdictOn(rounds);
      if (!verdict) await this.#undo(differences);
      return verdict;
    };
    this.#hasClientWritten = false;
    const verdict = await poll(round, { pauseMs: QUIET_MS, timeoutMs: SETTLE_LIMIT_MS });
    if (verdict === 'half done') await this.#take();
    else if (verdict !== 'settled') {
      const names = rounds.at(-1)?.names ?? [];
      const more = names.length > NAMED ? ` and ${names.length - NAMED} more` : '';
      throw new Unsettled(
        `in ${this.#id}, something keeps writing ${names.slice(0, NAMED).join(', ')}${more}`,
      );
    }
  }
}

export class Unsettled extends Error {}
