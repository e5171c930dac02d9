import { type FSWatcher, lstatSync, realpathSync, watch } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '../../base/attempt.js';
import { isFolder } from '../../base/processes/programs.js';

/** On macOS one watch covers a tree, and thousands would be slow. Linux shares ours with chokidar's. */
const WATCHES_TREES = process.platform === 'darwin';

/** A link back to a folder above it would give each file there a second name, which no rule ignores. */
function leadsBack(path: string): boolean {
  const real = realpathSync.native(path);
  if (real === path) return false;
  for (let above = dirname(path); above !== dirname(above); above = dirname(above))
    if (realpathSync.native(above) === real) return true;
  return false;
}

/**
 * Tells of a write as soon as the system does. chokidar first looks at the file on another thread, which on a
 * busy machine can outlast a build. Failures are passed over, because chokidar meets and reports the same.
 */
export function watchDirectly(roots: readonly string[], notice: (path: string) => void) {
  const watchers = new Map<string, FSWatcher | undefined>();

  function listen(path: string, isTree = WATCHES_TREES): void {
    const hasEntries = isFolder(path);
    const hear = (event: string, name: string | null) => {
      const changed = hasEntries && name ? join(path, name) : path;
      // A watch stays with what was removed, not with what took its name.
      if (event === 'rename' && watchers.has(changed)) listen(changed, isTree);
      notice(changed);
    };
    const watcher = attempt(() =>
      leadsBack(path) ? undefined : watch(path, { recursive: isTree }, hear).on('error', () => {}),
    );
    watchers.get(path)?.close();
    watchers.set(path, watcher);
  }

  for (const root of roots) if (!isFolder(root)) listen(dirname(root), false);
  for (const root of roots) if (isFolder(root)) listen(root);
  return {
    /** Call it for each path that chokidar reports. The watch of one that is gone ends. */
    renew(path: string): void {
      const stats = attempt(() => lstatSync(path));
      if (stats ? stats.isSymbolicLink() || (stats.isDirectory() && !WATCHES_TREES) : watchers.has(path))
        listen(path);
    },
    close: () => watchers.forEach((watcher) => watcher?.close()),
  };
}
