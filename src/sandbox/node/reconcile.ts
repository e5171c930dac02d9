import * as v from 'valibot';
import { explain } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import { apiError, type KubeClient } from '../../kube/client.js';
import { follow } from '../../kube/follow.js';

const MAX_AT_ONCE = 16;
const RETRY_MS = 1000;

/** Not `v.record`, which drops keys such as `prototype` from what is written back. */
export const Texts = v.optional(
  v.custom<Readonly<Record<string, string>>>((value) => typeof value === 'object'),
);

export const Metadata = v.looseObject({
  uid: v.string(),
  name: v.string(),
  namespace: v.optional(v.string()),
  resourceVersion: v.string(),
  labels: Texts,
  annotations: Texts,
  deletionTimestamp: v.optional(v.string()),
});

interface Stored {
  readonly metadata: v.InferOutput<typeof Metadata>;
}

export interface Simulation {
  readonly client: KubeClient;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

/** Takes an object one step on. It may give the milliseconds after which to look at it again. */
export type Step<T> = (object: T, all: ReadonlyMap<string, T>) => Promise<number | void>;

/** The path of a namespaced object of the core group. */
export const pathOf = (resource: string, { metadata }: Stored): string =>
  `/api/v1/namespaces/${metadata.namespace}/${resource}/${metadata.name}`;

/** Not found and a conflict are no failures: someone was quicker, and the watch will tell of it. */
export async function write(client: KubeClient, method: string, target: string, body: object): Promise<void> {
  const contentType = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
  const answer = await client.send(method, target, { body, contentType });
  if (answer.status >= 300 && ![404, 409].includes(answer.status))
    throw apiError(`${method} ${target}`, answer);
}

export const keyOf = ({ metadata }: Stored): string => `${metadata.namespace}/${metadata.name}`;

export interface Hooks<T> {
  /** Gets the way to have an object looked at again, by its key. Without a key, all are. */
  onStart?(revisit: (key?: string) => void): void;
  /** An object was deleted, or another has taken its name. */
  onGone?(object: T): void;
}

/**
 * Calls `step` with the newest state of each object that changes, one call at a time for one object.
 * Objects are known by name, because a reset can put another in the place of one without a deletion.
 */
export async function reconcile<T extends Stored>(
  { client, logger, signal }: Simulation,
  collection: string,
  schema: v.GenericSchema<unknown, T>,
  step: Step<T>,
  hooks: Hooks<T> = {},
): Promise<void> {
  const known = new Map<string, T>();
  const due = new Set<string>();
  const busy = new Set<string>();
  const timers = new Map<string, NodeJS.Timeout>();

  async function visit(key: string, object: T): Promise<void> {
    busy.add(key);
    const delayMs = await step(object, known).catch((error: unknown) => {
      if (!signal.aborted) logger.debug(`the simulated node will try again: ${explain(error)}`);
      return RETRY_MS;
    });
    if (delayMs) timers.set(key, setTimeout(() => visitDue(key), delayMs).unref());
    busy.delete(key);
    visitDue();
  }

  function visitDue(changed?: string): void {
    if (changed) due.add(changed);
    for (const key of due) {
      if (signal.aborted || busy.size >= MAX_AT_ONCE) return;
      if (busy.has(key)) continue;
      due.delete(key);
      clearTimeout(timers.get(key));
      timers.delete(key);
      const object = known.get(key);
      if (object) void visit(key, object);
    }
  }

  function forget(key: string): void {
    const object = known.get(key);
    known.delete(key);
    if (object) hooks.onGone?.(object);
  }

  hooks.onStart?.((key) => {
    for (const each of key ? [key] : known.keys()) due.add(each);
    queueMicrotask(visitDue);
  });
  for await (const update of follow(client, collection, signal)) {
    const objects = (update.type === 'LISTED' ? update.items : [update.object]).map((item) =>
      v.parse(schema, item),
    );
    if (update.type === 'LISTED') {
      const listed = new Set(objects.map(keyOf));
      for (const key of known.keys()) if (!listed.has(key)) forget(key);
    }
    for (const object of objects) {
      const key = keyOf(object);
      if (update.type === 'DELETED' || known.get(key)?.metadata.uid !== object.metadata.uid) forget(key);
      if (update.type !== 'DELETED') known.set(key, object);
      due.add(key);
    }
    visitDue();
  }
}
