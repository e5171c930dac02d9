import { setImmediate } from 'node:timers/promises';
import { KdevproxyError } from '../../base/errors.js';
import { Recent } from '../../base/recent.js';
import type { Call } from '../../kube/call.js';
import type { WriteDiff } from '../../kube/change.js';
import type { KubeClient } from '../../kube/client.js';
import { diff } from './diff.js';
import { type Exchange, objectKey, type Observation } from './observation.js';
import { isSecret } from './redact.js';
import { type Snapshot, takeSnapshot } from './snapshot.js';
import { readAnswer, readBack } from './written-object.js';

const MAX_SNAPSHOT_BYTES = 32 * 1024 * 1024;
const MAX_READS_UNDER_WAY = 64;

type Note = Extract<WriteDiff, { note: string }>;

const STOPPED: Note = { note: 'The proxy stopped before the object was read back.' };

function unreadable(error: unknown): Note {
  const status = error instanceof KdevproxyError && error.status ? ` (status ${error.status})` : '';
  return { note: `The object could not be read back as JSON${status}.` };
}

/** Compares what each write stored with what the one before it did. */
export class Changes {
  readonly #clientOf: (context: string) => KubeClient;
  readonly #latest = new Recent<string, { id: number; snapshot: Snapshot }>(MAX_SNAPSHOT_BYTES);
  readonly #queues = new Map<string, Promise<WriteDiff>>();
  /** Each gives up one read that is under way. */
  readonly #reads = new Set<() => void>();
  #closed = false;

  constructor(clientOf: (context: string) => KubeClient) {
    this.#clientOf = clientOf;
  }

  /** For a successful write to one object. Never rejects. */
  track(seen: Observation, exchange: Exchange): Promise<WriteDiff> {
    // What a dry run answers is no state that a real write follows on.
    const key = `${objectKey(seen.call)}\n${seen.call.dryRun}`;
    // Objects are read back side by side, and compared in the order of their writes.
    const result = Promise.all([this.#snapshot(seen, exchange), this.#queues.get(key)]).then(([snapshot]) => {
      if (this.#queues.get(key) === result) this.#queues.delete(key);
      return 'note' in snapshot ? snapshot : this.#compare(key, seen.call, snapshot);
    });
    this.#queues.set(key, result);
    return result;
  }

  /** Gives up reading back, and resolves when no diff is awaited any more. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const giveUp of this.#reads) giveUp();
    await Promise.all(this.#queues.values());
  }

  #compare(key: string, { id, verb, status }: Call, snapshot: Snapshot): WriteDiff {
    const previous = verb === 'create' || status === 201 ? undefined : this.#latest.get(key);
    this.#latest.set(key, { id, snapshot }, snapshot.bytes);
    return { ...diff(previous?.snapshot, snapshot), previousId: previous?.id };
  }

  async #snapshot({ call, info }: Observation, exchange: Exchange): Promise<Snapshot | Note> {
    if (call.verb === 'delete')
      return { note: 'The object is deleted, or will be once its finalizers are gone.' };
    // The operator gets its answer first.
    await setImmediate();
    const { object, resourceVersion } = readAnswer(exchange);
    const stored = object ? { object } : await this.#readBack(call, resourceVersion);
    if ('note' in stored) return stored;
    try {
      return takeSnapshot(stored.object, isSecret(info));
    } catch {
      return { note: 'The object is too large to compare.' };
    }
  }

  async #readBack(call: Call, resourceVersion: string | undefined): Promise<{ object: object } | Note> {
    if (call.dryRun) return { note: 'The answer is not JSON, and a dry run stores nothing to read back.' };
    if (this.#closed) return STOPPED;
    if (this.#reads.size >= MAX_READS_UNDER_WAY)
      return { note: 'Writes came too fast to read this one back. The next diff includes its changes.' };
    return new Promise((resolve) => {
      const giveUp = () => resolve(STOPPED);
      this.#reads.add(giveUp);
      void readBack(this.#clientOf(call.context), call, resourceVersion)
        .then((object) => ({ object }), unreadable)
        .then(resolve)
        .finally(() => this.#reads.delete(giveUp));
    });
  }
}
