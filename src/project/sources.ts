import { closeSync, openSync, readFileSync, readSync, statSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { attempt } from '../base/attempt.js';
import { MIB } from '../base/files/text.js';
import { isExecutable } from '../base/processes/programs.js';

const MAX_CLUE_BYTES = 16 * MIB;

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
