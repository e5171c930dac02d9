import type { ServerResponse } from 'node:http';
import type { Reader } from './feed.js';

const UPDATE_EVERY_MS = 200;

/** One more drops the oldest, so that pages which have stopped reading cannot pile up. */
const MAX_PAGES = 16;

function send(response: ServerResponse, read: Reader, isLastTime = false): void {
  // A page that is behind holds one update at most, and misses what is forgotten meanwhile.
  const update = response.writableNeedDrain ? undefined : read(isLastTime);
  if (update) response.write(`data: ${JSON.stringify(update)}\n\n`);
}

/** The pages that are open, each fed with server-sent events. */
export class Streams {
  readonly #pages = new Map<ServerResponse, Reader>();

  add(response: ServerResponse, read: Reader): void {
    const [oldest] = this.#pages.keys();
    if (oldest && this.#pages.size >= MAX_PAGES) this.#pages.delete(oldest.destroy());
    this.#pages.set(response, read);
    const timer = setInterval(
      () => this.#pages.has(response) && send(response, read),
      UPDATE_EVERY_MS,
    ).unref();
    response.once('close', () => {
      clearInterval(timer);
      this.#pages.delete(response);
    });
    send(response, read);
  }

  /** Sends the last calls, so that a page stays of use after a short command. */
  close(): void {
    for (const [response, read] of this.#pages) {
      send(response, read, true);
      response.end('event: end\ndata:\n\n');
    }
    this.#pages.clear();
  }
}
