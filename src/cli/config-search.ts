import { existsSync, lstatSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { attempt } from '../base/attempt.js';
import { KdevproxyError } from '../base/errors.js';
import { shellWord } from '../base/logger.js';
import { isFolder } from '../base/processes/programs.js';
import { PROJECT_FILES } from '../project/rendering/inputs.js';
import { foldersInRepository } from '../project/survey/tree.js';

/** Ignoring a file with the other ending would silently drop its guards. */
const NAMES = ['kdevproxy.yaml', 'kdevproxy.yml'];

const isRepositoryRoot = (folder: string) => existsSync(join(folder, '.git'));

const folderOf = (path: string) => (isFolder(path) ? resolve(path) : dirname(resolve(path)));

/** Root can do anything to us already. A link that leads nowhere is left for the reader to refuse. */
const isTrusted = (path: string) =>
  [lstatSync(path), attempt(() => statSync(path))].every(
    (stats) => !stats || stats.uid === 0 || stats.uid === process.getuid?.(),
  );

type Warn = (message: string) => void;

function nearestFile(start: string, warn: Warn): string | undefined {
  const folders = foldersInRepository(start);
  for (const folder of folders) {
    const found = NAMES.map((name) => join(folder, name)).find((path) => attempt(() => lstatSync(path)));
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

/** The settings file nearest to `start`, a file or a folder. Its path is relative to the working folder. */
export function findConfigFile(start: string, warn: Warn): string | undefined {
  const folder = folderOf(start);
  // A link to a project's folder must not lead past the guards above that folder.
  const real = attempt(() => realpathSync(folder)) ?? folder;
  return nearestFile(real, warn) ?? (real === folder ? undefined : nearestFile(folder, warn));
}

/** A stray package.json in the home folder must not make one project of all below it. */
export const isProject = (folder: string): boolean =>
  folder !== homedir() && PROJECT_FILES.some((name) => existsSync(join(folder, name)));

/** What counts as one project, for finding its sandbox and its last cluster. */
export function projectFolder(start: string, configFile: string | undefined): string {
  if (configFile) return dirname(resolve(configFile));
  const folders = foldersInRepository(folderOf(start));
  return folders.find(isProject) ?? folders[0]!;
}
