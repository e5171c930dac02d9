import type { Codec, Item, Writer } from '../../kube/codec/codec.js';
import { type Entry, keyOf } from './census.js';
import type { Definition } from './definitions.js';
import type { Held, Memory } from './memory.js';

/** What an item costs beside its bytes: its names, its buffer and its places in two maps. */
const ITEM_OVERHEAD = 512;

export interface ShelfParts {
  readonly memory: Memory;
  /** That of its kind when the shelf was made, if it was sure. */
  readonly definition: Promise<Definition | undefined>;
  readonly onRelease: (isOversized: boolean) => void;
}

/**
 * The objects that one query has brought, each in the newest version seen. It may be behind, and lack or have
 * too many: it never decides what an answer contains, and only supplies the bytes of versions that the server names.
 */
export class Shelf implements Held {
  readonly definition: Promise<Definition | undefined>;
  /** Set once the server has given a whole answer in that form. */
  readonly writers: { list?: Writer | undefined; stream?: Writer | undefined } = {};
  codec: Codec | undefined;
  /** The server would not call the roll, or a roll cannot tell these objects apart. */
  lacksRollCall = false;
  readonly #parts: ShelfParts;
  readonly #byName = new Map<string, Item>();
  readonly #byVersion = new Map<string, Item>();
  #itemBytes = 0;
  #metadataBytes = 0;
  #reservedBytes = 0;
  #newest = 0n;
  #isReleased = false;

  constructor(parts: ShelfParts) {
    this.#parts = parts;
    this.definition = parts.definition;
  }

  get bytes(): number {
    return this.#itemBytes + this.count * ITEM_OVERHEAD + this.#reservedBytes;
  }

  get count(): number {
    return this.#byName.size;
  }

  get items(): Item[] {
    return [...this.#byName.values()];
  }

  get metadataBytes(): number {
    return this.#metadataBytes;
  }

  /** The highest resourceVersion that an item has had. */
  get newest(): bigint {
    return this.#newest;
  }

  get isReleased(): boolean {
    return this.#isReleased;
  }

  /** What may be the entry's object. Without a namespace, its resourceVersion has to tell. */
  find({ namespace, name, resourceVersion }: Entry): Item | undefined {
    if (namespace === undefined) return this.#byVersion.get(resourceVersion);
    return this.#byName.get(keyOf({ namespace, name }));
  }

  add(items: readonly Item[]): void {
    if (this.#isReleased) return;
    for (const item of items) {
      if (!item.uid || !item.resourceVersion) throw new Error('its objects have no uid or resourceVersion');
      const version = BigInt(item.resourceVersion);
      const held = this.#byName.get(keyOf(item));
      if (held && BigInt(held.resourceVersion) >= version) continue;
      if (held) this.#drop(held);
      // The server writes one object at a time, but a tool that restores keys in etcd may not.
      if (this.#byVersion.has(item.resourceVersion)) this.lacksRollCall = true;
      // A part of a buffer would keep the whole alive.
      const copy = { ...item, bytes: new Uint8Array(item.bytes) };
      this.#byName.set(keyOf(copy), copy);
      this.#byVersion.set(copy.resourceVersion, copy);
      this.#itemBytes += copy.bytes.length;
      this.#metadataBytes += copy.metadataBytes;
      if (version > this.#newest) this.#newest = version;
    }
    this.weigh();
  }

  remove(deleted: Item): void {
    const held = this.#byName.get(keyOf(deleted));
    if (held && BigInt(held.resourceVersion) <= BigInt(deleted.resourceVersion)) this.#drop(held);
    this.weigh();
  }

  /** Drops what a whole list at `resourceVersion` shows to be gone. */
  keepOnly(listed: readonly Item[], resourceVersion: string): void {
    const names = new Set(listed.map(keyOf));
    for (const [name, held] of this.#byName)
      if (!names.has(name) && BigInt(held.resourceVersion) <= BigInt(resourceVersion)) this.#drop(held);
    this.weigh();
  }

  /** Counts bytes other than items, such as a list that has yet to be cut up. A negative number gives them back. */
  reserve(bytes: number): void {
    this.#reservedBytes += bytes;
    this.weigh();
  }

  weigh(): void {
    if (this.#isReleased || this.#parts.memory.weigh(this)) return;
    if (!this.writers.list && !this.writers.stream) return this.release(true);
    // It did fit once, and may only be holding the old objects beside the new.
    this.#empty();
    this.weigh();
  }

  /** It stays empty from here on, whatever calls that are under way still bring. */
  release(isOversized = false): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.#empty();
    this.#parts.memory.remove(this);
    this.#parts.onRelease(isOversized);
  }

  #empty(): void {
    for (const item of this.#byName.values()) this.#drop(item);
    this.writers.list = this.writers.stream = undefined;
  }

  #drop(item: Item): void {
    this.#byName.delete(keyOf(item));
    this.#byVersion.delete(item.resourceVersion);
    this.#itemBytes -= item.bytes.length;
    this.#metadataBytes -= item.metadataBytes;
  }
}
