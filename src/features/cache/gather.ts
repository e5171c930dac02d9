import pMap from 'p-map';
import type { Codec, Item } from '../../kube/codec/codec.js';
import { collectionPath } from '../../kube/discovery.js';
import type { Asker } from './ask.js';
import type { Census, Entry } from './census.js';
import type { Learner } from './learn.js';
import { type Query, selectorsOf, targetOf } from './query.js';
import type { Shelf } from './shelf.js';

const CONCURRENCY = 16;
/** What a call costs, as the bytes of a list that would come in that time: its share of a round trip, or the server's work. */
const CALL_BYTES = { far: 16 * 1024, near: 128 * 1024 };

interface Means {
  readonly asker: Asker;
  readonly query: Query;
  readonly shelf: Shelf;
  readonly codec: Codec;
  readonly learner: Pick<Learner, 'isNear'>;
}

function fits(item: Item | undefined, { name, resourceVersion, uid }: Entry): item is Item {
  return item?.name === name && item.resourceVersion === resourceVersion && (uid ?? item.uid) === item.uid;
}

/** A list of one name needs no other permission than the caller's, and can be read at the census's version. */
function targetFor(query: Query, { name, namespace }: Entry, resourceVersion: string): string {
  const { group, version, resource } = query.request.info;
  const path = namespace ? collectionPath(group, version, resource, namespace) : query.path;
  const byName = `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
  const fieldSelector = [query.parameters.fieldSelector, byName].filter(Boolean).join(',');
  return targetOf(path, {
    ...selectorsOf(query),
    fieldSelector,
    resourceVersion,
    resourceVersionMatch: 'Exact',
  });
}

function smallestOf(items: readonly (Item | undefined)[]): Item | undefined {
  return items.reduce(
    (least, item) => (item && item.bytes.length < (least?.bytes.length ?? Infinity) ? item : least),
    undefined,
  );
}

/** That of the outdated object of the same name, or else of a neighbour in the list. */
function namespaceGuesser(shelf: Shelf, entries: readonly Entry[], found: readonly (Item | undefined)[]) {
  const current = new Set(found);
  const outdated = new Map(shelf.items.filter((item) => !current.has(item)).map((item) => [item.name, item]));
  return (at: number) => (outdated.get(entries[at]!.name) ?? found[at - 1] ?? found[at + 1])?.namespace;
}

/** The objects of a census: from the shelf, and the rest from the server. Throws if the plain call is as quick. */
export async function gather(
  { entries, meta, lacksUids }: Census,
  { asker, query, shelf, codec, learner }: Means,
): Promise<Item[]> {
  const items = entries.map((entry) => {
    const held = shelf.find(entry);
    return fits(held, entry) ? held : undefined;
  });
  const missing = [...items.keys()].filter((at) => !items[at]);
  const itemBytes = shelf.bytes / shelf.count;
  const callBytes = learner.isNear ? CALL_BYTES.near : CALL_BYTES.far;
  const pays = missing.length * (itemBytes + callBytes) < entries.length * itemBytes;
  if (missing.length > 0 && (missing.length === entries.length || (missing.length > CONCURRENCY && !pays)))
    throw new Error(`${missing.length} of its ${entries.length} objects have changed`);

  async function lookUp(entry: Entry): Promise<Item | undefined> {
    const { bytes } = await asker.read(targetFor(query, entry, meta.resourceVersion));
    return codec.readList(bytes).items.find((each) => fits(each, entry));
  }
  // To find a name without its namespace, the server reads every object of the kind. So a likely one is tried first.
  const likelyNamespace =
    lacksUids && missing.length > 0 ? namespaceGuesser(shelf, entries, items) : undefined;
  async function fetchItem(entry: Entry, guess?: string): Promise<Item> {
    const guessed =
      guess && entry.namespace === undefined ? await lookUp({ ...entry, namespace: guess }) : undefined;
    const item = guessed ?? (await lookUp(entry));
    if (!item) {
      shelf.release();
      throw new Error('an object is not the one that the server named');
    }
    shelf.add([item]);
    return item;
  }
  // A new cluster may use the old one's names and resourceVersions, but none of its UIDs. A later page is of the same.
  const sample = lacksUids && !query.parameters.continue && smallestOf(items);
  await Promise.all([
    sample && fetchItem(sample),
    pMap(missing, async (at) => (items[at] = await fetchItem(entries[at]!, likelyNamespace?.(at))), {
      concurrency: CONCURRENCY,
    }),
  ]);
  return items.map((item) => item!);
}
