import { EventEmitter } from 'node:events';
import { onAbort } from '../../../base/abort.js';

/** As much as a kubelet keeps of one container. */
export const MAX_LOG_BYTES = 10 * 1024 * 1024;
/** What an entry costs beyond its text, so that many short lines count too. */
const ENTRY_BYTES = 100;
const NEWLINE = 0x0a;

export type OutputName = 'stdout' | 'stderr';

/** A line, or a part of one. */
export interface Entry {
  readonly at: number;
  readonly from: OutputName;
  readonly bytes: Buffer;
  readonly startsLine: boolean;
}

/** The output of one run of a container. */
export class Log extends EventEmitter<{ entry: [Entry] }> {
  readonly #ended: AbortSignal;
  #entries: Entry[] = [];
  #size = 0;

  /** `ended` aborts when no more will come. */
  constructor(ended: AbortSignal) {
    super();
    this.#ended = ended;
    this.setMaxListeners(0);
  }

  append(from: OutputName, output: Buffer, at = Date.now()): void {
    for (let start = 0; start < output.length;) {
      const end = output.indexOf(NEWLINE, start) + 1 || output.length;
      const startsLine = (this.#entries.at(-1)?.bytes.at(-1) ?? NEWLINE) === NEWLINE;
      const entry = { at, from, bytes: output.subarray(start, end), startsLine };
      this.#entries.push(entry);
      this.#size += entry.bytes.length + ENTRY_BYTES;
      this.emit('entry', entry);
      start = end;
    }
    // Trimmed in large steps, because each moves all the entries.
    if (this.#size < 2 * MAX_LOG_BYTES) return;
    const isLastToGo = ({ bytes }: Entry) => (this.#size -= bytes.length + ENTRY_BYTES) <= MAX_LOG_BYTES;
    this.#entries = this.#entries.slice(this.#entries.findIndex(isLastToGo) + 1);
  }

  /** Resolves when the log has ended, or its reader has `left`. */
  async untilEnded(left: AbortSignal): Promise<void> {
    let unlisten: (() => void)[] = [];
    await new Promise<void>(
      (resolve) => (unlisten = [this.#ended, left].map((each) => onAbort(each, resolve))),
    );
    for (const stop of unlisten) stop();
  }

  tail(lines = Infinity): Entry[] {
    let start = this.#entries.length;
    for (let left = lines; left > 0 && start > 0;) if (this.#entries[--start]!.startsLine) left--;
    return this.#entries.slice(start);
  }
}
