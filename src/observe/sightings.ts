import { LRUCache } from 'lru-cache';
import type { Snapshot } from './snapshot.js';

const MAX_BYTES = 32 * 1024 * 1024;
const SIGHTING_BYTES = 200;
/** A watch may bring a write's result, and later ones, before that write's own answer. */
const KEPT_VERSIONS = 4;

/** One version of an object that went through the proxy. */
export interface Sighting {
  readonly version: string;
  /** When it was first seen. */
  readonly at: number;
  /** The write that stored it, and what it looked like. */
  written?: { readonly id: number; readonly snapshot: Promise<Snapshot | undefined> };
  bytes?: number;
}

/** The last few versions of each object, by `objectKey`. */
export class Sightings {
  readonly #byObject = new LRUCache<string, Sighting[]>({
    maxSize: MAX_BYTES,
    sizeCalculation: (list) => list.reduce((sum, { bytes = 0 }) => sum + SIGHTING_BYTES + bytes, 0),
  });

  /** Gives the sighting of that version, which may be an earlier one. */
  add(key: string, version: string, at: number): Sighting {
    const known = this.#byObject.get(key) ?? [];
    const same = known.find((each) => each.version === version);
    if (same) return same;
    const sighting = { version, at };
    const inOrder = [...known, sighting].toSorted((a, b) => Number(a.version) - Number(b.version));
    this.#byObject.set(key, inOrder.slice(-KEPT_VERSIONS));
    return sighting;
  }

  addWrite(key: string, sighting: Sighting, written: NonNullable<Sighting['written']>): void {
    sighting.written = written;
    void written.snapshot.then((snapshot) => {
      sighting.bytes = snapshot?.bytes ?? 0;
      const known = this.#byObject.peek(key);
      if (known) this.#byObject.set(key, [...known]);
    });
  }

  /** The newest version that is known to have been there before a write that began then and ended with `version`. */
  before(key: string, version: string, startedAt: number): Sighting | undefined {
    return this.#byObject
      .get(key)
      ?.findLast((each) =>
        each.version === version ? each.at <= startedAt : !(Number(each.version) > Number(version)),
      );
  }
}
