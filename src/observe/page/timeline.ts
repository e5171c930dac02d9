import { LRUCache } from 'lru-cache';
import { Ring } from '../../base/ring.js';
import type { WriteDiff } from '../../kube/change.js';
import {
  type CallEntry,
  type DiffEntry,
  type Entry,
  hasFailed,
  type MarkEntry,
  type WarningEntry,
} from './protocol.js';

const KEPT_ROUTINE_CALLS = 2000;
const KEPT_NOTABLE_ENTRIES = 3000;
const KEPT_WARNINGS = 100;
const KEPT_DIFF_CHARACTERS = 8 * 1024 * 1024;
const OVERHEAD_CHARACTERS = 200;

function sizeOf({ diff }: DiffEntry): number {
  return OVERHEAD_CHARACTERS + JSON.stringify(diff).length;
}

/** What the server and the page each remember. A flood of reads pushes out no write, failure or mark. */
export class Timeline {
  readonly #routine = new Ring<CallEntry>(KEPT_ROUTINE_CALLS);
  readonly #notable = new Ring<CallEntry | MarkEntry>(KEPT_NOTABLE_ENTRIES);
  readonly #warnings = new LRUCache<number, WarningEntry>({ max: KEPT_WARNINGS });
  readonly #diffs = new LRUCache<number, DiffEntry>({
    maxSize: KEPT_DIFF_CHARACTERS,
    sizeCalculation: sizeOf,
  });

  add(entry: Entry): void {
    if (entry.type === 'diff') this.#diffs.set(entry.callId, entry);
    else if (entry.type === 'warning') this.#warnings.set(entry.id, entry);
    else if (entry.type === 'mark' || entry.kind === 'write' || hasFailed(entry.call))
      this.#notable.push(entry);
    else this.#routine.push(entry);
  }

  /** Calls and marks, oldest first. A watch that ends in an error comes again then, and its first entry goes. */
  rows(): (CallEntry | MarkEntry)[] {
    const notable = this.#notable.toArray();
    const repeated = new Set(notable.map((entry) => entry.type === 'call' && entry.call.id));
    const routine = this.#routine.toArray().filter(({ call }) => !repeated.has(call.id));
    return [...routine, ...notable].toSorted((a, b) => a.serial - b.serial);
  }

  /** Oldest first. */
  warnings(): WarningEntry[] {
    return [...this.#warnings.values()].toSorted((a, b) => a.id - b.id);
  }

  diffOf(callId: number): WriteDiff | undefined {
    return this.#diffs.peek(callId)?.diff;
  }

  after(serial: number): Entry[] {
    return [...this.rows(), ...this.warnings(), ...[...this.#diffs.values()].toReversed()].filter(
      (entry) => entry.serial > serial,
    );
  }
}
