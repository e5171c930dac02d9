import { join } from 'node:path';
import { walk } from '../../base/files/walk.js';
import { findUp } from '../../base/processes/programs.js';

const TOOL_FOLDERS = [
  '.git',
  '.hg',
  '.svn',
  '.jj',
  '.idea/',
  '.vscode/',
  '.zed/',
  '.github/',
  '.devcontainer/',
  'node_modules',
  '.venv/',
  '/venv/',
];
const EDITOR_FILES = ['.*.sw?', '*.sw[opx]', '*~', '.#*', '\\#*#', '4913', '*___jb_*___', '*.kate-swp'];
/** What editors and their checkers put beside a file while it is open, and what a merge leaves. */
const EDITOR_COPIES = [
  'flymake_*',
  '*_flymake',
  '*_flymake.*',
  'flycheck_*',
  '.null-ls_*',
  '.conform.*',
  'tempCodeRunnerFile.*',
  '.goutputstream-*',
  '.history/',
  '._*',
  '*.crswap',
  '*.vsctmp',
  '*.tmp.[0-9]*',
  '*.bck',
  '*.save',
  '*.orig',
  '*.rej',
];
const PROSE = [
  ...['md', 'MD', 'mdx', 'markdown', 'rst', 'adoc'].map((ending) => `*.${ending}`),
  ...['README', '[Rr]eadme', 'CHANGELOG', 'LICENSE'].flatMap((name) => [name, `!${name}/`, `${name}.txt`]),
];
const SCRATCH_FILES = ['.DS_Store', '*.tmp', '*.bak', '*.log', 'nohup.out', '__debug_bin*'];
const OUTPUT_FOLDERS = ['dist', 'build', 'out', 'target', 'coverage'];
const CACHES = ['__pycache__/', '*.pyc', '.*_cache/', '.cache/', '.eslintcache', '*.tsbuildinfo'];
/** Not inputs, even where a toolchain lists them. */
export const EDITORS_OWN = [...EDITOR_FILES, ...EDITOR_COPIES];
const NEVER_SOURCE = [...TOOL_FOLDERS, ...EDITORS_OWN, ...PROSE, ...SCRATCH_FILES, ...CACHES];

function holdsGoSource(folder: string): boolean {
  for (const { path } of walk(folder, () => true)) if (path.endsWith('.go')) return true;
  return false;
}

/** To Go, an output folder's name is a package's like any other. It passes over names that start with `_`. */
function goOutputPatterns(root: string, name: string): string[] {
  // A package may embed other files. A folder that is no package yet may become one.
  if (holdsGoSource(join(root, name))) return [`/${name}/_*/`];
  return [`/${name}/**`, `!/${name}/**/`, `!/${name}/**/*.go`];
}

/** Patterns, as in `.gitignore`, for what no operator under `root` is made from. */
export function defaultIgnores(root: string): string[] {
  const isGo = findUp(root, 'go.mod') !== undefined;
  const outputs = OUTPUT_FOLDERS.flatMap((name) => (isGo ? goOutputPatterns(root, name) : `/${name}/`));
  return [...outputs, ...NEVER_SOURCE];
}
