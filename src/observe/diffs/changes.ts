import { setImmediate } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { abortForMany, unlessAborted } from '../../base/abort.js';
import { hasCode, KdevproxyError } from '../../base/errors.js';
import { type Call, objectKey } from '../../kube/call.js';
import type { WriteDiff } from '../../kube/change.js';
import type { KubeClient } from '../../kube/client.js';
import type { ApiRequest } from '../../kube/handler.js';
import { type Exchange, kindOf, writesObject } from '../calls/observation.js';
import { isSecret } from '../hiding/redact.js';
import { showDifferences } from './diff.js';
import { type Difference, differencesOf } from './differences.js';
import { ownDifferences } from './ownership.js';
import { type Answered, readAnswer, readAt, readNow, type Stored } from './written-object.js';

const MAX_READS_UNDER_WAY = 64;
/** In bytes as the server sent them. Parsed, they take a few times as much. */
const LAST_WRITES = { maxSize: 8 * 1024 * 1024, overhead: 200 };

/** Its message is the note that stands in place of a diff. */
class NoDiff extends Error {}

const STOPPED = 'The proxy stopped before the object was read back.';
const NOTHING_KNOWN =
  'The object could not be read before this write. A diff needs your own right to get it.';
const FINALIZED = 'The last finalizer is removed, so the object is deleted.';

const statusOf = (error: unknown) => (error instanceof KdevproxyError ? error.status : undefined);

function noteOn(error: unknown): string {
  if (error instanceof NoDiff) return error.message;
  if (hasCode(error, 'ABORTED')) return STOPPED;
  if (error instanceof RangeError) return 'The object is nested too deeply to compare.';
  return `The object could not be read back as JSON${statusOf(error) ? ` (status ${statusOf(error)})` : ''}.`;
}

const isCreation = ({ verb, status }: Call) => verb === 'create' || status === 201;
const versionOf = (object: Stored | undefined) => object?.metadata.resourceVersion;

/** How much a diff may ask the cluster: nothing, what an answer lacks, or also what was there just before. */
export type Effort = 'none' | 'result' | 'exact';

interface Write extends Exchange, Answered {
  readonly call: Call;
  readonly effort: Effort;
}

