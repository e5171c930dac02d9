import pMap from 'p-map';
import * as v from 'valibot';
import { CREATED_BY, REGISTERED_WEBHOOKS } from '../../kube/crd.js';
import { parseProtobufObject } from '../../kube/protobuf.js';
import type { Store, Stored } from '../store.js';

const CONCURRENCY = 16;

const CRD_KEY = /^\/apiextensions\.k8s\.io\/customresourcedefinitions\/(.+)/;
/** These two capture the API group. */
const CRD_GROUP = /^\/apiextensions\.k8s\.io\/customresourcedefinitions\/[^.]+\.(.+)/;
const API_SERVICE_GROUP = /^\/apiregistration\.k8s\.io\/apiservices\/[^.]+\.(.+)/;
const WEBHOOKS_KEY = /^\/(mutating|validating)webhookconfigurations\//;
/** A leader renews its Lease, and controllers report what they see, however still the cluster is. */
const RESTLESS_KEY = /^\/(leases|events)\//;
const SYSTEM_LEASE_KEY = /^\/leases\/kube-(system|node-lease)\//;

const [METADATA_FIELD, DELETION_TIMESTAMP_FIELD] = [1, 9];
const TerminatingJson = v.object({ metadata: v.object({ deletionTimestamp: v.string() }) });

/** So an owner goes before what it would make again, and is back before the collector looks for it. */
const oldestFirst = (all: readonly Stored[]) => all.toSorted((a, b) => a.create_revision - b.create_revision);

function isTerminating({ value }: Stored): boolean {
  const bytes = Buffer.from(value, 'base64');
  if (bytes.toString('latin1', 0, 3) !== 'k8s') return v.is(TerminatingJson, JSON.parse(bytes.toString()));
  return parseProtobufObject(bytes).object.message(METADATA_FIELD).all(DELETION_TIMESTAMP_FIELD).length > 0;
}

interface Altered {
  readonly kept: Stored;
  /** It was deleted since, or its deletion has begun. */
  readonly isRevived: boolean;
}

export interface Differences {
  readonly added: readonly Stored[];
  readonly altered: readonly Altered[];
  /** Such as `configmaps/default/settings`. Leases and Events are not among them. */
  readonly names: readonly string[];
  /** Whether the garbage collector may take one of the altered objects for gone. */
  readonly revives: boolean;
  /** The names of the altered CRDs. */
  readonly crds: readonly string[];
}

/**
 * One cluster as it was, and the way back. It works on etcd's keys, beneath finalizers and webhooks.
 * The API server turns each change into an ordinary watch event.
 */
export class Baseline {
  readonly #store: Store;
  readonly #prefix: string;
  #kept = new Map<string, Stored>();
  /** Revisions in etcd, so that a large CRD is not read again at each look. */
  readonly #ofProxies = new Set<number>();

  constructor(store: Store, prefix: string) {
    this.#store = store;
    this.#prefix = prefix;
  }

  /** Changes whenever an object does. */
  async fingerprint(): Promise<string> {
    const stored = await this.#store.list(this.#prefix, { withValues: false });
    return stored.flatMap((each) => (this.#is(RESTLESS_KEY, each) ? [] : each.mod_revision)).join();
  }

  async take(): Promise<void> {
    const stored = await this.#store.list(this.#prefix, { withValues: true });
    const own = oldestFirst(stored).filter((each) => !this.#isRegisteredWebhook(each));
    this.#kept = new Map(own.map((each) => [each.key, each]));
  }

  async differences(): Promise<Differences> {
    const stored = await this.#store.list(this.#prefix, { withValues: false });
    const current = new Map(stored.map((each) => [each.key, each]));
    const added = await this.#withoutProxys(stored.filter(({ key }) => !this.#kept.has(key)));
    const changed = [...this.#kept.values()]
      // Events expire through an etcd lease, and the system's own Leases must go on being renewed.
      .filter((kept) => !kept.lease && !this.#is(SYSTEM_LEASE_KEY, kept))
      .filter((kept) => current.get(kept.key)?.mod_revision !== kept.mod_revision);
    const altered = (
      await pMap(changed, (kept) => this.#howAltered(kept), { concurrency: CONCURRENCY })
    ).flat();
    const restored = altered.map(({ kept }) => kept);
    return {
      added,
      altered,
      names: [...added, ...restored].flatMap((each) =>
        this.#is(RESTLESS_KEY, each) ? [] : this.#path(each).slice(1),
      ),
      revives: altered.some(({ kept, isRevived }) => isRevived && !this.#is(RESTLESS_KEY, kept)),
      crds: restored.flatMap((each) => CRD_KEY.exec(this.#path(each))?.[1] ?? []),
    };
  }

  async undo({ added, altered }: Differences): Promise<void> {
    const inOrder = oldestFirst(added);
    // A CRD goes last, so that watchers still see its objects go.
    for (const areCrds of [false, true]) {
      const batch = inOrder.filter((each) => this.#is(CRD_KEY, each) === areCrds);
      await pMap(batch, ({ key }) => this.#store.delete(key), { concurrency: CONCURRENCY });
    }
    for (const { kept, isRevived } of altered) {
      // No object changes its UID or stops terminating, so watchers must see such a one go.
      if (isRevived) await this.#store.delete(kept.key);
      kept.mod_revision = await this.#store.put(kept);
      if (isRevived) kept.create_revision = kept.mod_revision;
    }
  }

  #path({ key }: Stored): string {
    return key.slice(this.#prefix.length);
  }

  #is(pattern: RegExp, stored: Stored): boolean {
    return pattern.test(this.#path(stored));
  }

  async #howAltered(kept: Stored): Promise<Altered[]> {
    const now = await this.#store.get(kept.key);
    if (now && this.#isRegisteredWebhook(now)) return [];
    const isSame = now?.create_revision === kept.create_revision;
    return [{ kept, isRevived: !isSame || (isTerminating(now) && !isTerminating(kept)) }];
  }

  /** These come and go with their proxy. One that came back would send every write to an operator that has ended. */
  #isRegisteredWebhook(stored: Stored): boolean {
    return this.#is(WEBHOOKS_KEY, stored) && atob(stored.value).includes(REGISTERED_WEBHOOKS);
  }

  /** What a proxy that was started later has installed stays, or its operator would lose its kinds and webhooks. */
  async #withoutProxys(added: readonly Stored[]): Promise<Stored[]> {
    const isKnown = (each: Stored) => this.#ofProxies.has(each.mod_revision);
    for (const each of added)
      if (!isKnown(each) && (await this.#isProxys(each))) this.#ofProxies.add(each.mod_revision);
    // The API server registers the group of each CRD, and would do so again after each undoing.
    const groups = new Set(
      added.filter(isKnown).flatMap((each) => CRD_GROUP.exec(this.#path(each))?.[1] ?? []),
    );
    return added.filter(
      (each) => !isKnown(each) && !groups.has(API_SERVICE_GROUP.exec(this.#path(each))?.[1] ?? ''),
    );
  }

  async #isProxys(added: Stored): Promise<boolean> {
    const now =
      (this.#is(CRD_KEY, added) || this.#is(WEBHOOKS_KEY, added)) && (await this.#store.get(added.key));
    return !!now && (this.#isRegisteredWebhook(now) || atob(now.value).includes(`"${CREATED_BY}"`));
  }
}
