import { closeSync, openSync, readdirSync, readFileSync, readSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { attempt } from '../base/attempt.js';
import { MIB } from '../base/files/text.js';
import { isExecutable } from '../base/processes/programs.js';

/** Far more than a project has. It ends the search of a home folder that was named by mistake. */
const MAX_FOLDERS = 5000;
const MAX_CLUE_BYTES = 16 * MIB;
const NOT_THE_OPERATORS = /^\.|^(node_modules|vendor|venv|site-packages|__pycache__|testdata|tests?|e2e)$/;

export interface Source {
  readonly path: string;
  /** Read at each use. */
  readonly text: string;
}

/** For a file whose mistakes we report. Its own tool lets the last of two equal keys win. */
export const projectFile = (noun: string) =>
  ({ noun, code: 'INVALID_FILE', maxBytes: MIB, allowDuplicateKeys: true }) as const;

/** A file that we only search for clues. One that is missing, unreadable or huge has none, and its compiler will say why. */
export function textOf(path: string): string {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }));
  // To read a pipe would block.
  if (!stats?.isFile() || stats.size > MAX_CLUE_BYTES) return '';
  return attempt(() => legacyHookDecode(readFileSync(path))) ?? '';
}

const sourceAt = (path: string): Source => ({
  path,
  get text() {
    return textOf(path);
  },
});

/** The files in and below `top` whose names match, the shallow ones first. Tests and dependencies are left out. */
export function sourcesIn(top: string, names: RegExp, skippedFolders?: RegExp): Source[] {
  const folders = [top];
  const sources: Source[] = [];
  for (const folder of folders) {
    const entries = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
    if (entries.some(({ name }) => name === 'pyvenv.cfg')) continue;
    for (const entry of entries) {
      const path = join(folder, entry.name);
      if (!entry.isDirectory()) {
        if (names.test(entry.name)) sources.push(sourceAt(path));
      } else if (!NOT_THE_OPERATORS.test(entry.name) && !skippedFolders?.test(entry.name)) {
        if (folders.length < MAX_FOLDERS) folders.push(path);
      }
    }
  }
  return sources;
}

/** The #! line of an executable script. */
export function shebangOf(path: string): string | undefined {
  // A binary may be executable and not readable, as sudo is on some systems.
  const file = isExecutable(path) ? attempt(() => openSync(path, 'r')) : undefined;
  if (file === undefined) return undefined;
  const start = Buffer.alloc(256);
  const length = readSync(file, start);
  closeSync(file);
  return /^#!.*/.exec(start.toString('utf8', 0, length))?.[0];
}
