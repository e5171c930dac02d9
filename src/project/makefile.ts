import { join } from 'node:path';
import { textOf } from './sources.js';

export const MAKEFILE = /^(GNUmakefile|[Mm]akefile)$/;
/** Not a recipe's line, a comment or an assignment. */
const RULE = /^(?!\t)([^#:=\n]+):(?!:*=)/gm;

/** Those of `wanted` that the folder's Makefile has. */
export function makeTargets(folder: string, wanted: readonly string[]): string[] {
  const targets = [...textOf(join(folder, 'Makefile')).matchAll(RULE)].flatMap((match) =>
    match[1]!.split(/\s/),
  );
  return wanted.filter((target) => targets.includes(target));
}
