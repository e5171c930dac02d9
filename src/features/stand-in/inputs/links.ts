import { existsSync, lstatSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '../../../base/attempt.js';
import { onceEach } from '../../../base/logger.js';
import type { Mount } from '../../../pod/volumes.js';
import type { Run } from '../../feature.js';

/** Only under /tmp may we write, and only where nothing is but a link that a killed run has left. */
function link(path: string, target: string): boolean {
  if (!path.startsWith('/tmp/') || existsSync(path)) return false;
  if (lstatSync(path, { throwIfNoEntry: false })) rmSync(path);
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
  return true;
}

/**
 * An operator that makes its own certificate waits until a kubelet has put it at a path in its code. Gives a
 * function that puts ours there, for a machine on which the child cannot have mounts of its own.
 */
export function certificateLinker({ logger, cleanup }: Run) {
  const warn = onceEach(logger);
  const linked = new Set<string>();
  return (mounts: readonly Mount[], root: string): void => {
    for (const { path, files } of mounts) {
      if (linked.has(path) || !files.some((file) => file.path === 'tls.key')) continue;
      const target = join(root, path);
      if (attempt(() => link(path, target))) {
        linked.add(path);
        cleanup.defer(() => attempt(() => rmSync(path)));
        logger.info(`${path} is a link to the operator's certificate, until kdevproxy ends`);
      } else {
        const step = existsSync(path) ? 'Move away what is there, or give' : 'Give';
        warn(
          `the operator may wait for its certificate in ${path}, where kdevproxy cannot put it. ${step} the operator the folder '$(KDEVPROXY_ROOT)${path}' with its own flag, through --add-arg.`,
        );
      }
    }
  };
}
