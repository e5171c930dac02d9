import { constants, copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '../../base/attempt.js';
import { MIB } from '../../base/files/text.js';
import { inTurns, signatureOf, statsOf } from '../../base/files/walk.js';
import { hashOf } from '../kept.js';
import { textOf } from '../sources.js';

const MAX_FILE_BYTES = 32 * MIB;
const GENERATED = /^(\/\/|#) *Code generated .*DO NOT EDIT|^kind: *CustomResourceDefinition/m;
/** A line that is more than a comment, or what YAML tools print for no input. */
const SUBSTANCE = /^[ \t]*(?!#|\/\/|(---|null|\{\}|\[\])\s*$)\S/m;

export const looksGenerated = (path: string, text: string): boolean =>
  /\/zz_generated[^/]*$/.test(path) || GENERATED.test(text);

export function copyTo(from: string, to: string): void {
  mkdirSync(dirname(to), { recursive: true });
  copyFileSync(from, to, constants.COPYFILE_FICLONE);
}

/** Copies of a project's files from before a generator ran. Git would lack what is not committed. */
export class Backup {
  readonly #signatures = new Map<string, string | undefined>();
  #files: ReadonlySet<string> = new Set();

  constructor(private readonly folder: string) {}

  copyOf(path: string): string {
    return join(this.folder, hashOf(path));
  }

  /** Without `copies` it can only tell what was touched. */
  async take(files: readonly string[], copies: boolean): Promise<void> {
    mkdirSync(this.folder, { recursive: true });
    this.#files = new Set(files);
    await inTurns(files, (path) => {
      const signature = signatureOf(path);
      if (signature === this.#signatures.get(path)) return;
      this.#signatures.set(path, signature);
      const stats = statsOf(path);
      if (copies && stats?.isFile() && stats.size <= MAX_FILE_BYTES)
        attempt(() => copyFileSync(path, this.copyOf(path), constants.COPYFILE_FICLONE));
    });
  }

  /** Those of `files` that are new or were written since, with the files that are gone. */
  touchedAmong(files: readonly string[]): string[] {
    const all = new Set([...this.#files, ...files]);
    return [...all].filter((path) => signatureOf(path) !== this.#signatures.get(path));
  }

  /** What the file held, if it now holds something else. */
  replacedIn(path: string): Buffer | undefined {
    const before = attempt(() => readFileSync(this.copyOf(path)));
    return before && !attempt(() => readFileSync(path).equals(before)) ? before : undefined;
  }

  /**
   * Puts back what was emptied or removed, and after a failure all generated files. Other changes may be the
   * user's own saves. Generated Go may go where new Go was written, since a stale file would not compile.
   */
  restore(touched: readonly string[], hasFailed: boolean): { emptied: string[]; removed: string[] } {
    const [emptied, removed]: [string[], string[]] = [[], []];
    const wroteGo = touched.some((path) => path.endsWith('.go') && SUBSTANCE.test(textOf(path)));
    for (const path of touched) {
      const before = this.#files.has(path) && this.replacedIn(path)?.toString();
      if (!before) continue;
      const isGenerated = looksGenerated(path, before);
      if (!statsOf(path)) {
        if (isGenerated && path.endsWith('.go') && wroteGo && !hasFailed) continue;
        removed.push(path);
      } else if (SUBSTANCE.test(before) && !SUBSTANCE.test(textOf(path))) emptied.push(path);
      else if (!(hasFailed && isGenerated)) continue;
      copyTo(this.copyOf(path), path);
    }
    return { emptied, removed };
  }
}
