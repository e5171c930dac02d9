/** The last `capacity` items of a sequence. */
export class Ring<Item> {
  readonly #capacity: number;
  readonly #items: Item[] = [];
  #oldest = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  push(item: Item): void {
    if (this.#items.length < this.#capacity) {
      this.#items.push(item);
    } else if (this.#capacity > 0) {
      this.#items[this.#oldest] = item;
      this.#oldest = (this.#oldest + 1) % this.#items.length;
    }
  }

  /** Oldest first. */
  toArray(): Item[] {
    return this.#items.slice(this.#oldest).concat(this.#items.slice(0, this.#oldest));
  }
}
