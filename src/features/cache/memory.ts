import { LRUCache } from 'lru-cache';

/** What an entry costs when it is empty, which also bounds their number. */
const ENTRY_BYTES = 2048;

export interface Held {
  readonly bytes: number;
  /** It has been forgotten. */
  release(): void;
}

/** The bound on all that the cache holds, for all clusters. What was used longest ago goes first. */
export class Memory {
  readonly maxBytes: number;
  readonly #weights: LRUCache<Held, true>;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
    this.#weights = new LRUCache({
      maxSize: maxBytes,
      disposeAfter: (_, held, reason) => reason === 'evict' && held.release(),
    });
  }

  /** Call it whenever `held` is used or changes size. False if it cannot fit. */
  weigh(held: Held): boolean {
    const size = held.bytes + ENTRY_BYTES;
    // Setting the same value again would keep its old size.
    this.#weights.delete(held);
    this.#weights.set(held, true, { size });
    return size <= this.maxBytes;
  }

  remove(held: Held): void {
    this.#weights.delete(held);
  }
}
