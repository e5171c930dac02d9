import { Recent, Ring } from '../base/recent.js';
import type { WriteDiff } from '../kube/change.js';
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

function sizeOf(diff: WriteDiff): number {
  let size = OVERHEAD_CHARACTERS;
  for (const { path, before = '', after = '' } of 'changes' in diff ? diff.changes : [])
    size += OVERHEAD_CHARACTERS + path.length + before.length + after.length;
  return size;
}

/** What the server and the page each remember. A flood of reads pushes out no write, failure or mark. */
export class Timeline {
  readonly #routine = new Ring<CallEntry>(KEPT_ROUTINE_CALLS);
  readonly #notable = new Ring<CallEntry | MarkEntry>(KEPT_NOTABLE_ENTRIES);
  readonly #warnings = new Ring<WarningEntry>(KEPT_WARNINGS);
  readonly #diffs = new Recent<number, DiffEntry>(KEPT_DIFF_CHARACTERS);

  add(entry: Entry): void {
    if (entry.type === 'diff') this.#diffs.set(entry.callId, entry, sizeOf(entry.diff));
    else if (entry.type === 'warning') this.#warnings.push(entry);
    else if (entry.type === 'mark' || entry.kind === 'write' || hasFailed(entry.call))
      this.#notable.push(entry);
    else this.#routine.push(entry);
  }

  /** Calls and marks, oldest first. */
  rows(): (CallEntry | MarkEntry)[] {
    return [...this.#routine.toArray(), ...this.#notable.toArray()].toSorted((a, b) => a.serial - b.serial);
  }

  warnings(): WarningEntry[] {
    return this.#warnings.toArray();
  }

  diffOf(callId: number): WriteDiff | undefined {
    return this.#diffs.get(callId)?.diff;
  }

  after(serial: number): Entry[] {
    return [...this.rows(), ...this.warnings(), ...this.#diffs.values()].filter(
      (entry) => entry.serial > serial,
    );
  }
}
