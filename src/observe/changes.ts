import { setImmediate } from 'node:timers/promises';
import { KdevproxyError } from '../base/errors.js';
import { type Call, objectKey } from '../kube/call.js';
import type { WriteDiff } from '../kube/change.js';
import type { KubeClient } from '../kube/client.js';
import { diff } from './diff.js';
import type { Exchange, Observation } from './observation.js';
import { overhearVersions } from './read-versions.js';
import { isSecret } from './redact.js';
import { type Sighting, Sightings } from './sightings.js';
import { type Snapshot, takeSnapshot } from './snapshot.js';
import { type Answered, readAnswer, readAt, readNow } from './written-object.js';

const MAX_READS_UNDER_WAY = 64;

/** Its message is the note that stands in place of a diff. */
class NoDiff extends Error {}

const STOPPED = 'The proxy stopped before the object was read back.';
const NOTHING_KNOWN =
  'Nothing is known of the object before this write: it had not been read or watched through the proxy.';
const FINALIZED = 'The last finalizer is removed, so the object is deleted.';

function noteOn(error: unknown): string {
  if (error instanceof NoDiff) return error.message;
  const status = error instanceof KdevproxyError && error.status ? ` (status ${error.status})` : '';
  return `The object could not be read back as JSON${status}.`;
}

function snapshotOf(object: object, call: Call): Snapshot {
  try {
    return takeSnapshot(object, isSecret(call));
  } catch {
    throw new NoDiff('The object is too large to compare.');
  }
}

const isCreation = ({ verb, status }: Call) => verb === 'create' || status === 201;

/** A write that changes nothing is answered with the last writer's version. `managedFields` tells who that was. */
function isByAnother({ query, caller }: Call, before: Snapshot, after: Snapshot): boolean {
  const manager = new URLSearchParams(query).get('fieldManager') ?? caller.replace(/\/.*/, '');
  const fresh = after.stamps.filter((stamp) => !before.stamps.includes(stamp));
  return fresh.length > 0 && !fresh.some((stamp) => stamp.startsWith(manager));
}

const compare = (before: Snapshot | undefined, after: Snapshot, previousId?: number): WriteDiff => ({
  ...diff(before, after),
  isNew: !before,
  previousId,
});

/** How much a diff may ask the cluster: nothing, what an answer lacks, or also what was there just before. */
export type Effort = 'none' | 'result' | 'exact';

/** Compares what each write stored with what was there. */
export class Changes {
  readonly #clientOf: (context: string) => KubeClient;
  readonly #sightings = new Sightings();
  readonly #pending = new Set<Promise<unknown>>();
  /** Each gives up one read that is under way. */
  readonly #reads = new Set<() => void>();
  #closed = false;

  constructor(clientOf: (context: string) => KubeClient) {
    this.#clientOf = clientOf;
  }

  /** For a successful get, list or watch. */
  overhear({ call }: Observation, exchange: Exchange): void {
    overhearVersions(exchange, ({ namespace, name, resourceVersion }) =>
      this.#sightings.add(objectKey({ ...call, namespace, name }), resourceVersion, performance.now()),
    );
  }

