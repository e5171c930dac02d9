import type { Item } from '../../kube/codec/codec.js';
import { type Entry, keyOf } from './census.js';

const entryOf = ({ namespace, name, uid, resourceVersion }: Item): Entry => ({
  namespace,
  name,
  uid,
  resourceVersion,
});

/** What a query matches at one resourceVersion: a whole list, moved on by the watch events that follow without a gap. */
export class Trail {
  #at = 0n;
  #members = new Map<string, Entry>();

  /** Zero until a list has begun it. */
  get at(): bigint {
    return this.#at;
  }

  /** In the server's order, which is that of its keys. */
  get entries(): Entry[] {
    return [...this.#members.keys()].toSorted().map((key) => this.#members.get(key)!);
  }

  begin(items: readonly Item[], resourceVersion: string): void {
    if (BigInt(resourceVersion) < this.#at) return;
    this.#at = BigInt(resourceVersion);
    this.#members = new Map(items.map((item) => [keyOf(item), entryOf(item)]));
  }

  /** Gives a function for the events of a watch that began at `resourceVersion`. */
  follower(resourceVersion: string): (type: string, item: Item) => void {
    let previous = BigInt(resourceVersion);
    return (type, item) => {
      const version = BigInt(item.resourceVersion);
      const isNext = previous <= this.#at && this.#at <= version;
      previous = version;
      if (!isNext) return;
      this.#at = version;
      if (type === 'DELETED') this.#members.delete(keyOf(item));
      else if (type !== 'BOOKMARK') this.#members.set(keyOf(item), entryOf(item));
    };
  }
}
