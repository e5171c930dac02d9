import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { CREATED_BY } from '../../kube/crd.js';
import type { Store, Stored } from './store.js';

/** Controllers that saw only part of a change answer it within this time. */
const QUIET_MS = 100;
/** An operator may keep putting its own objects back, and has the last word then. */
const MAX_ROUNDS = 6;
const MAX_START_ROUNDS = 50;
const CONCURRENCY = 16;

const CRD_KEY = /^\/apiextensions\.k8s\.io\/customresourcedefinitions\/(.+)/;
const LEASE_KEY = /^\/leases\//;
const SYSTEM_LEASE_KEY = /^\/leases\/kube-(system|node-lease)\//;

/** So an owner goes before what it would make again, and is back before the collector looks for it. */
const oldestFirst = (all: readonly Stored[]) => all.toSorted((a, b) => a.create_revision - b.create_revision);

/**
 * One cluster as it was, and the way back. It works on etcd's keys, beneath finalizers and webhooks.
 * The API server turns each change into an ordinary watch event.
 */
export class Baseline {
  readonly #store: Store;
  readonly #prefix: string;
  readonly #kept = new Map<string, Stored>();

  constructor(store: Store, prefix: string) {
    this.#store = store;
    this.#prefix = prefix;
  }

  /** Lets controllers finish what the start has set off. */
  async untilQuiet(): Promise<void> {
    let previous = '';
    for (let round = 0; round < MAX_START_ROUNDS; round++) {
      const stored = await this.#store.list(this.#prefix, { withValues: false });
      const revisions = stored.map((each) => this.#is(LEASE_KEY, each) || each.mod_revision).join();
      if (revisions === previous) return;
      previous = revisions;
      await sleep(QUIET_MS);
    }
  }

  async take(): Promise<void> {
    const stored = await this.#store.list(this.#prefix, { withValues: true });
    for (const each of oldestFirst(stored)) this.#kept.set(each.key, each);
  }

  /** Gives the names of the CRDs that it put back. */
  async restore(): Promise<string[]> {
    const restored: Stored[] = [];
    for (let round = 0; round < MAX_ROUNDS; round++) {
      if (round > 0) await sleep(QUIET_MS);
      const { added, altered } = await this.#differences(round === 0);
      if (added.length + altered.length === 0) break;
      await this.#remove(added);
      for (const { kept, now } of altered) await this.#putBack(kept, now);
      restored.push(...altered.map(({ kept }) => kept));
    }
    return restored.flatMap(({ key }) => CRD_KEY.exec(key.slice(this.#prefix.length))?.[1] ?? []);
  }

  #is(pattern: RegExp, { key }: Stored): boolean {
    return pattern.test(key.slice(this.#prefix.length));
  }

  /** A leader takes its Lease again at once, so Leases count in the first round only. */
  async #differences(withLeases: boolean) {
    const counts = (each: Stored) => withLeases || !this.#is(LEASE_KEY, each);
    const stored = await this.#store.list(this.#prefix, { withValues: false });
    const current = new Map(stored.map((each) => [each.key, each]));
    const added: Stored[] = [];
    for (const each of stored)
      if (!this.#kept.has(each.key) && counts(each) && !(await this.#isOperatorsCrd(each))) added.push(each);
    const altered = [...this.#kept.values()]
      // Events expire through an etcd lease, and the system's own Leases must go on being renewed.
      .filter((kept) => counts(kept) && !kept.lease && !this.#is(SYSTEM_LEASE_KEY, kept))
      .map((kept) => ({ kept, now: current.get(kept.key) }))
      .filter(({ kept, now }) => now?.mod_revision !== kept.mod_revision);
    return { added, altered };
  }

  /** The `crds` of a proxy that was started later stay, or its operator would lose its kinds. */
  async #isOperatorsCrd(stored: Stored): Promise<boolean> {
    const crd = this.#is(CRD_KEY, stored) && (await this.#store.get(stored.key));
    return !!crd && atob(crd.value).includes(`"${CREATED_BY}"`);
  }

  /** A CRD goes last, so that watchers still see its objects go. */
  async #remove(added: readonly Stored[]): Promise<void> {
    const inOrder = oldestFirst(added);
    for (const areCrds of [false, true]) {
      const batch = inOrder.filter((each) => this.#is(CRD_KEY, each) === areCrds);
      await pMap(batch, ({ key }) => this.#store.delete(key), { concurrency: CONCURRENCY });
    }
  }

  async #putBack(kept: Stored, now: Stored | undefined): Promise<void> {
    // One that was made anew has another UID, so watchers must see it go.
    const isSame = now?.create_revision === kept.create_revision;
    if (now && !isSame) await this.#store.delete(kept.key);
    kept.mod_revision = await this.#store.put(kept);
    if (!isSame) kept.create_revision = kept.mod_revision;
  }
}
