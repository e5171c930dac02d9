import type { ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Reader } from './feed.js';

const UPDATE_EVERY_MS = 200;

/** A browser opens six connections to one host, and a new tab needs one to load. Further pages ask again and again. */
const MAX_HELD = 4;

const END = 'event: end\ndata:\n\n';

function send(response: ServerResponse, read: Reader, isLastTime = false): void {
  // A page that is behind holds one update at most, and misses what is forgotten meanwhile.
  const news = response.writableNeedDrain ? undefined : read(isLastTime);
  if (news) response.write(`id: ${news.position}\ndata: ${JSON.stringify(news.update)}\n\n`);
}

/** The pages that are open, each fed with server-sent events. */
export class Streams {
  readonly #held = new Map<ServerResponse, Reader>();
  #lastAskedAt = -Infinity;
  #isEnding = false;

  add(response: ServerResponse, read: Reader): void {
    response.write(`retry: ${UPDATE_EVERY_MS}\n\n`);
    send(response, read, this.#isEnding);
    if (this.#isEnding) return void response.end(END);
    if (this.#held.size >= MAX_HELD) {
      this.#lastAskedAt = performance.now();
      return void response.end();
    }
    this.#held.set(response, read);
    const timer = setInterval(() => response.writableEnded || send(response, read), UPDATE_EVERY_MS).unref();
    response.once('close', () => {
      clearInterval(timer);
      this.#held.delete(response);
    });
  }

  /** Sends the last calls, so that a page stays of use after a short command. */
  async close(): Promise<void> {
    this.#isEnding = true;
    for (const [response, read] of this.#held) {
      send(response, read, true);
      response.end(END);
    }
    const patience = 3 * UPDATE_EVERY_MS;
    if (performance.now() - this.#lastAskedAt < patience) await sleep(patience);
  }
}
