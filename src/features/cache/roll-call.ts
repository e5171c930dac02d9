import { LRUCache } from 'lru-cache';
import * as v from 'valibot';
import { readWatch } from '../../kube/codec/watch.js';
import { acceptAs, type Asker } from './ask.js';
import { type Census, type Entry, Meta } from './census.js';
import { type Parameters, type Query, selectorsOf, targetOf } from './query.js';

const TIMEOUT_SECONDS = '30';
/** Lists whose next page is still to be asked for. */
const MAX_OPEN_LISTS = 32;

const Table = v.object({
  kind: v.literal('Table'),
  metadata: Meta,
  columnDefinitions: v.nullish(v.array(v.object({ format: v.string() })), []),
  rows: v.nullish(v.array(v.object({ cells: v.array(v.unknown()) })), []),
});

const tableTarget = ({ path }: Query, parameters: Parameters) =>
  targetOf(path, { ...parameters, includeObject: 'None' });

const nameColumn = ({ columnDefinitions }: v.InferOutput<typeof Table>) =>
  columnDefinitions.findIndex(({ format }) => format === 'name');

/** A list as a table: a few bytes for each object, and of those only the name is of use. */
export async function listRows(asker: Asker, query: Query, parameters: Parameters) {
  const { headers, value } = await asker.json(tableTarget(query, parameters), acceptAs('Table'), Table);
  const column = nameColumn(value);
  return { headers, meta: value.metadata, names: value.rows.map(({ cells }) => cells[column]) };
}

/** In a watch, each object comes as a table of its own, which bears the object's resourceVersion. */
async function streamRows(asker: Asker, query: Query): Promise<Census> {
  const target = tableTarget(query, {
    ...selectorsOf(query),
    watch: 'true',
    sendInitialEvents: 'true',
    allowWatchBookmarks: 'true',
    resourceVersion: query.parameters.resourceVersion,
    resourceVersionMatch: 'NotOlderThan',
    timeoutSeconds: TIMEOUT_SECONDS,
  });
  const watch = await asker.open(target, acceptAs('Table'));
  const entries: Entry[] = [];
  const versions = new Set<string>();
  let column: number | undefined;
  for await (const { type, object } of readWatch(watch)) {
    const table = v.parse(Table, JSON.parse(object.toString()));
    const { resourceVersion } = table.metadata;
    if (type === 'BOOKMARK')
      return { headers: watch.headers, meta: { resourceVersion }, entries, lacksUids: true };
    if (type !== 'ADDED' || versions.has(resourceVersion)) throw new Error('the rows cannot be told apart');
    versions.add(resourceVersion);
    // Only the first table names its columns.
    column ??= nameColumn(table);
    entries.push({ name: v.parse(v.string(), table.rows[0]?.cells[column]), resourceVersion });
  }
  throw new Error('the watch ended before its initial events did');
}

/**
 * A census that leaves out the metadata, for objects that have much of it: `kubectl apply` copies a whole object
 * into an annotation. It takes a server that streams lists as tables, and the permission to watch.
 */
export class RollCall {
  /** What is left of a list, by its query and the token for its next page. */
  readonly #rests = new LRUCache<string, readonly Entry[]>({ max: MAX_OPEN_LISTS });

  suits({ form, key, parameters }: Query): boolean {
    if (form === 'stream') return true;
    if (parameters.continue) return this.#rests.has(key + parameters.continue);
    return !parameters.resourceVersionMatch && (parameters.resourceVersion ?? '0') === '0';
  }

  async take(asker: Asker, query: Query): Promise<Census> {
    const { parameters } = query;
    if (parameters.continue) {
      const rest = this.#rests.get(query.key + parameters.continue) ?? [];
      return this.#page(asker, query, parameters, rest);
    }
    const roll = await streamRows(asker, query);
    if (query.form === 'stream') return roll;
    const atThatVersion = {
      ...parameters,
      resourceVersion: roll.meta.resourceVersion,
      resourceVersionMatch: 'Exact',
      // The server takes no limit with the resourceVersion 0.
      limit: parameters.resourceVersion ? undefined : parameters.limit,
    };
    return this.#page(asker, query, atThatVersion, roll.entries);
  }

  /** Lists too, so that the server judges that permission, ends the page and makes the token. */
  async #page(asker: Asker, query: Query, parameters: Parameters, roll: readonly Entry[]): Promise<Census> {
    const { headers, meta, names } = await listRows(asker, query, parameters);
    const rest = roll.slice(names.length);
    if (names.some((name, at) => name !== roll[at]?.name) || (rest.length > 0 && !meta.continue))
      throw new Error('the list and the watch name different objects');
    if (meta.continue) this.#rests.set(query.key + meta.continue, rest);
    return { headers, meta, entries: roll.slice(0, names.length), lacksUids: true };
  }
}
