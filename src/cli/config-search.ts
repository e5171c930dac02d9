import { existsSync, lstatSync, statSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { KdevproxyError } from '../base/errors.js';
import { shellWord } from '../base/logger.js';
import { isFolder } from '../base/processes/programs.js';
import { PROJECT_FILES } from '../project/rendering/inputs.js';

/** Ignoring a file with the other ending would silently drop its guards. */
const NAMES = ['kdevproxy.yaml', 'kdevproxy.yml'];

const isRepositoryRoot = (folder: string) => existsSync(join(folder, '.git'));

/** The folder and those above it, as far as the repository's root. */
function foldersUpFrom(folder: string): string[] {
  const parent = dirname(folder);
  return parent === folder || isRepositoryRoot(folder) ? [folder] : [folder, ...foldersUpFrom(parent)];
}

const folderOf = (path: string) => (isFolder(path) ? resolve(path) : dirname(resolve(path)));

/** Root can do anything to us already. */
const isTrusted = (path: string) =>
  [lstatSync(path), statSync(path)].every(({ uid }) => uid === 0 || uid === process.getuid?.());

/** The settings file nearest to `start`, a file or a folder. Its path is relative to the working folder. */
export function findConfigFile(start: string, warn: (message: string) => void): string | undefined {
  const folders = foldersUpFrom(folderOf(start));
  for (const folder of folders) {
    const found = NAMES.map((name) => join(folder, name)).find((path) => existsSync(path));
    if (!found) continue;
    const path = relative('', found);
    if (isTrusted(found)) return path;
    // The project's own file may hold guards, so going on without it is not safe. One in /tmp is nobody's.
    if (folder === folders[0] || isRepositoryRoot(folders.at(-1)!)) {
      throw new KdevproxyError('INVALID_FILE', `${path} belongs to another user, and was not read`, {
        hint: `It can name commands to run. If you trust it, give --config ${shellWord(path)}.`,
      });
    }
    warn(`${path} belongs to another user, and was not read`);
  }
  return undefined;
}

/** What counts as one project, for finding its sandbox and its last cluster. */
export function projectFolder(start: string, configFile: string | undefined): string {
  if (configFile) return dirname(resolve(configFile));
  const folders = foldersUpFrom(folderOf(start));
  return (
    folders.find((folder) => PROJECT_FILES.some((name) => existsSync(join(folder, name)))) ?? folders[0]!
  );
}
