import { Readable } from 'node:stream';
import { ignore } from '../../base/ignore.js';

/** A response body that is still arriving. When it is cut, the reader first gets what had arrived. */
export class ResponseStream extends Readable {
  readonly #resume: () => void;
  readonly #abandon: () => void;
  #cutBy: Error | undefined;

  constructor(resume: () => void, abandon: () => void) {
    super({ highWaterMark: 256 * 1024 });
    this.#resume = resume;
    this.#abandon = abandon;
    // It can be cut before anyone reads it. A later reader learns that from its state.
    this.on('error', ignore);
  }

  cut(error: Error): void {
    this.#cutBy = error;
    if (this.readableLength === 0) this.destroy(error);
  }

  override read(size?: number): unknown {
    const chunk: unknown = super.read(size);
    if (this.#cutBy && this.readableLength === 0) this.destroy(this.#cutBy);
    return chunk;
  }

  override _read(): void {
    this.#resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#abandon();
    done(error);
  }
}
