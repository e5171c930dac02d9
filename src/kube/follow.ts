import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { KubeClient } from './client.js';

const RETRY_MS = 250;
/** The server then ends the watch, and one that has died silently is noticed. */
const WATCH_SECONDS = 300;

const Versioned = v.looseObject({ metadata: v.looseObject({ resourceVersion: v.string() }) });
const List = v.object({ ...Versioned.entries, items: v.nullish(v.array(Versioned), []) });
const Event = v.object({ type: v.picklist(['ADDED', 'MODIFIED', 'DELETED']), object: Versioned });

type AnyObject = v.InferOutput<typeof Versioned>;

/** `LISTED` replaces all that was known. Items of a built-in kind's list have no `kind` or `apiVersion`. */
export type Update =
  | { readonly type: 'LISTED'; readonly items: readonly AnyObject[] }
  | v.InferOutput<typeof Event>;

/** Another try will not help with these. */
const isRefusal = (error: unknown) =>
  error instanceof KdevproxyError && [400, 401, 403, 404, 405].includes(error.status ?? 0);

/**
 * The objects of a collection, and then each change, until `signal` aborts. After any break it lists again,
 * so the last state is never missed. `target` may have selectors. It throws only when the server refuses.
 */
export async function* follow(
  client: KubeClient,
  target: string,
  signal: AbortSignal,
): AsyncGenerator<Update, void> {
  while (!signal.aborted) {
    try {
      const { items, metadata } = await client.json('GET', target, List);
      yield { type: 'LISTED', items };
      const query = `watch=true&timeoutSeconds=${WATCH_SECONDS}&resourceVersion=${metadata.resourceVersion}`;
      for await (const event of client.watch(`${target}${target.includes('?') ? '&' : '?'}${query}`, signal))
        yield v.parse(Event, event);
    } catch (error) {
      if (isRefusal(error)) throw error;
    }
    await sleep(RETRY_MS, undefined, { signal }).catch(ignore);
  }
}
