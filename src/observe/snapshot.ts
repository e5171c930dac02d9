import { createHmac, randomBytes } from 'node:crypto';
import * as v from 'valibot';
import { isMapping } from '../base/mapping.js';
import { BY_NAME, embedsSecret, hideSecrets } from './hiding.js';
import { holdsSecret } from './secret-names.js';

export interface Leaf {
  /** What may be shown. For the role `secret`, why nothing may. */
  readonly text: string;
  /** What is compared. It has the lines of `text`, with a digest wherever that hides something. */
  readonly identity: string;
  readonly role: 'value' | 'secret' | 'empty' | 'order';
}

export type Leaves = ReadonlyMap<string, Leaf>;

/** An object as its leaves by path. It holds no secret value. */
export interface Snapshot {
  readonly leaves: Leaves;
  /** Each field manager's name, followed by the time of its last change. */
  readonly stamps: readonly string[];
  /** Roughly what it takes up in memory. */
  readonly bytes: number;
}

const MAX_BYTES = 8 * 1024 * 1024;
const LEAF_OVERHEAD_BYTES = 100;
const MAX_DEPTH = 200;

/** These change with every write, or repeat the rest of the object. */
const BOOKKEEPING = new Set([
  'metadata.resourceVersion',
  'metadata.generation',
  'metadata.managedFields',
  'metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]',
]);

/** Annotations in which tools keep a whole object. */
const COPY_OF_AN_OBJECT = /\/(?:applied|original)$|last-applied/i;

/** Labels and annotations are not among them: tools put copies and checksums of the data there. */
const PUBLIC_IN_SECRET =
  /^\.?(?:apiVersion|kind|type|immutable|metadata\.(?:name|generateName|namespace|uid|\w+Timestamp|finalizers|ownerReferences))(?:$|[.[])/;

/** Without a key of its own, a digest in a heap dump would let a short value be guessed. */
const DIGEST_KEY = randomBytes(32);

const Managed = v.object({
  metadata: v.object({
    managedFields: v.array(v.object({ manager: v.string(), time: v.optional(v.string()) })),
  }),
});

type Fields = Readonly<Record<string, unknown>>;

function childPath(path: string, key: string): string {
  if (!/^[\w-]+$/.test(key)) return `${path}[${JSON.stringify(key)}]`;
  return path ? `${path}.${key}` : key;
}

/** Names such as `type=Ready`, so that one inserted item does not read as a change to all that follow. */
function itemNames(items: readonly unknown[]): string[] | undefined {
  for (const key of ['name', 'type']) {
    const names = items.map((item) => (isMapping(item) ? item[key] : undefined));
    const arePlain = names.every((name) => typeof name === 'string' && /^[\w./-]{1,253}$/.test(name));
    if (arePlain && new Set(names).size === names.length)
      return names.map((name) => `${key}=${String(name)}`);
  }
  return undefined;
}

interface Place {
  readonly path: string;
  /** The field's name; for a `value`, the name beside or above it; for an argument, its flag. */
  readonly key: string;
  /** The path of the Secret that this is in. Other objects may embed one. */
  readonly secretAt: string | undefined;
  readonly depth: number;
}

/** A reference to a Secret has its kind too, but no data. A template for one may lack the kind. */
const isEmbeddedSecret = (fields: Fields) =>
  'stringData' in fields || (fields.kind === 'Secret' && ('data' in fields || 'metadata' in fields));

const isHiddenBySecret = ({ path, secretAt }: Place) =>
  secretAt !== undefined && !PUBLIC_IN_SECRET.test(path.slice(secretAt.length));

const digest = (secret: string) => createHmac('sha256', DIGEST_KEY).update(secret).digest('base64');

const plainLeaf = (text: string, role: Leaf['role']): Leaf => ({ text, identity: text, role });

function whyHidden(value: string, place: Place): string | undefined {
  if (isHiddenBySecret(place)) return 'part of a Secret';
  if (COPY_OF_AN_OBJECT.test(place.key)) return 'a copy of a whole object';
  if (embedsSecret(value)) return 'it holds a Secret';
  return holdsSecret(place.key, value) ? BY_NAME : undefined;
}

function leafOf(value: unknown, place: Place): Leaf {
  // Without JSON's escapes, a file in a ConfigMap keeps its lines.
  const spelled = (text: string) => (typeof value === 'string' ? `"${text}"` : text);
  const whole = String(value);
  const reason = whyHidden(whole, place);
  if (reason) return { text: reason, identity: digest(spelled(whole)), role: 'secret' };
  const shown = hideSecrets(whole);
  if (shown === whole) return plainLeaf(spelled(whole), 'value');
  return { text: spelled(shown), identity: spelled(hideSecrets(whole, digest)), role: 'value' };
}

const flagBefore = (items: readonly unknown[], index: number) => {
  const [flag, item] = [items[index - 1], items[index]];
  return typeof flag === 'string' && /^--?[\w.-]+$/.test(flag) && !String(item).startsWith('--')
    ? flag
    : undefined;
};

/** Throws for an object that is too large to keep. */
export function takeSnapshot(object: unknown, isSecret: boolean): Snapshot {
  const leaves = new Map<string, Leaf>();
  let bytes = 0;

  function add(path: string, leaf: Leaf): void {
    bytes += path.length + leaf.text.length + LEAF_OVERHEAD_BYTES;
    if (bytes > MAX_BYTES) throw new Error('the object is too large');
    leaves.set(path, leaf);
  }

  function visitItems(items: readonly unknown[], place: Place): void {
    const names = isHiddenBySecret(place) ? undefined : itemNames(items);
    // A list that is built from a Go map comes in a new order each time, a classic cause of loops.
    if (names) add(`${place.path} (order)`, plainLeaf(names.join(', '), 'order'));
    for (const [index, item] of items.entries()) {
      const path = `${place.path}[${names?.[index] ?? index}]`;
      visit(item, { ...place, path, key: flagBefore(items, index) ?? place.key, depth: place.depth + 1 });
    }
  }

  function visitFields(fields: Fields, place: Place): void {
    const secretAt = place.secretAt ?? (isEmbeddedSecret(fields) ? place.path : undefined);
    const label = fields.name ?? fields.key ?? place.key;
    for (const [name, value] of Object.entries(fields)) {
      const key = name === 'value' && typeof label === 'string' ? label : name;
      const path = childPath(place.path, name);
      visit(value, { path, key, secretAt, depth: place.depth + 1 });
    }
  }

  function visit(value: unknown, place: Place): void {
    if (BOOKKEEPING.has(place.path)) return;
    if (place.depth > MAX_DEPTH) throw new Error('the object is nested too deeply');
    if (Array.isArray(value) && value.length > 0) visitItems(value, place);
    else if (isMapping(value) && Object.keys(value).length > 0) visitFields(value, place);
    else if (value && typeof value === 'object') add(place.path, plainLeaf(JSON.stringify(value), 'empty'));
    else add(place.path, leafOf(value, place));
  }

  visit(object, { path: '', key: '', secretAt: isSecret ? '' : undefined, depth: 0 });
  const managers = v.is(Managed, object) ? object.metadata.managedFields : [];
  return {
    leaves,
    stamps: managers.flatMap(({ manager, time }) => (time ? `${manager} ${time}` : [])),
    bytes,
  };
}
