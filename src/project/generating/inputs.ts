import { basename, relative } from 'node:path';
import * as v from 'valibot';
import { writeFileAtomically } from '../../base/files/atomic.js';
import { MIB } from '../../base/files/text.js';
import { inTurns, signatureOf, statsOf, walk } from '../../base/files/walk.js';
import { ignore } from '../../base/ignore.js';
import { hashOf } from '../kept.js';
import { textOf } from '../sources.js';
import { looksGenerated } from './backup.js';

const NOT_THE_PROJECTS = /^[._]|^(node_modules|vendor|venv|bin|testbin|testdata)$/;
const API_TYPES = /(^|\/)apis?\/.*\.go$|(^|[/_])types\.go$/;
const TYPE_MARKER =
  /^\s*\/\/\s*\+(kubebuilder:(object|validation)|k8s:|genclient)|^\/\/go:generate .*(-type|-source|GOFILE)/m;
/** Roles and webhook configurations come from comments, which can stand in any file. */
const MARKERS = /^\s*\/\/\s*\+kubebuilder:(?!scaffold).*|^\/\/go:generate .*/gm;
const TOOLING = /(^|\/)(Makefile|go\.mod)$|\.(mk|proto|sh)$|(^|\/)(hack|(code)?gen|generators?)\//;

/** The files that a generator may read or write. Links are not followed: Bazel's lead to gigabytes. */
export async function projectFiles(root: string): Promise<string[]> {
  const enters = (folder: string, isLink: boolean) =>
    folder === root || (!isLink && !NOT_THE_PROJECTS.test(basename(folder)));
  const files: string[] = [];
  await inTurns(walk(root, enters), ({ path, isFolder }) => {
    if (!isFolder) files.push(path);
  });
  return files;
}

const mayBeInput = (path: string, root: string): boolean =>
  path.endsWith('.go') ? !path.endsWith('_test.go') : TOOLING.test(relative(root, path));

/** The part of a file that Kubernetes' generators read: all of it, its markers, or nothing. */
export function inputIn(path: string, root: string): string {
  if (!mayBeInput(path, root)) return '';
  const local = relative(root, path);
  const text = textOf(path);
  if (looksGenerated(path, text)) return '';
  if (API_TYPES.test(local) || TOOLING.test(local) || TYPE_MARKER.test(text)) return text;
  return text.match(MARKERS)?.join('\n') ?? '';
}

export const holdsTypes = (path: string, root: string): boolean => API_TYPES.test(relative(root, path));

const Seen = v.object({ signature: v.optional(v.string()), digest: v.string(), isOutput: v.boolean() });
type Seen = v.InferOutput<typeof Seen>;
const Stored = v.fallback(v.pipe(v.string(), v.parseJson(), v.array(v.tuple([v.string(), Seen]))), []);
const LARGE_BYTES = MIB / 2;

const digestOf = (text: string) => text && hashOf(text);

/** What a generator read and wrote when it last ran, which may have been in an earlier run of ours. */
export class GeneratorRecord {
  #files: Map<string, Seen> | undefined;

  constructor(
    private readonly root: string,
    private readonly storedAt: string,
  ) {}

  /** It has thousands of files. */
  get isLarge(): boolean {
    return (statsOf(this.storedAt)?.size ?? 0) > LARGE_BYTES;
  }

  /** Looks at saved files alone if there are any, and then an edit of what it wrote is left to stand. */
  async isOutdated(saved?: readonly string[]): Promise<boolean> {
    const paths = saved?.filter((path) => !this.isOutput(path)) ?? (await projectFiles(this.root));
    const known = this.#known;
    if (known.size === 0) return true;
    const inputs = paths.filter((path) => mayBeInput(path, this.root));
    // Those that are gone are not among the paths.
    if (!saved) for (const [path, { digest }] of known) if (digest) inputs.push(path);
    let differs = false;
    await inTurns(inputs, (path) => {
      differs ||= this.#current(path).digest !== (known.get(path)?.digest ?? '');
    });
    return differs;
  }

  async look(paths: readonly string[]): Promise<Map<string, Seen>> {
    const now = new Map<string, Seen>();
    await inTurns(paths, (path) => void now.set(path, this.#current(path)));
    return now;
  }

  isOutput(path: string): boolean {
    return this.#known.get(path)?.isOutput ?? false;
  }

  /** Whether this is what the generator wrote there last. */
  wrote(path: string, text: string): boolean {
    const seen = this.#known.get(path);
    return !!seen?.isOutput && seen.digest === digestOf(text);
  }

  /** `before` was seen before the run, so that an input that was saved meanwhile calls for another. */
  note(before: Map<string, Seen>, touched: readonly string[]): void {
    // Some generators leave a file alone that would stay the same.
    const usual = [...before.keys()].filter((path) =>
      /\/zz_generated|\/(crds?|bases)\/[^/]+\.yaml$/.test(path),
    );
    for (const path of [...touched, ...usual]) {
      const isHandWritten = path.endsWith('.go') && !looksGenerated(path, textOf(path));
      if (!isHandWritten && !inputIn(path, this.root)) before.set(path, this.#see(path, true));
    }
    this.#files = before;
  }

  store(): Promise<void> {
    return writeFileAtomically(this.storedAt, JSON.stringify([...this.#known])).catch(ignore);
  }

  get #known(): Map<string, Seen> {
    return (this.#files ??= new Map(v.parse(Stored, textOf(this.storedAt))));
  }

  #current(path: string): Seen {
    const before = this.#known.get(path);
    return before && before.signature === signatureOf(path)
      ? before
      : this.#see(path, before?.isOutput ?? false);
  }

  #see(path: string, isOutput: boolean): Seen {
    const signature = signatureOf(path);
    return { signature, digest: digestOf(isOutput ? textOf(path) : inputIn(path, this.root)), isOutput };
  }
}
