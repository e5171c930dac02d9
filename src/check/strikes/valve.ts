import { Duplex, pipeline, Readable, Transform } from 'node:stream';
import { ignore } from '../../base/ignore.js';
import type { ApiResponse } from '../../kube/handler.js';

/** Holds back the bytes of watches, in order, and so works for every encoding. */
export class Valve {
  #held: (() => void)[] | undefined;
  readonly #onHeld: () => void;

  constructor(onHeld: () => void = ignore) {
    this.#onHeld = onHeld;
  }

  close(): void {
    this.#held ??= [];
  }

  open(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const release of held) release();
  }

  fit(response: ApiResponse): ApiResponse {
    const { status, body, tunnel } = response;
    if (status >= 300) return response;
    const gate = new Transform({
      transform: (chunk: Buffer, _encoding, done) => {
        if (!this.#held) return done(undefined, chunk);
        this.#held.push(() => done(undefined, chunk));
        this.#onHeld();
      },
    });
    pipeline(tunnel ?? (Buffer.isBuffer(body) ? Readable.from([body]) : body), gate, ignore);
    if (!tunnel) return { ...response, body: gate };
    return { ...response, tunnel: Duplex.from({ readable: gate, writable: tunnel }).on('error', ignore) };
  }
}
