import { readFileSync } from 'node:fs';
import { basename, dirname, extname, isAbsolute, join } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { attempt } from '../../base/attempt.js';
import { findUp } from '../../base/processes/programs.js';
import { defaultIgnores, EDITORS_OWN } from './default-ignores.js';

export interface WatchRoot {
  /** Absolute. It is watched even if a rule ignores it; the rules apply to what is inside. */
  readonly path: string;
  /** Patterns as in `.gitignore`, relative to `path`. */
  readonly ignore?: readonly string[];
  /** Files with other names do not count. */
  readonly only?: RegExp;
}

export interface WatchScope {
  readonly roots: readonly WatchRoot[];
  /** The user's patterns, relative to the working folder or to a root. `!name` undoes one of ours. */
  readonly ignore: readonly string[];
  /** Absolute paths that the build or we ourselves write. */
  readonly outputs: readonly string[];
}

/** What a toolchain says that a build reads. */
export interface Inputs {
  readonly roots?: readonly WatchRoot[];
  /** Absolute. Only the user's patterns hide them. `FOLDER/*.ENDING` stands for files that may yet come. */
  readonly files?: readonly string[];
}

/** As in `Inputs`: the files beside this one that have its ending. */
export const filesLike = (path: string): string => `${dirname(path)}/*${extname(path)}`;

const compile = (patterns: string | Ignore | readonly string[]) =>
  ignore({ ignorecase: false, allowRelativePaths: true }).add(patterns);

/** `path` relative to `folder`, if it is inside. */
function inside(folder: string, path: string): string | undefined {
  const prefix = folder.endsWith('/') ? folder : `${folder}/`;
  return path.startsWith(prefix) ? path.slice(prefix.length) : undefined;
}

/** Nothing when no pattern speaks of the path. Folders end in a slash. */
function verdict(rules: Ignore | undefined, path: string | undefined): boolean | undefined {
  const result = path ? rules?.test(path) : undefined;
  return result?.ignored || (result?.unignored ? false : undefined);
}

/** For a folder that these rules ignore and a nearer file does not: they still apply to its content. */
function withFolderTakenBack(rules: Ignore, folder: string): Ignore {
  const escaped = folder.replace(/[\\*?[]/g, '\\$&');
  return compile(rules).add([...escaped.matchAll(/\//g)].map(({ index }) => `!/${escaped.slice(0, index)}/`));
}

/** People type `./out` and absolute paths, which would match nothing in a `.gitignore`. */
function anchored(pattern: string, cwd: string): string {
  const local = isAbsolute(pattern) ? inside(cwd, pattern) : /^\.\/(.*)/.exec(pattern)?.[1];
  return local === undefined ? pattern : `/${local}`;
}

const editorsOwn = compile(EDITORS_OWN);

export class IgnoreRules {
  readonly #cwd = process.cwd();
  readonly #gitignores = new Map<string, Ignore | undefined>();
  readonly #roots: (WatchRoot & { rules: Ignore; top: string })[] = [];
  readonly #patterns: readonly string[];
  readonly #user: Ignore;
  readonly #outputs: ReadonlySet<string>;
  readonly #inputs = new Set<string>();
  /** The folders on the way to a root or an input. They tell us when it is replaced. */
  readonly #ways = new Set<string>();

  constructor({ roots, ignore: patterns, outputs }: WatchScope) {
    this.#patterns = patterns;
    this.#user = compile(patterns.map((pattern) => anchored(pattern, this.#cwd)));
    this.#outputs = new Set(outputs);
    this.include({ roots });
  }

  /** Gives whether that covers anything new. */
  include({ roots = [], files = [] }: Inputs): boolean {
    const fresh = roots.filter(
      (root) => !this.#roots.some(({ path, only }) => path === root.path && (!only || only === root.only)),
    );
    for (const root of fresh) {
      const rules = compile([...defaultIgnores(root.path), ...(root.ignore ?? []), ...this.#patterns]);
      this.#roots.push({ ...root, rules, top: this.#topOf(root.path) });
    }
    const hidden = files.filter((path) => !this.#inputs.has(path) && this.ignores(path, false));
    for (const path of files) this.#inputs.add(path);
    const added = [...fresh.map(({ path }) => path), ...hidden];
    for (const path of added) this.#addWayTo(path);
    return added.length > 0;
  }

  /** Where a walk through all that is watched begins. */
  get tops(): string[] {
    return [...this.#ways].filter((path) => path === '/' || !this.enters(dirname(path)));
  }

  enters(folder: string): boolean {
    return this.#ways.has(folder) || !this.ignores(folder, true);
  }

  ignores(path: string, isFolder: boolean): boolean {
    if (this.#outputs.has(path)) return true;
    const spelled = isFolder ? `${path}/` : path;
    const isInput = !isFolder && (this.#inputs.has(path) || this.#inputs.has(filesLike(path)));
    if (isInput && !editorsOwn.ignores(basename(path)) && !this.#userIgnores(path)) return false;
    return this.#roots.every((root) => {
      if (path === root.path) return false;
      const local = inside(root.path, spelled);
      if (!local) return true;
      if (verdict(this.#user, inside(this.#cwd, spelled))) return true;
      if (!isFolder && root.only && !root.only.test(path)) return true;
      return root.rules.ignores(local) || this.#gitIgnores(spelled, root.top);
    });
  }

  #userIgnores(path: string): boolean {
    const folders = [this.#cwd, ...this.#roots.map((root) => root.path)];
    return folders.some((folder) => verdict(this.#user, inside(folder, path)));
  }

  #addWayTo(path: string): void {
    const folder = dirname(path);
    if (this.#ways.has(folder)) return;
    this.#ways.add(folder);
    if ([this.#cwd, ...this.#roots.map((root) => root.path)].some((top) => inside(top, folder)))
      this.#addWayTo(folder);
  }

  /** Call it when a `.gitignore` has changed. */
  reload(): void {
    this.#gitignores.clear();
  }

  /** The highest folder whose `.gitignore` counts. A root that git ignores was asked for all the same. */
  #topOf(root: string): string {
    const top = findUp(root, '.git') ?? (inside(this.#cwd, root) ? this.#cwd : root);
    return top === root || this.#gitIgnores(`${root}/`, top) ? root : top;
  }

  /** As in git, the nearest file that speaks of the path decides. */
  #gitIgnores(path: string, top: string): boolean {
    for (let folder = dirname(path); ; folder = dirname(folder)) {
      let rules = this.#gitignoreIn(folder);
      const parent = `${dirname(path)}/`;
      const localParent = inside(folder, parent);
      if (rules && localParent && rules.ignores(localParent)) {
        if (this.#gitIgnores(parent, top)) return true;
        rules = withFolderTakenBack(rules, localParent);
      }
      const ignored = verdict(rules, inside(folder, path));
      if (ignored !== undefined || folder.length <= top.length) return ignored ?? false;
    }
  }

  #gitignoreIn(folder: string): Ignore | undefined {
    if (!this.#gitignores.has(folder)) {
      const rules = attempt(() => compile(readFileSync(join(folder, '.gitignore'), 'utf8')));
      this.#gitignores.set(folder, rules);
    }
    return this.#gitignores.get(folder);
  }
}
