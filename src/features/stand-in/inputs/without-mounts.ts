import { join } from 'node:path';
import { isWithin } from '../../../base/files/walk.js';
import type { Mount } from '../../../pod/volumes.js';

const ELECTS_LEADER = /^(--?(?:enable-)?leader-elect(?:ion)?)(=(?:true|1))?$/;
const NAMES_NAMESPACE = /^--?leader-elect\S*-namespace/;
/** A word, a flag's value or an item of a list, but not the path of a URL. */
const ABSOLUTE_PATH = /(?<=^|[=,;:\s"']|file:\/\/)\/[^/,;:\s"'][^,;:\s"']*/g;

/** Points the paths in a text that lie in a volume to its copy under `root`. */
export const underRoot = (text: string, mounts: readonly Mount[], root: string): string =>
  text.replace(ABSOLUTE_PATH, (path) =>
    mounts.some((mount) => isWithin(path, mount.path)) ? join(root, path) : path,
  );

/**
 * controller-runtime exits if it is to elect and finds no pod's file with its namespace. It needs no election
 * here, since kdevproxy holds the real Lease. Gives the flag that replaces this one, or none.
 */
export function withoutElection(word: string, all: readonly string[]): string[] {
  const [, flag, value] = ELECTS_LEADER.exec(word) ?? [];
  if (!flag || all.some((each) => NAMES_NAMESPACE.test(each))) return [word];
  return value ? [`${flag}=false`] : [];
}
