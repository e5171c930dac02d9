import * as v from 'valibot';
import { isMapping } from '../../base/mapping.js';
import type { RequestInfo } from '../../kube/request-info.js';
import type { Owner, OwnerReference } from './owner.js';

export const PRIMARY_RESOURCE = 'operator-sdk/primary-resource';
const PRIMARY_RESOURCE_TYPE = 'operator-sdk/primary-resource-type';

/** What is added to an object's metadata to tie it to the owner. */
export type Mark =
  | { readonly reference: OwnerReference }
  | { readonly annotations: Readonly<Record<string, string>> };

/** A request body that can take a mark, whatever its format. */
export interface Draft {
  /** It names an owner already, by reference or by annotation. */
  readonly isOwned: boolean;
  /** It has a UID, so it was read from the server. */
  readonly isStored: boolean;
  marked(mark: Mark): Buffer;
}

/** valibot's own schemas take a list for a map, and marking would then repair what the server refuses. */
const Mapping = v.custom<Record<string, unknown>>(isMapping);

const MarkedFields = v.object({
  uid: v.nullish(v.string()),
  ownerReferences: v.nullish(v.array(Mapping), []),
  annotations: v.nullish(Mapping, {}),
});

/** The part of an object that a mark touches. */
export const Metadata = v.pipe(Mapping, v.object({ metadata: v.nullish(v.pipe(Mapping, MarkedFields), {}) }));
type Metadata = v.InferOutput<typeof Metadata>;

/** Reads a decoded JSON or YAML body. The error names a field and never quotes a value. */
export function describeDraft(object: unknown): Omit<Draft, 'marked'> {
  const parsed = v.safeParse(Metadata, object);
  if (!parsed.success) {
    const field = v.getDotPath(parsed.issues[0]);
    throw new Error(field ? `${field} has the wrong type` : 'it is not an object');
  }
  const { uid, ownerReferences, annotations } = parsed.output.metadata;
  return { isOwned: ownerReferences.length > 0 || PRIMARY_RESOURCE in annotations, isStored: !!uid };
}

/** The mark as fields to set, by their path from the object's root. */
export function fieldsOf(mark: Mark): { path: string[]; value: unknown }[] {
  if ('reference' in mark) return [{ path: ['metadata', 'ownerReferences'], value: [mark.reference] }];
  return Object.entries(mark.annotations).map(([key, value]) => ({
    path: ['metadata', 'annotations', key],
    value,
  }));
}

/** A namespaced owner can own only in its own namespace. Elsewhere the collector would delete the object. */
export function markFor({ reference, group, namespace }: Owner, info: RequestInfo): Mark {
  const isNamespace = info.group === '' && info.resource === 'namespaces';
  if (!namespace || (info.namespace === namespace && !isNamespace)) return { reference };
  return {
    annotations: {
      [PRIMARY_RESOURCE]: `${namespace}/${reference.name}`,
      [PRIMARY_RESOURCE_TYPE]: group ? `${reference.kind}.${group}` : reference.kind,
    },
  };
}

/** Only the very same value counts: applying a different one would conflict with its manager. */
export function bears({ metadata }: Metadata, mark: Mark): boolean {
  const holds = (stored: Record<string, unknown>, fields: object) =>
    Object.entries(fields).every(([key, value]) => stored[key] === value);
  if ('annotations' in mark) return holds(metadata.annotations, mark.annotations);
  const size = Object.keys(mark.reference).length;
  return metadata.ownerReferences.some(
    (stored) => Object.keys(stored).length === size && holds(stored, mark.reference),
  );
}
