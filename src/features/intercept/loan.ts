// Changes a few fields of someone else's object so that any later run can undo it, field ownership included.
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { isMapping } from '../../base/mapping.js';

/** It is written together with the change, so a crash cannot lose it. */
export const NOTE = 'kdevproxy/intercepted';
export const MANAGER = 'kdevproxy-intercept';

const Entry = v.looseObject({
  manager: v.optional(v.string()),
  operation: v.optional(v.string()),
  subresource: v.optional(v.string()),
  fieldsV1: v.optional(v.unknown()),
});
type Entry = v.InferOutput<typeof Entry>;

export const Lendable = v.looseObject({
  metadata: v.looseObject({
    name: v.string(),
    resourceVersion: v.string(),
    annotations: v.optional(v.record(v.string(), v.string())),
    managedFields: v.optional(v.array(Entry), []),
  }),
});
export type Lendable = v.InferOutput<typeof Lendable>;

/** The keys that lead to a field. In a list, a key is an item's `name`. */
export type Field = readonly string[];

const Note = v.object({
  // A run deletes the Deployment of this name, so it must be no other's.
  relay: v.pipe(v.string(), v.regex(/^kdevproxy-relay-\w+$/)),
  changes: v.array(
    v.object({
      field: v.array(v.string()),
      was: v.optional(v.unknown()),
      is: v.optional(v.unknown()),
    }),
  ),
  /** Those from whom our last write took fields, with only these fields. */
  owners: v.array(Entry),
});
export type Note = v.InferOutput<typeof Note>;
export type Change = Note['changes'][number];

/** The operations of a JSON patch, which replaces the version that was read and no other. */
export type Patch = readonly {
  readonly op: 'add' | 'remove';
  readonly path: string;
  readonly value?: unknown;
}[];

export function noteOf({ metadata }: Lendable): Note | undefined {
  return attempt(() => v.parse(Note, JSON.parse(metadata.annotations?.[NOTE] ?? '')));
}

/** A field's value, its JSON pointer, and its keys in `managedFields`. */
export function locate(object: unknown, field: Field) {
  let [value, pointer] = [object, ''];
  const keys: string[] = [];
  for (const key of field) {
    const list: unknown[] | undefined = Array.isArray(value) ? value : undefined;
    const index = list?.findIndex((item) => isMapping(item) && item['name'] === key);
    keys.push(list ? `k:${JSON.stringify({ name: key })}` : `f:${key}`);
    pointer += `/${index ?? key}`;
    value = list ? list[index!] : isMapping(value) ? value[key] : undefined;
  }
  return { value, pointer, keys };
}

/** What nobody has overwritten since. In a mapping that goes key by key, since a patch may have changed only some. */
function standing(object: Lendable): Change[] {
  return (noteOf(object)?.changes ?? []).flatMap(({ field, was, is }) => {
    const { value } = locate(object, field);
    if (isDeepStrictEqual(value, is)) return [{ field, was, is }];
    if (!isMapping(value) || !isMapping(was) || !isMapping(is)) return [];
    const own = Object.entries(value).map(([key, now]) => [key, now === is[key] ? was[key] : now] as const);
    return [{ field, was: Object.fromEntries(own), is: value }];
  });
}

/** The value that a field has, but for our change. */
export function ownValue(object: Lendable, field: Field): unknown {
  const change = standing(object).find((each) => isDeepStrictEqual(each.field, field));
  return change ? change.was : locate(object, field).value;
}

function branch(tree: unknown, [key, ...rest]: readonly string[]): unknown {
  if (key === undefined) return tree;
  const below = isMapping(tree) ? branch(tree[key], rest) : undefined;
  return below === undefined ? undefined : { [key]: below };
}

function merged(one: unknown, other: unknown): unknown {
  if (!isMapping(one) || !isMapping(other)) return one ?? other;
  const keys = Object.keys({ ...one, ...other });
  return Object.fromEntries(keys.map((key) => [key, merged(one[key], other[key])]));
}

function withClaims(entries: readonly Entry[], claims: readonly Entry[]): Entry[] {
  const all = new Map<string, Entry>();
  for (const entry of [...entries, ...claims]) {
    const key = [entry.manager, entry.operation, entry.subresource].join();
    const known = all.get(key) ?? entry;
    all.set(key, { ...known, fieldsV1: merged(known.fieldsV1, entry.fieldsV1) });
  }
  return [...all.values()];
}

/** The record of who set what, without us. A noted owner gets a field back only if we are the one who has it. */
function rightfulEntries(object: Lendable): Entry[] {
  const { managedFields } = object.metadata;
  const ours = managedFields.find(({ manager }) => manager === MANAGER);
  const { changes = [], owners = [] } = noteOf(object) ?? {};
  const others = managedFields.filter((entry) => entry !== ours);
  const taken = changes.filter(({ field }) => claimsOn(ours ? [ours] : [], object, [field]).length > 0);
  return withClaims(
    others,
    claimsOn(
      owners,
      object,
      taken.map(({ field }) => field),
    ),
  );
}

function claimsOn(entries: readonly Entry[], object: Lendable, fields: readonly Field[]): Entry[] {
  const claims = fields.flatMap((field) =>
    entries.map((entry) => ({ ...entry, fieldsV1: branch(entry.fieldsV1, locate(object, field).keys) })),
  );
  return claims.filter(({ fieldsV1 }) => fieldsV1 !== undefined);
}

function patchOf({ metadata }: Lendable, note: Note | undefined, operations: Patch): Patch {
  const { [NOTE]: _, ...others } = metadata.annotations ?? {};
  const annotations = note ? { ...others, [NOTE]: JSON.stringify(note) } : others;
  return [
    { op: 'add', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
    { op: 'add', path: '/metadata/annotations', value: annotations },
    ...operations,
  ];
}

/** One write that notes and makes `wanted`, and undoes every other change of an earlier note. */
export function lend(object: Lendable, relay: string, wanted: readonly Change[]): Patch {
  const undone = standing(object)
    .filter(({ field }) => !wanted.some((each) => isDeepStrictEqual(each.field, field)))
    .map(({ field, was }) => ({ field, was, is: was }));
  const changes = [...wanted, ...undone];
  const fields = changes.map(({ field }) => field);
  const owners = claimsOn(rightfulEntries(object), object, fields);
  const operations = changes.flatMap(({ field, is }): Patch => {
    const { pointer: path, value } = locate(object, field);
    if (isDeepStrictEqual(value, is)) return [];
    return [is === undefined ? { op: 'remove', path } : { op: 'add', path, value: is }];
  });
  return patchOf(object, { relay, changes, owners }, operations);
}

/**
 * A write of its own, since the server gives each field to the write that changes it. After it, an owner's next
 * apply meets no conflict with us.
 */
export function disown(object: Lendable, keepsNote: boolean): Patch {
  const value = rightfulEntries(object);
  const operations = value.length > 0 ? [{ op: 'add' as const, path: '/metadata/managedFields', value }] : [];
  return patchOf(object, keepsNote ? noteOf(object) : undefined, operations);
}

export const isChanged = (object: Lendable): boolean =>
  standing(object).some(({ was, is }) => !isDeepStrictEqual(was, is));
