import type { Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { ApiResponse } from '../../kube/handler.js';
import { mediaType } from '../../kube/headers.js';
import { isGzipped, unzip } from './ask.js';
import type { Encoding } from './encoding.js';
import { json } from './json.js';
import { protobuf } from './protobuf.js';
import type { Shelf } from './shelf.js';

/** A list is cut up only this long after it came, when its caller no longer needs the processor for it. */
const PAUSE_MS = 1000;

/** Hears a body while the listener relays it. Unlike `on`, `prependListener` does not start the flow. */
function overhear(body: Buffer | Readable, hear: (chunk: Buffer) => void, done: (isWhole: boolean) => void) {
  if (Buffer.isBuffer(body)) {
    hear(body);
    return done(true);
  }
  if (body.destroyed) return done(false);
  body.prependListener('data', hear).prependListener('end', () => done(true));
  body.on('close', () => body.readableEnded || done(false));
}

/** Fills a shelf from answers that pass by, and holds none of them back. */
export class Learner {
  readonly #shelf: Shelf;
  readonly #maxBytes: number;
  readonly #giveUp: (error: unknown) => void;
  readonly #unread: (() => Promise<void>)[] = [];
  #reading = Promise.resolve();

  /** `giveUp` hears of an answer that cannot be understood. */
  constructor(shelf: Shelf, maxBytes: number, giveUp: (error: unknown) => void) {
    this.#shelf = shelf;
    this.#maxBytes = maxBytes;
    this.#giveUp = giveUp;
  }

  /** Resolves when every list that has passed is on the shelf. */
  catchUp(): Promise<void> {
    for (const read of this.#unread.splice(0)) this.#reading = this.#reading.then(read).catch(this.#giveUp);
    return this.#reading;
  }

  fromList(response: ApiResponse): void {
    const shelf = this.#shelf;
    const encoding = this.#encodingOf(response);
    if (!encoding) return;
    const chunks: Buffer[] = [];
    let reserved = 0;
    const hear = (chunk: Buffer) => {
      chunks.push(chunk);
      reserved += chunk.length;
      shelf.reserve(chunk.length);
      if (shelf.isReleased) chunks.length = 0;
    };
    const read = async () => {
      if (shelf.isReleased) return;
      const body = Buffer.concat(chunks.splice(0));
      const list = encoding.readList(isGzipped(response.headers) ? await unzip(body, this.#maxBytes) : body);
      shelf.reserve(-reserved);
      shelf.add(list.items);
      if (list.isLastPage) shelf.writers.list = list.write;
    };
    overhear(response.body, hear, (isWhole) => {
      if (!isWhole) return shelf.reserve(-reserved);
      this.#unread.push(read);
      setTimeout(() => void this.catchUp(), PAUSE_MS).unref();
    });
  }

  fromWatch(response: ApiResponse): void {
    const encoding = this.#encodingOf(response);
    if (!encoding) return;
    const framesIn = encoding.framer();
    const hear = (chunk: Buffer) => {
      if (this.#shelf.isReleased) return;
      try {
        for (const frame of framesIn(chunk)) this.#take(encoding, frame);
      } catch (error) {
        this.#giveUp(error);
      }
    };
    if (!isGzipped(response.headers)) return overhear(response.body, hear, () => {});
    // A watch that is cut ends in the middle of its gzip, which is no reason to forget anything.
    const unzipping = createGunzip()
      .on('data', hear)
      .on('error', () => {});
    overhear(
      response.body,
      (chunk) => unzipping.write(chunk),
      () => unzipping.end(),
    );
  }

  #take(encoding: Encoding, frame: Buffer): void {
    const event = encoding.readEvent(frame);
    if (event?.type === 'END') this.#shelf.writers.stream = event.write;
    // One that only left the selector comes as DELETED too, with its old content under the new resourceVersion.
    else if (event?.type === 'DELETED') this.#shelf.remove(event.item);
    else if (event) this.#shelf.add([event.item]);
  }

  #encodingOf({ status, headers }: ApiResponse): Encoding | undefined {
    const encoding = [json, protobuf].find((each) => each.mediaType === mediaType(headers));
    return status === 200 && encoding === (this.#shelf.encoding ??= encoding) ? encoding : undefined;
  }
}