  /** For a successful write to one object. Never rejects. */
  track({ call }: Observation, exchange: Exchange, effort: Effort): Promise<WriteDiff> {
    const result = this.#diff(call, exchange, effort)
      .catch((error: unknown) => ({ note: noteOn(error) }))
      .finally(() => this.#pending.delete(result));
    this.#pending.add(result);
    return result;
  }

  /** Gives up reading back, and resolves when no diff is awaited any more. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const giveUp of this.#reads) giveUp();
    await Promise.all(this.#pending);
  }

  async #diff(call: Call, exchange: Exchange, effort: Effort): Promise<WriteDiff> {
    if (call.verb === 'delete') {
      return call.dryRun
        ? { note: 'The object would have been deleted.' }
        : { note: 'The object is deleted, or will be once its finalizers are gone.' };
    }
    const answeredAt = performance.now();
    // The operator gets its answer first.
    await setImmediate();
    const answer = readAnswer(exchange);
    if (call.dryRun) return this.#dryRunDiff(call, answer, effort);

    const key = objectKey(call);
    const { resourceVersion: version = '' } = answer;
    const known = this.#sightings.before(key, version, exchange.startedAt);
    const previous = known && { ...known };
    const stored = this.#stored(call, answer, effort);
    const snapshot = stored.catch(() => undefined);
    this.#sightings.addWrite(key, this.#sightings.add(key, version, answeredAt), { id: call.id, snapshot });
    const after = await stored;
    if (isCreation(call)) return compare(undefined, after);
    const isUnmoved = !!version && version === previous?.version;
    const last =
      after.leaves.has('metadata.deletionTimestamp') &&
      (await this.#ending(call, answer, after, effort, isUnmoved));
    if (last) return last;
    if (!previous) throw new NoDiff(NOTHING_KNOWN);
    // A write that changes nothing keeps the version.
    const before = isUnmoved ? after : await this.#before(call, version, previous, effort);
    return compare(isByAnother(call, before, after) ? after : before, after, previous.written?.id);
  }

  /** The write that removes the last finalizer keeps the version too, because the object is deleted instead. */
  async #ending(call: Call, answer: Answered, after: Snapshot, effort: Effort, isUnmoved: boolean) {
    const { object, resourceVersion = '' } = answer;
    if (object && !after.leaves.has('metadata.finalizers[0]')) {
      const stored = await this.#read(call, effort, (client) => readAt(client, call, resourceVersion)).catch(
        () => after,
      );
      if (stored.leaves.has('metadata.finalizers[0]')) return compare(stored, after);
    }
    if (!isUnmoved) return undefined;
    return this.#read(call, effort, (client) => readNow(client, call)).then(
      () => undefined,
      (error: unknown) =>
        error instanceof KdevproxyError && error.status === 404 ? { note: FINALIZED } : undefined,
    );
  }

  /** Nothing was stored, so what was there still is. */
  async #dryRunDiff(call: Call, { object, scale }: Answered, effort: Effort): Promise<WriteDiff> {
    const answered = object ?? scale;
    if (!answered)
      throw new NoDiff('The answer is not the object in JSON, and a dry run stores nothing to read back.');
    const current = (client: KubeClient) => readNow(client, call, scale ? '/scale' : '');
    return compare(
      isCreation(call) ? undefined : await this.#read(call, effort, current),
      snapshotOf(answered, call),
    );
  }

  /** A busy operator has written again by now, so the exact version is asked for where that is allowed. */
  async #stored(call: Call, { object, resourceVersion }: Answered, effort: Effort): Promise<Snapshot> {
    if (object) return snapshotOf(object, call);
    return this.#read(call, effort, (client) =>
      resourceVersion
        ? readAt(client, call, resourceVersion).catch(() => readNow(client, call))
        : readNow(client, call),
    );
  }

  /** Others may have written since `previous`. The cluster's state one step before this write leaves them out. */
  async #before(call: Call, version: string, previous: Sighting, effort: Effort): Promise<Snapshot> {
    const kept = await previous.written?.snapshot;
    const stepBefore = /^\d+$/.test(version) ? String(BigInt(version) - 1n) : undefined;
    if (kept && (effort !== 'exact' || !stepBefore || stepBefore === previous.version)) return kept;
    if (!stepBefore) throw new NoDiff(NOTHING_KNOWN);
    return this.#read(call, effort, (client) => readAt(client, call, stepBefore)).catch(
      (error: unknown) => kept ?? Promise.reject(error),
    );
  }

  async #read(call: Call, effort: Effort, read: (client: KubeClient) => Promise<object>): Promise<Snapshot> {
    if (this.#closed || effort === 'none') throw new NoDiff(STOPPED);
    if (this.#reads.size >= MAX_READS_UNDER_WAY)
      throw new NoDiff('Writes came too fast to read this one back.');
    const object = await new Promise<object>((resolve, reject) => {
      const giveUp = () => reject(new NoDiff(STOPPED));
      this.#reads.add(giveUp);
      void read(this.#clientOf(call.context))
        .then(resolve, reject)
        .finally(() => this.#reads.delete(giveUp));
    });
    return snapshotOf(object, call);
  }
}
