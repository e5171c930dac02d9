import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isWithin } from '../../base/files/walk.js';
import { CHART_NAME } from '../rendering/inputs.js';
import { EXAMPLES, type Tree } from './tree.js';

/** A search must not hold up the start in a huge tree. The shallow files come first. */
const MAX_FILES = 2000;
const NAME = /^(?!\.|.*[-_.]template[-_.]|package(-lock)?\.json|pnpm-lock|swagger|openapi).*\.(ya?ml|json)$/i;
/** Copies of the project's manifests for its past releases, and what it installs for its own development. */
const COPIES =
  /^(bundles?|(.*-)?releases?|olm|csv|catalog|v?\d+\.\d+.*|dev(-env)?|monitoring|unsupported|deprecated)$/;
const PROGRAM = /^(main\.go|PROJECT|watches\.yaml|package\.json|pyproject\.toml|requirements\.txt)$/;

export interface ManifestFile {
  readonly file: string;
  readonly text: string;
  readonly isTemplate: boolean;
  readonly isExample: boolean;
}

export function chartOf(file: string): string | undefined {
  const chart = /^(.*)\/templates\//.exec(file)?.[1];
  return chart && existsSync(join(chart, CHART_NAME)) ? chart : undefined;
}

export function holdsProgram(folder: string, tree: Tree): boolean {
  const has = (name: string) => tree.list(folder).folders.includes(name);
  return (
    tree.has(folder, PROGRAM) ||
    (has('cmd') && tree.has(folder, /^(go\.mod|Makefile|Dockerfile)$/)) ||
    (has('src') && tree.has(join(folder, 'src'), /^main\.rs$/))
  );
}

/** The YAML and JSON below `top`. Given the folder of a `program`, those of other programs are left out. */
export function manifestFilesIn(top: string, tree: Tree, program?: string): ManifestFile[] {
  const skips = (name: string, path: string) =>
    COPIES.test(name) || (!!program && holdsProgram(path, tree) && !isWithin(program, path));
  return tree.filesIn(tree.folders(top, skips), NAME, MAX_FILES).map((file) => {
    const folders = file.slice(top.length).split('/').slice(0, -1);
    return {
      file,
      // Read only when it is asked for.
      get text() {
        return tree.text(file);
      },
      isTemplate: folders.includes('templates'),
      isExample: folders.some((name) => EXAMPLES.test(name)),
    };
  });
}
