import { overhear } from '../../kube/body.js';
import type { Codec, Item, WatchEvent } from '../../kube/codec/codec.js';
import { codecOf, isGzipped, overhearWatch } from '../../kube/codec/watch.js';
import type { ApiResponse } from '../../kube/handler.js';
import { headerValue, mediaType } from '../../kube/headers.js';
import { unzip } from './ask.js';
import type { Shelf } from './shelf.js';
import { Trail } from './trail.js';

/** A list is cut up only this long after it came, when its caller no longer needs the processor for it. */
const PAUSE_MS = 1000;
/** 200 Mbit/s. A small answer says nothing about a link. */
const NEAR = { bytesPerMs: 25_000, leastBytes: 1024 * 1024 };

/** Fills a shelf from answers that pass by, and holds none of them back. */
export class Learner {
  readonly trail = new Trail();
  /** How long the last whole list took to arrive. */
  listMs = 0;
  /** The last large answer came so fast that processors, and not the link, set its pace. */
  isNear = false;
  readonly #shelf: Shelf;
  readonly #maxBytes: number;
  readonly #giveUp: (error: unknown) => void;
  /** Lists, and the events that came after them. They stay here until all are read. */
  readonly #unread: (() => unknown)[] = [];
  #reading: Promise<void> | undefined;

  /** `giveUp` hears of an answer that cannot be understood. */
  constructor(shelf: Shelf, maxBytes: number, giveUp: (error: unknown) => void) {
    this.#shelf = shelf;
    this.#maxBytes = maxBytes;
    this.#giveUp = giveUp;
  }

  /** Resolves when all that has passed is on the shelf. */
  catchUp(): Promise<void> {
    const readAll = async () => {
      try {
        for (const read of this.#unread) if (!this.#shelf.isReleased) await read();
      } catch (error) {
        this.#giveUp(error);
      }
      this.#unread.length = 0;
    };
    return (this.#reading ??= readAll().finally(() => (this.#reading = undefined)));
  }

  fromList(response: ApiResponse, isFirstPage: boolean): void {
    const shelf = this.#shelf;
    const codec = this.#codecOf(response);
    if (!codec) return;
    const startedAt = performance.now();
    const chunks: Buffer[] = [];
    let reserved = 0;
    const hear = (chunk: Buffer) => {
      chunks.push(chunk);
      reserved += chunk.length;
      shelf.reserve(chunk.length);
      if (shelf.isReleased) chunks.length = 0;
    };
    const read = async (tookMs: number) => {
      const sent = Buffer.concat(chunks.splice(0));
      const body = isGzipped(response.headers) ? await unzip(sent, this.#maxBytes) : sent;
      const { items, meta, write } = codec.readList(body);
      shelf.reserve(-reserved);
      shelf.add(items);
      if (meta.continue) return;
      shelf.writers.list = write;
      if (!isFirstPage) return;
      this.fromWholeList(items, meta.resourceVersion);
      this.listMs = tookMs;
    };
    overhear(response.body, hear, (isWhole) => {
      if (!isWhole) return shelf.reserve(-reserved);
      const tookMs = performance.now() - startedAt;
      this.#notePace(reserved, tookMs);
      this.#readLater(() => read(tookMs));
    });
  }

  fromWholeList(items: readonly Item[], resourceVersion: string): void {
    this.#shelf.keepOnly(items, resourceVersion);
    this.trail.begin(items, resourceVersion);
  }

  /** `since` is the resourceVersion that it began at, unless it begins with every object. */
  fromWatch(response: ApiResponse, since: string | undefined): void {
    const shelf = this.#shelf;
    const codec = this.#codecOf(response);
    if (!codec) return;
    const follow = since === undefined ? undefined : this.trail.follower(since);
    const startedAt = performance.now();
    let sentBytes = 0;
    const read = ({ type, object }: WatchEvent) => {
      if (type === 'ERROR') return;
      const item = codec.readItem(object);
      follow?.(type, item);
      // One that only left the selector comes as DELETED too, with its old content under the new resourceVersion.
      if (type === 'DELETED') return shelf.remove(item);
      if (type !== 'BOOKMARK') return shelf.add([item]);
      const write = !follow && codec.streamWriter(object);
      if (!write) return;
      shelf.writers.stream = write;
      this.#notePace(sentBytes, performance.now() - startedAt);
    };
    const hear = (event: WatchEvent) => {
      if (this.#unread.length > 0) this.#unread.push(() => read(event));
      else if (!shelf.isReleased) read(event);
    };
    overhear(response.tunnel ?? response.body, ({ length }) => (sentBytes += length));
    overhearWatch(response, hear, this.#giveUp);
  }

  #readLater(read: () => unknown): void {
    this.#unread.push(read);
    setTimeout(() => void this.catchUp(), PAUSE_MS).unref();
  }

  #notePace(bytes: number, tookMs: number): void {
    if (bytes >= NEAR.leastBytes) this.isNear = bytes > tookMs * NEAR.bytesPerMs;
  }

  #codecOf({ status, headers, tunnel }: ApiResponse): Codec | undefined {
    const codec = codecOf(headers);
    // An extension would compress a WebSocket.
    const isReadable = tunnel
      ? !headerValue(headers, 'sec-websocket-extensions')
      : status === 200 && mediaType(headers) === codec.mediaType;
    return isReadable && codec === (this.#shelf.codec ??= codec) ? codec : undefined;
  }
}
