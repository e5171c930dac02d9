import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { unlessAborted } from '../base/abort.js';
import { abortedError, explain, invalidOption, KdevproxyError } from '../base/errors.js';
import { printable } from '../base/logger.js';
import { checkWaitOptions, inWords, type WaitOptions, withinLimit } from '../base/waiting.js';
import type { Cluster } from '../cluster/cluster.js';
import { Applier } from '../kube/apply.js';
import { follow } from '../kube/follow.js';
import type { History } from '../observe/calls/history.js';
import type { ObjectReference } from './api.js';

const DEFAULT_TIMEOUT_MS = 30_000;
const RETRY_MS = 250;

const Name = v.pipe(v.string(), v.nonEmpty());
const Reference = v.strictObject({ apiVersion: Name, kind: Name, namespace: v.optional(Name), name: Name });

export interface Wait {
  readonly reference: ObjectReference;
  /** Without one, the object has only to exist. */
  readonly condition: ((object: unknown) => unknown) | undefined;
  readonly options: WaitOptions;
}

export interface WaitPlace {
  readonly cluster: Cluster;
  readonly history: History;
  /** Aborted when the proxy closes. */
  readonly closed: AbortSignal;
}

/** A misspelt key would name an object that never exists, and a wait for its end would pass. */
function checkWait({ reference, condition = Boolean, options }: Wait): void {
  checkWaitOptions(options);
  if (v.is(Reference, reference) && typeof condition === 'function') return;
  throw invalidOption(
    'waitFor() takes a reference to one object, and a function',
    'Call it as waitFor({ apiVersion, kind, namespace, name }, (object) => object?.status?.ready).',
  );
}

/** The object, or nothing while it is absent: now, and at each change. */
async function* statesOf({ client, namespace }: Cluster, reference: ObjectReference, signal: AbortSignal) {
  const { apiVersion, kind, ...metadata } = reference;
  const path = await new Applier(client, namespace).pathOf({ apiVersion, kind, metadata });
  const target = path.replace(/\/([^/]+)$/, '?fieldSelector=metadata.name%3D$1');
  for await (const update of follow(client, target, signal)) {
    const object = update.type === 'LISTED' ? update.items[0] : update.type !== 'DELETED' && update.object;
    yield object ? { apiVersion, kind, ...object } : undefined;
  }
}

/** What `reconnect()` or `renewToken()` ends. Rancher answers an expired token with 403, as if a right were missing. */
function isOutage(error: unknown): boolean {
  if (!(error instanceof KdevproxyError)) return false;
  const { code, status = 0, message } = error;
  return (
    code === 'UNREACHABLE' || status >= 429 || status === 401 || message.includes('system:unauthenticated')
  );
}

/** `statesOf`, which starts again after each outage. */
async function* throughOutages(
  cluster: Cluster,
  reference: ObjectReference,
  onOutage: (error: unknown) => void,
  signal: AbortSignal,
) {
  for (;;) {
    try {
      return yield* statesOf(cluster, reference, signal);
    } catch (error) {
      if (!isOutage(error)) throw error;
      onOutage(error);
    }
    await sleep(RETRY_MS, undefined, { signal });
  }
}

/** The rest of an object may hold secrets. */
function describeState(object: Record<string, unknown> | undefined): string {
  if (!object) return 'It does not exist.';
  return object['status'] ? `Its status is ${inWords(object['status'])}.` : 'It exists, and has no status.';
}

export async function waitFor(wait: Wait, { cluster, history, closed }: WaitPlace): Promise<unknown> {
  checkWait(wait);
  const { reference, condition, options } = wait;
  const { kind, namespace, name } = reference;
  const { context } = cluster;
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  let state = 'The cluster has not answered.';

  function failure(ending: string): Error {
    const object = `the ${kind} ${namespace ? `${namespace}/` : ''}${name} in ${context}`;
    const goal = condition ? `meet ${inWords(condition)}` : 'appear';
    const summary = `${object} did not ${goal} ${ending}. ${state}`;
    return history.failedWait(printable(summary), { context, resource: kind, name });
  }

  async function watch(signal: AbortSignal): Promise<unknown> {
    const onOutage = (error: unknown) => (state = `It cannot be read: ${explain(error)}`);
    for await (const object of throughOutages(cluster, reference, onOutage, signal)) {
      state = describeState(object);
      // Unawaited, an async condition would always hold.
      if (condition ? await condition(object) : object) return object;
    }
    throw abortedError(signal);
  }

  const late = () => failure(`within ${timeoutMs} ms`);
  return withinLimit({ ...options, timeoutMs }, late, (signal) =>
    unlessAborted(watch(signal), closed).catch((error: unknown) => {
      throw closed.aborted ? failure('before the proxy was closed') : error;
    }),
  );
}
