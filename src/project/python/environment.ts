import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { attempt } from '../../base/attempt.js';
import { pathsIn } from '../../base/files/walk.js';
import {
  type Environment,
  findProgram,
  findUp,
  isExecutable,
  isFolder,
} from '../../base/processes/programs.js';
import { ask } from '../ask.js';
import { textOf } from '../sources.js';

/** Tools that keep a project's environment elsewhere, and how to ask them where. */
const MANAGERS = [
  {
    name: 'poetry',
    args: ['env', 'info', '--path'],
    install: 'poetry install',
    isUsed: (folder: string) =>
      existsSync(join(folder, 'poetry.lock')) ||
      /^\s*\[tool\.poetry\b|poetry\.core/m.test(textOf(join(folder, 'pyproject.toml'))),
  },
  {
    name: 'pipenv',
    args: ['--venv'],
    install: 'pipenv install',
    isUsed: (folder: string) => existsSync(join(folder, 'Pipfile')),
  },
];

const binAmong = (environments: readonly (string | undefined)[]) =>
  environments
    .flatMap((folder) => (folder ? join(folder, 'bin') : []))
    .find((bin) => isExecutable(join(bin, 'python')));

/** The `bin` of the active virtual environment, or of one in these folders. */
export function virtualBin(folders: readonly string[], env: Environment): string | undefined {
  const names = [env['UV_PROJECT_ENVIRONMENT'] || [], '.venv', 'venv'].flat();
  return binAmong([
    env['VIRTUAL_ENV'],
    ...folders.flatMap((folder) => names.map((name) => resolve(folder, name))),
  ]);
}

/** The folder, and those above it in its repository that are Python projects: a uv workspace has one environment. */
function projectsAround(folder: string): string[] {
  const top = findUp(folder, '.git');
  const projects = [folder];
  for (let above = folder; above !== top && above !== dirname(above);) {
    above = dirname(above);
    if (top || ['pyproject.toml', 'Pipfile'].some((name) => existsSync(join(above, name))))
      projects.push(above);
  }
  return projects;
}

export interface PythonEnvironment {
  /** Nothing if the project has no environment of its own. */
  readonly bin: string | undefined;
  /** The next step when a package is missing. */
  readonly hint: string;
}

/** The nearest one to `folder`, or else one in `cwd`. */
export async function findEnvironment(
  folder: string,
  cwd: string,
  env: Environment,
): Promise<PythonEnvironment> {
  let hint: string | undefined;
  let bin: string | undefined;
  for (const project of projectsAround(folder)) {
    const manager = MANAGERS.find(({ isUsed }) => isUsed(project));
    const install = existsSync(join(project, 'uv.lock')) ? 'uv sync --all-packages' : manager?.install;
    hint ??= install && `Run \`${install}\` in ${project}.`;
    bin = virtualBin([project], env);
    const program = manager && findProgram(manager.name, env);
    if (program) bin ??= binAmong([(await ask({ program, args: manager.args, cwd: project }, env))?.trim()]);
    if (bin) break;
  }
  return {
    bin: bin ?? virtualBin([cwd], env),
    hint: hint ?? "Activate the project's virtual environment, or install its requirements into .venv.",
  };
}

/** The folders that an environment imports from in place, such as the siblings in a uv workspace. */
export function editableFolders(bin: string): string[] {
  const home = dirname(bin);
  const installed = pathsIn(join(home, 'lib')).flatMap((python) => pathsIn(join(python, 'site-packages')));
  const folders = installed.flatMap((path) => {
    if (path.endsWith('.pth'))
      return textOf(path)
        .split(/\r?\n/)
        .filter((line) => isAbsolute(line));
    const origin = path.endsWith('.dist-info') ? textOf(join(path, 'direct_url.json')) : '';
    const url = /"editable":\s*true/.test(origin) && /"(file:[^"]+)"/.exec(origin)?.[1];
    return (url && attempt(() => fileURLToPath(url))) || [];
  });
  const isElsewhere = (path: string) => isFolder(path) && !/\/(site|dist)-packages\b/.test(path);
  return [...new Set(folders.map((path) => resolve(path)))].filter(isElsewhere);
}
