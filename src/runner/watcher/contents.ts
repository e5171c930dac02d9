import { inTurns } from '../../base/files/walk.js';
import { EMPTY, fingerprint } from './fingerprint.js';

/** Equals no fingerprint, so any write to such a file is a change. */
const UNREAD = 'unread';

/** Remembers what files contain, so that a rewrite with the same content is no change. */
export class Contents {
  readonly #known = new Map<string, string>();
  #touched = new Set<string>();
  /** Files that had other content at some moment of this build, and of the one before. */
  #wavered = new Set<string>();
  #waveredBefore = new Set<string>();

  has(path: string): boolean {
    return this.#known.has(path);
  }

  /** Notes that the file exists, and gives whether it has yet to be read. */
  meet(path: string): boolean {
    if (!this.has(path)) this.#known.set(path, UNREAD);
    return this.#known.get(path) === UNREAD;
  }

  async learn(path: string): Promise<void> {
    if (this.#known.get(path) === UNREAD) await this.changedAmong([path]);
  }

  async changedAmong(paths: readonly string[]): Promise<string[]> {
    const changed: string[] = [];
    await inTurns(paths, async (path) => {
      const now = await fingerprint(path);
      if (now !== this.#known.get(path)) changed.push(path);
      if (now === undefined) this.#known.delete(path);
      else this.#known.set(path, now);
    });
    return changed;
  }

  /** Generators remove or empty a file long before they write it, so the verdict waits for the end. */
  async noteDuringBuild(paths: readonly string[]): Promise<void> {
    await inTurns(paths, async (path) => {
      const now = await fingerprint(path);
      this.#touched.add(path);
      const before = this.#known.get(path);
      if (before && now && now !== EMPTY && now !== before) this.#wavered.add(path);
    });
  }

  /**
   * A file that changed and changed back counts too: the build may have read a save that was then
   * undone. If that also happened in the build before, it is a generator that works in several steps.
   */
  async changedDuringBuild(): Promise<string[]> {
    const touched = [...this.#touched];
    const undone = [...this.#wavered].filter((path) => !this.#waveredBefore.has(path));
    this.#waveredBefore = this.#wavered;
    this.#wavered = new Set();
    this.#touched = new Set();
    return [...new Set([...(await this.changedAmong(touched)), ...undone])];
  }
}
