import {
  appendFileSync,
  closeSync,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { attempt } from '../../base/attempt.js';
import { MIB } from '../../base/files/text.js';
import { inTurns, signature, signatureOf, statsOf } from '../../base/files/walk.js';
import { textOf } from '../sources.js';

const MAX_FILE_BYTES = 32 * MIB;
const GENERATED = /^(\/\/|#) *Code generated .*DO NOT EDIT|^kind: *CustomResourceDefinition/m;
/** A line that is more than a comment, or what YAML tools print for no input. */
const SUBSTANCE = /^[ \t]*(?!#|\/\/|(---|null|\{\}|\[\])\s*$)\S/m;

export const looksGenerated = (path: string, text: string): boolean =>
  /\/zz_generated[^/]*$/.test(path) || GENERATED.test(text);

/** A copy's place in the pack. */
interface Copy {
  readonly position: number;
  readonly length: number;
  readonly mode: number;
}

/**
 * Copies of a project's files from before a generator ran. Git would lack what is not committed.
 * They share one file, the pack, since to create thousands takes ten times as long.
 */
export class Backup {
  readonly #signatures = new Map<string, string | undefined>();
  readonly #copies = new Map<string, Copy>();
  #files: ReadonlySet<string> = new Set();

  constructor(private readonly pack: string) {}

  /** Without `copies` it can only tell what was touched. */
  async take(files: readonly string[], copies: boolean): Promise<void> {
    this.#files = new Set(files);
    mkdirSync(dirname(this.pack), { recursive: true });
    const fd = openSync(this.pack, 'a');
    await inTurns(files, (path) => {
      const stats = statsOf(path);
      const now = stats && signature(stats);
      if (now === this.#signatures.get(path)) return;
      this.#signatures.set(path, now);
      this.#copies.delete(path);
      if (!copies || !stats?.isFile() || stats.size > MAX_FILE_BYTES) return;
      attempt(() => {
        const [bytes, position] = [readFileSync(path), fstatSync(fd).size];
        appendFileSync(fd, bytes);
        this.#copies.set(path, { position, length: bytes.length, mode: stats.mode });
      });
    }).finally(() => closeSync(fd));
  }

  /** Writes what `path` held to `to`. */
  copy(path: string, to: string): void {
    const copy = this.#copies.get(path)!;
    mkdirSync(dirname(to), { recursive: true });
    writeFileSync(to, this.#read(copy), { mode: copy.mode });
  }

  #read({ position, length }: Copy): Buffer {
    const [fd, bytes] = [openSync(this.pack, 'r'), Buffer.alloc(length)];
    try {
      readSync(fd, bytes, { position });
    } finally {
      closeSync(fd);
    }
    return bytes;
  }

  /** Those of `files` that are new or were written since, with the files that are gone. */
  touchedAmong(files: readonly string[]): string[] {
    const all = new Set([...this.#files, ...files]);
    return [...all].filter((path) => signatureOf(path) !== this.#signatures.get(path));
  }

  /** What the file held, if it now holds something else. */
  replacedIn(path: string): Buffer | undefined {
    const copy = this.#copies.get(path);
    const before = copy && attempt(() => this.#read(copy));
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
      this.copy(path, path);
    }
    return { emptied, removed };
  }
}
