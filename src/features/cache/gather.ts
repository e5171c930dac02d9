import pMap from 'p-map';
import { groupVersionPath } from '../../kube/discovery.js';
import type { Asker } from './ask.js';
import type { Census, Entry } from './census.js';
import type { Encoding, Item } from './encoding.js';
import { type Query, selectorsOf, targetOf } from './query.js';
import type { Shelf } from './shelf.js';

const CONCURRENCY = 16;
/** A call's share of a round trip, as the bytes that a link carries in that time. */
const CALL_BYTES = 16 * 1024;

function fits(item: Item | undefined, { name, resourceVersion, uid }: Entry): item is Item {
  return item?.name === name && item.resourceVersion === resourceVersion && (uid ?? item.uid) === item.uid;
}

/** A list of one name needs no other permission than the caller's, and can be read at the census's version. */
function targetFor(query: Query, { name, namespace }: Entry, resourceVersion: string): string {
  const { group, version, resource } = query.request.info;
  const path = namespace
    ? `${groupVersionPath(group, version)}/namespaces/${encodeURIComponent(namespace)}/${resource}`
    : query.path;
  const byName = `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
  const fieldSelector = [query.parameters.fieldSelector, byName].filter(Boolean).join(',');
  return targetOf(path, {
    ...selectorsOf(query),
    fieldSelector,
    resourceVersion,
    resourceVersionMatch: 'Exact',
  });
}

/** The objects of a census: from the shelf, and the rest from the server. Throws if the plain call is as quick. */
export async function gather(
  { entries, meta }: Census,
  { asker, query, shelf, encoding }: { asker: Asker; query: Query; shelf: Shelf; encoding: Encoding },
): Promise<Item[]> {
  const items = entries.map((entry) => {
    const held = shelf.find(entry);
    return fits(held, entry) ? held : undefined;
  });
  const missing = [...items.keys()].filter((at) => !items[at]);
  const itemBytes = shelf.bytes / shelf.count;
  const pays = missing.length * (itemBytes + CALL_BYTES) < entries.length * itemBytes;
  if (missing.length > 0 && (missing.length === entries.length || (missing.length > CONCURRENCY && !pays)))
    throw new Error(`${missing.length} of its ${entries.length} objects have changed`);

  async function fetchItem(at: number): Promise<void> {
    const entry = entries[at]!;
    const { bytes } = await asker.read(targetFor(query, entry, meta.resourceVersion));
    const item = encoding.readList(bytes).items.find((each) => fits(each, entry));
    if (!item) throw new Error('an object is not at the version that the server named');
    shelf.add([item]);
    items[at] = item;
  }
  await pMap(missing, fetchItem, { concurrency: CONCURRENCY });
  return items.map((item) => item!);
}
