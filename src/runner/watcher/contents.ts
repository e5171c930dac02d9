import { setImmediate } from 'node:timers/promises';
import { EMPTY, fingerprint } from './fingerprint.js';

const FILES_PER_TURN = 200;

async function* fingerprints(paths: readonly string[]) {
  for (const [index, path] of paths.entries()) {
    // The proxy shares this thread.
    if (index % FILES_PER_TURN === FILES_PER_TURN - 1) await setImmediate();
    yield { path, now: await fingerprint(path) };
  }
}

/** Remembers what files contain, so that a rewrite with the same content is no change. */
export class Contents {
  readonly #known = new Map<string, string>();
  #touched = new Set<string>();
  /** Files that had other content at some moment of this build, and of the one before. */
  #wavered = new Set<string>();
  #waveredBefore = new Set<string>();

  async changedAmong(paths: readonly string[]): Promise<string[]> {
    const changed: string[] = [];
    for await (const { path, now } of fingerprints(paths)) {
      if (now !== this.#known.get(path)) changed.push(path);
      if (now === undefined) this.#known.delete(path);
      else this.#known.set(path, now);
    }
    return changed;
  }

  /** Generators remove or empty a file long before they write it, so the verdict waits for the end. */
  async noteDuringBuild(paths: readonly string[]): Promise<void> {
    for await (const { path, now } of fingerprints(paths)) {
      this.#touched.add(path);
      const before = this.#known.get(path);
      if (before && now && now !== EMPTY && now !== before) this.#wavered.add(path);
    }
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
