import { createGunzip } from 'node:zlib';
import { overhear } from '../../kube/body.js';
import type { ApiResponse } from '../../kube/handler.js';
import { headerValue, mediaType } from '../../kube/headers.js';
import { messageBytes } from '../../kube/websocket.js';
import { isGzipped, unzip } from './ask.js';
import type { Encoding, Item } from './encoding.js';
import { json } from './json.js';
import { protobuf } from './protobuf.js';
import type { Shelf } from './shelf.js';
import { Trail } from './trail.js';

/** A list is cut up only this long after it came, when its caller no longer needs the processor for it. */
const PAUSE_MS = 1000;
/** 200 Mbit/s. A small answer says nothing about a link. */
const NEAR = { bytesPerMs: 25_000, leastBytes: 1024 * 1024 };

function encodingOf({ status, headers, tunnel }: ApiResponse): Encoding | undefined {
  // A WebSocket states no type, and only one that asked for JSON gets here. An extension would compress it.
  if (tunnel) return headerValue(headers, 'sec-websocket-extensions') ? undefined : json;
  return [json, protobuf].find((each) => status === 200 && each.mediaType === mediaType(headers));
}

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
  /** Lists, and the events that came after them. The first stays here while it is read. */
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
      for (; this.#unread[0]; this.#unread.shift()) await this.#attempt(this.#unread[0]);
    };
    return (this.#reading ??= readAll().finally(() => (this.#reading = undefined)));
  }

  fromList(response: ApiResponse, isFirstPage: boolean): void {
    const shelf = this.#shelf;
    const encoding = this.#encodingOf(response);
    if (!encoding) return;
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
      const { items, meta, write } = encoding.readList(body);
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

  /**
   * `since` is the resourceVersion that it began at, unless it begins with every object. `ownBytes` are those that we
   * have put at the front of its WebSocket.
   */
  fromWatch(response: ApiResponse, since: string | undefined, ownBytes = 0): void {
    const shelf = this.#shelf;
    const encoding = this.#encodingOf(response);
    if (!encoding) return;
    const framesIn = encoding.framer();
    const follow = since === undefined ? undefined : this.trail.follower(since);
    const startedAt = performance.now();
    let sentBytes = 0;
    const read = (chunk: Buffer) => {
      for (const event of framesIn(chunk).map((frame) => encoding.readEvent(frame))) {
        if (!event) continue;
        follow?.(event);
        // One that only left the selector comes as DELETED too, with its old content under the new resourceVersion.
        if (event.type === 'DELETED') shelf.remove(event.item);
        else if (event.type !== 'BOOKMARK') shelf.add([event.item]);
        else if (event.write) {
          shelf.writers.stream = event.write;
          this.#notePace(sentBytes, performance.now() - startedAt);
        }
      }
    };
    const hear = (chunk: Buffer) => {
      if (this.#unread.length > 0) this.#unread.push(() => read(chunk));
      else void this.#attempt(() => read(chunk));
    };
    const unzipping = isGzipped(response.headers) ? createGunzip() : undefined;
    // A watch that is cut ends in the middle of its gzip, which is no reason to forget anything.
    unzipping?.on('data', hear).on('error', () => {});
    const hearSent = (chunk: Buffer) => {
      sentBytes += chunk.length;
      if (unzipping) unzipping.write(chunk);
      else hear(chunk);
    };
    const { body, tunnel } = response;
    overhear(tunnel ?? body, tunnel ? messageBytes(hearSent, ownBytes) : hearSent, () => unzipping?.end());
  }

  #readLater(read: () => unknown): void {
    this.#unread.push(read);
    setTimeout(() => void this.catchUp(), PAUSE_MS).unref();
  }

  #notePace(bytes: number, tookMs: number): void {
    if (bytes >= NEAR.leastBytes) this.isNear = bytes > tookMs * NEAR.bytesPerMs;
  }

  async #attempt(read: () => unknown): Promise<void> {
    try {
      if (!this.#shelf.isReleased) await read();
    } catch (error) {
      this.#giveUp(error);
    }
  }

  #encodingOf(response: ApiResponse): Encoding | undefined {
    const encoding = encodingOf(response);
    return encoding === (this.#shelf.encoding ??= encoding) ? encoding : undefined;
  }
}
