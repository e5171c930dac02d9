import { accessSync, constants, existsSync, readFileSync, statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { attempt } from '../attempt.js';
import { codeOf, KdevproxyError } from '../errors.js';

/** What the C library searches when PATH is not set. */
const DEFAULT_PATH = '/usr/bin:/bin';

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Command {
  readonly program: string;
  readonly args: readonly string[];
  readonly cwd: string;
  /** Replaces `--grace`, and to outlast it is no cause for a warning: a debugger may hold the process. */
  readonly graceMs?: number | undefined;
  /** Two commands with the same one run the same code on the same files, so one need not replace the other. */
  readonly digest?: string | undefined;
  /** Changes the environment that every child gets. `args` are those of the start, with all that was added. */
  readonly adaptEnv?: ((env: Environment, args?: readonly string[]) => Environment) | undefined;
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The nearest folder, from `folder` upwards, that holds `name`. */
export function findUp(folder: string, name: string): string | undefined {
  if (existsSync(join(folder, name))) return folder;
  return dirname(folder) === folder ? undefined : findUp(dirname(folder), name);
}

/** Looks `name` up as a shell does. */
export function findProgram(name: string, env: Environment): string | undefined {
  const folders = name.includes('/') ? [''] : (env['PATH'] ?? DEFAULT_PATH).split(delimiter);
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

/** Shells give this its own exit status. */
export class NotExecutableError extends KdevproxyError {
  constructor(program: string) {
    super('COMMAND_NOT_FOUND', `${program} is not an executable file`, {
      hint: 'Make it executable with `chmod +x`, or put its interpreter before it.',
    });
  }
}

export function requireProgram(
  name: string,
  env: Environment,
  hint = 'Check its spelling and your PATH.',
): string {
  const path = findProgram(name, env);
  if (path) return path;
  if (name.includes('/') && existsSync(name)) throw new NotExecutableError(name);
  throw new KdevproxyError('COMMAND_NOT_FOUND', `command not found: ${name}`, { hint });
}

export const isFolder = (path: string): boolean => attempt(() => statSync(path).isDirectory()) ?? false;

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

/** What Linux says of a process. Nothing on other systems, or if it is gone. */
export function processStatus(pid: number) {
  const stat = attempt(() => readFileSync(`/proc/${pid}/stat`, 'latin1'));
  if (!stat) return undefined;
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, group, threads, startedAt] = [fields[0], Number(fields[2]), Number(fields[17]), fields[19]];
  return { isDead: state === 'Z' && threads <= 1, group, startedAt };
}

/** A container may run as a user who has no name. */
export const userName = (): string => attempt(() => userInfo().username) ?? `uid-${process.getuid?.()}`;
