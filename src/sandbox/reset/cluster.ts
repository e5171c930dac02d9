import { poll } from '../../base/waiting.js';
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

/** Takes snapshots of one cluster and returns to the last. Calls must not overlap. */
export class ResettableCluster {
  readonly #id: string;
  readonly #plane: ControlPlane;
  readonly #baseline: Baseline;
  #first: Promise<void> | undefined;
  #clientWrites = 0;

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
  noteWrite(): void {
    this.#clientWrites++;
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
    const differences = await this.#baseline.differences();
    await this.#undo(differences);
    if (differences.names.length > 0) await this.#settle();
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
    const returns = new Map<string, number>();
    let [writesSeen, roundsWithWrites] = [this.#clientWrites, 0];
    let names: readonly string[] = [];
    const round = async (earlierRounds: number) => {
      if (earlierRounds === 0) return undefined;
      const differences = await this.#baseline.differences();
      ({ names } = differences);
      if (names.length === 0) return 'settled';
      if (writesSeen < (writesSeen = this.#clientWrites) && ++roundsWithWrites >= MAX_RETURNS)
        return 'contested';
      for (const name of names) returns.set(name, (returns.get(name) ?? 0) + 1);
      const isStuck = names.some((name) => returns.get(name)! >= MAX_RETURNS);
      if (isStuck && roundsWithWrites === 0) return 'half done';
      await this.#undo(differences);
      return undefined;
    };
    const outcome = await poll(round, { pauseMs: QUIET_MS, timeoutMs: SETTLE_LIMIT_MS });
    // The snapshot caught the cluster's own controllers at work, so where they end is the state to keep.
    if (outcome === 'half done') await this.#take();
    else if (outcome !== 'settled') {
      const more = names.length > NAMED ? ` and ${names.length - NAMED} more` : '';
      throw new Unsettled(
        `in ${this.#id}, something keeps writing ${names.slice(0, NAMED).join(', ')}${more}`,
      );
    }
  }
}

export class Unsettled extends Error {}
