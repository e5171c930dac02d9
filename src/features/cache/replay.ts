import type { Asker } from './ask.js';
import type { Census } from './census.js';
import type { Learner } from './learn.js';
import { type Query, selectorsOf, targetOf } from './query.js';
import { listRows } from './roll-call.js';

/** The server sends a bookmark two seconds before a watch ends, and looks for such watches once a second. */
const TIMEOUT_SECONDS = '3';
const BOOKMARK_MS = 1200;

/** Only a list that the server would answer from its watch cache: no watch need ever reach another's version. */
export function suitsReplay({ form, parameters }: Query, metadataMs: number): boolean {
  const isAnyVersion = parameters.resourceVersion === '0' && !parameters.resourceVersionMatch;
  return form === 'list' && isAnyVersion && !parameters.continue && metadataMs > BOOKMARK_MS;
}

/**
 * A census without metadata for a server that cannot call the roll. The caller's list, as bare rows, tells how far
 * the server is. A watch then brings the trail at least that far, which may take a bookmark to prove.
 */
export async function replay(asker: Asker, query: Query, learner: Learner): Promise<Census> {
  const { trail } = learner;
  const { headers, meta, names } = await listRows(asker, query, query.parameters);
  const goal = BigInt(meta.resourceVersion);
  if (trail.at === 0n || meta.continue) throw new Error('there is no whole list to go on from');
  if (trail.at < goal) {
    const resourceVersion = String(trail.at);
    const parameters = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: TIMEOUT_SECONDS };
    const watch = await asker.open(
      targetOf(query.path, { ...selectorsOf(query), ...parameters, resourceVersion }),
    );
    learner.fromWatch(watch, resourceVersion);
    if (!Buffer.isBuffer(watch.body)) for await (const _ of watch.body) if (trail.at >= goal) break;
  }
  const { at, entries } = trail;
  if (at < goal) throw new Error('the watch did not get as far as the list');
  const resourceVersion = String(at);
  // etcd can delete many keys in one revision, and a watch may have stopped among them.
  const atThatVersion = { ...selectorsOf(query), resourceVersion, resourceVersionMatch: 'Exact' };
  const listed = at === goal ? names : (await listRows(asker, query, atThatVersion)).names;
  const followed = entries.map(({ name }) => name);
  if (followed.toSorted().join('/') !== listed.map(String).toSorted().join('/'))
    throw new Error('the list and the watch name different objects');
  return { headers, meta: { resourceVersion }, entries, lacksUids: true };
}
