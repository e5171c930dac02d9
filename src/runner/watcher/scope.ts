import { tmpdir } from 'node:os';
import { relative, resolve } from 'node:path';
import { isPipe } from '../../base/files/pipes.js';
import { isWithin } from '../../base/files/walk.js';
import { isFolder } from '../../base/processes/programs.js';
import type { WatchRoot, WatchScope } from './ignore-rules.js';

export function watchScopeOf(
  roots: readonly WatchRoot[],
  outputs: readonly string[],
  ignore: readonly string[] = [],
): WatchScope {
  // Our temporary files may lie inside a project. A project may also lie inside the temporary folder.
  const temporary = resolve(tmpdir());
  const isInTemporary = roots.some(({ path }) => isWithin(path, temporary));
  return {
    roots: roots.filter(({ path }) => !isPipe(path)),
    ignore,
    outputs: isInTemporary ? outputs : [...outputs, temporary],
  };
}

export function describeScope(scope: WatchScope | undefined): string {
  const shown = (path: string) => (relative('', path).startsWith('..') ? path : relative('', path) || '.');
  const { roots = [] } = scope ?? {};
  const liesInAnother = ({ path, only }: WatchRoot) =>
    roots.some(
      (outer) => !outer.only && (path.startsWith(`${outer.path}/`) || (only && path === outer.path)),
    );
  const names = roots
    .filter((root) => !liesInAnother(root))
    .map(({ path, only }) => (only && isFolder(path) ? `source files in ${shown(path)}` : shown(path)));
  return [...new Set(names)].join(', ') || 'nothing';
}
