import * as v from 'valibot';
import type { ListMeta } from '../../kube/codec/codec.js';
import type { RawHeaders } from '../../kube/headers.js';
import { acceptAs, type Asker } from './ask.js';
import { type Parameters, type Query, selectorsOf, targetOf } from './query.js';

/** One version of an object, as the server names it. A table tells no namespace or UID. */
export interface Entry {
  readonly name: string;
  readonly resourceVersion: string;
  readonly namespace?: string | undefined;
  readonly uid?: string | undefined;
}

export const keyOf = ({ namespace, name }: Pick<Entry, 'namespace' | 'name'>): string =>
  `${namespace}/${name}`;

/** The server's own word on what the answer to a query contains, for this caller at this moment. */
export interface Census {
  readonly headers: RawHeaders;
  readonly meta: ListMeta;
  readonly entries: readonly Entry[];
  /** The server named no UID, so nothing shows that it is still the cluster that filled the shelf. */
  readonly lacksUids?: boolean;
}

export const Meta = v.object({
  resourceVersion: v.pipe(v.string(), v.digits()),
  continue: v.optional(v.string()),
  remainingItemCount: v.optional(v.number()),
});

const Metadata = v.object({
  name: v.string(),
  namespace: v.optional(v.string(), ''),
  uid: v.string(),
  resourceVersion: v.string(),
});
const MetadataList = v.object({
  kind: v.literal('PartialObjectMetadataList'),
  metadata: Meta,
  items: v.nullish(v.array(v.object({ metadata: Metadata })), []),
});

/** The list that is as fresh as a stream's initial events must be. */
function asList(query: Query): Parameters {
  const { resourceVersion } = query.parameters;
  return { ...selectorsOf(query), resourceVersion, resourceVersionMatch: resourceVersion && 'NotOlderThan' };
}

/** Sends the caller's own list, and asks for metadata alone. Every server can do this, for every query. */
export async function listMetadata(asker: Asker, query: Query): Promise<Census> {
  const target = query.form === 'list' ? query.request.target : targetOf(query.path, asList(query));
  const { headers, value } = await asker.json(target, acceptAs('PartialObjectMetadataList'), MetadataList);
  return { headers, meta: value.metadata, entries: value.items.map(({ metadata }) => metadata) };
}
