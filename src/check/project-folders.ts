import { dirname, resolve } from 'node:path';
import type { OneOrMany } from '../base/options/options.js';
import { findUp, isFolder } from '../base/processes/programs.js';

const ROOT_FILES = ['PROJECT', 'go.mod', 'pyproject.toml', 'Cargo.toml', 'pom.xml', 'package.json'];

/**
 * Where the operator's samples and source may be, the nearest first: a program such as cmd/manager lies inside its
 * project. `home` is the folder of kdevproxy.yaml.
 */
export function projectFolders(named: OneOrMany | undefined, home: string | undefined): string[] {
  const path = resolve(typeof named === 'string' ? named : (home ?? ''));
  const start = isFolder(path) ? path : dirname(path);
  const roots = ROOT_FILES.flatMap((name) => findUp(start, name) ?? []);
  const [nearest = start] = roots.toSorted((one, other) => other.length - one.length);
  return [...new Set([start, nearest, resolve(home ?? start)])];
}