/** Compares what each write stored with what was there. */
export class Changes {
  readonly #clientOf: (context: string) => KubeClient;
  /** By `objectKey`. */
  readonly #lastWrites = new LRUCache<string, { id: number; stored: Promise<Stored | undefined> }>({
    maxSize: LAST_WRITES.maxSize,
  });
  readonly #pending = new Set<Promise<unknown>>();
  readonly #closing = abortForMany();
  #readsUnderWay = 0;

  constructor(clientOf: (context: string) => KubeClient) {
    this.#clientOf = clientOf;
  }

  /**
   * The object that a call is about to change. A write that changes nothing is answered with the last writer's
   * version, so only a look beforehand tells it from one that did. A Lease's renewal must not wait for that.
   */
  async lookFirst(context: string, request: ApiRequest): Promise<Stored | undefined> {
    const { info } = request;
    const changesObject = /^(update|patch)$/.test(info.verb) && info.name && writesObject(info);
    if (!changesObject || kindOf(request) === 'renewal') return undefined;
    return readNow(this.#clientOf(context), info).catch(() => undefined);
  }

  /** For a successful write to one object. Never rejects. */
  track(call: Call, exchange: Exchange, effort: Effort): Promise<WriteDiff> {
    const result = this.#diff(call, exchange, effort)
      .catch((error: unknown) => ({ note: noteOn(error) }))
      .finally(() => this.#pending.delete(result));
    this.#pending.add(result);
    return result;
  }

  /** Gives up reading back, and resolves when no diff is awaited any more. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.#pending);
  }

  async #diff(call: Call, exchange: Exchange, effort: Effort): Promise<WriteDiff> {
    if (call.verb === 'delete') {
      return call.dryRun
        ? { note: 'The object would have been deleted.' }
        : { note: 'The object is deleted, or will be once its finalizers are gone.' };
    }
    // The operator gets its answer first.
    await setImmediate();
    const write = { ...exchange, ...readAnswer(exchange), call, effort };
    const isNew = isCreation(call);
    if (call.dryRun)
      return {
        ...showDifferences(await this.#ofDryRun(write), isSecret(call)),
        isNew,
        previousId: undefined,
      };

    const last = isNew ? undefined : this.#lastWrites.get(objectKey(call));
    const stored = this.#stored(write);
    const size = LAST_WRITES.overhead + write.size;
    this.#lastWrites.set(objectKey(call), { id: call.id, stored: stored.catch(() => undefined) }, { size });
    const after = await stored;
    const differences = isNew
      ? differencesOf(undefined, after)
      : await this.#ofChange(write, write.before ?? (await last?.stored), after);
    return { ...showDifferences(differences, isSecret(call)), isNew, previousId: last?.id };
  }

  async #ofChange(write: Write, earlier: Stored | undefined, after: Stored): Promise<Difference[]> {
    const { request, version, effort } = write;
    if (!earlier) throw new NoDiff(NOTHING_KNOWN);
    // Nothing was stored. Even so the answer can lack the last finalizer, when the object was deleted instead.
    if (versionOf(earlier) === versionOf(after)) return differencesOf(earlier, after);
    const stepBefore = /^\d+$/.test(version) ? String(BigInt(version) - 1n) : '';
    let justBefore = versionOf(earlier) === stepBefore ? earlier : undefined;
    if (!justBefore && stepBefore && effort === 'exact')
      justBefore = await this.#read(write, stepBefore).catch(() => undefined);
    return ownDifferences(
      request,
      justBefore ?? earlier,
      after,
      !!justBefore && versionOf(after) === version,
    );
  }

  /** Nothing was stored, so what was there still is. */
  async #ofDryRun(write: Write): Promise<Difference[]> {
    const { call, request, object, scale, version } = write;
    const after = object ?? scale;
    if (!after)
      throw new NoDiff('The answer is not the object in JSON, and a dry run stores nothing to read back.');
    if (isCreation(call)) return differencesOf(undefined, after);
    const before = scale
      ? await this.#read(write, 'scale')
      : (write.before ?? (await this.#read(write, 'now')));
    return versionOf(before) === version
      ? differencesOf(before, after)
      : ownDifferences(request, before, after, false);
  }

  /** The object as the write left it, or else as it is now. */
  async #stored(write: Write): Promise<Stored> {
    const { object, before, version, effort } = write;
    const isUnmoved = !!version && versionOf(before) === version;
    const known = object ?? (isUnmoved && !before?.metadata.deletionTimestamp && before);
    if (known) return known;
    // Nothing holds the next write back, so it has probably come already.
    if (effort !== 'exact') return this.#read(write, version || 'now').catch(() => this.#read(write, 'now'));
    const now = await this.#read(write, 'now').catch((error: unknown) => {
      if (statusOf(error) !== 404 || !version) throw error;
      if (isUnmoved) throw new NoDiff(FINALIZED);
      return this.#read(write, version);
    });
    return !version || versionOf(now) === version ? now : this.#read(write, version).catch(() => now);
  }

  /** `what` is `now`, `scale` or a resourceVersion. */
  async #read({ call, effort }: Write, what: string): Promise<Stored> {
    const { signal } = this.#closing;
    if (signal.aborted || effort === 'none') throw new NoDiff(STOPPED);
    if (this.#readsUnderWay >= MAX_READS_UNDER_WAY)
      throw new NoDiff('Writes came too fast to read this one back.');
    const client = this.#clientOf(call.context);
    const reading =
      what === 'now'
        ? readNow(client, call)
        : what === 'scale'
          ? readNow(client, call, '/scale')
          : readAt(client, call, what);
    this.#readsUnderWay++;
    return unlessAborted(reading, signal).finally(() => this.#readsUnderWay--);
  }
}
