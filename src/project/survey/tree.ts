import { readdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { attempt } from '../../base/attempt.js';
import { childOf } from '../../base/files/walk.js';
import { findUp } from '../../base/processes/programs.js';
import { textOf } from '../sources.js';

/** Far more than a project has. It ends the search of a home folder that was named by mistake. */
const MAX_FOLDERS = 20_000;
/** Dependencies, output, tests and documentation say nothing of how the operator runs. */
const ASIDE =
  /^([._].*|node_modules|vendor.*|third[-_]party|venv|site-packages|target|dist|out|bin|docs?|documentation|design|proposals|(web)?site|hack|molecule|fixtures|benchmarks?|(.*[-_])?(e2e|tests?|testing|test[-_]?data|systemtest)|e2e[-_].*)$/i;
/** A package of the operator may have one of the other names. */
const NO_SOURCES = /^\.|^(node_modules|vendor|venv|site-packages|__pycache__|testdata|tests?|e2e)$/;

export const EXAMPLES = /^(examples?|samples?|demos?)$/;

interface Listing {
  readonly files: readonly string[];
  readonly folders: readonly string[];
}

/** `folder` and those above it, as far as `top`. */
export function foldersUp(folder: string, top: string): string[] {
  return folder === top || dirname(folder) === folder
    ? [folder]
    : [folder, ...foldersUp(dirname(folder), top)];
}

/** `folder` and those above it, as far as the repository's root. */
export const foldersInRepository = (folder: string): string[] =>
  foldersUp(folder, findUp(folder, '.git') ?? '/');

/** A project's files, of which each is read once however many searches pass. */
export class Tree {
  readonly #listings = new Map<string, Listing>();
  readonly #texts = new Map<string, string>();

  list(folder: string): Listing {
    const known = this.#listings.get(folder);
    if (known) return known;
    const entries = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
    const names = (areFolders: boolean) =>
      entries
        .filter((entry) => entry.isDirectory() === areFolders)
        .map(({ name }) => name)
        .toSorted();
    const listing = { files: names(false), folders: names(true) };
    this.#listings.set(folder, listing);
    return listing;
  }

  has(folder: string, names: RegExp): boolean {
    return this.list(folder).files.some((name) => names.test(name));
  }

  text(file: string): string {
    const text = this.#texts.get(file) ?? textOf(file).replaceAll('\r\n', '\n');
    this.#texts.set(file, text);
    return text;
  }

  /** `top` and the folders below it, the shallow ones first. */
  folders(top: string, skips: (name: string, path: string) => boolean = () => false): string[] {
    return this.#below(top, (name, path) => ASIDE.test(name) || skips(name, path));
  }

  filesIn(folders: readonly string[], names: RegExp, limit = Infinity): string[] {
    const found: string[] = [];
    for (const folder of folders) {
      for (const name of this.list(folder).files) if (names.test(name)) found.push(childOf(folder, name));
      if (found.length >= limit) return found.slice(0, limit);
    }
    return found;
  }

  /** The files in and below `top` whose names match, the shallow ones first. Tests and dependencies are left out. */
  sourcesIn(top: string, names: RegExp, skippedFolders?: RegExp): string[] {
    const skips = (name: string) => NO_SOURCES.test(name) || !!skippedFolders?.test(name);
    return this.filesIn(this.#below(top, skips), names);
  }

  #below(top: string, skips: (name: string, path: string) => boolean): string[] {
    const found = [top];
    for (const folder of found) {
      for (const name of this.list(folder).folders) {
        if (found.length >= MAX_FOLDERS) return found;
        const path = childOf(folder, name);
        if (!skips(name, path) && !this.list(path).files.includes('pyvenv.cfg')) found.push(path);
      }
    }
    return found;
  }
}
