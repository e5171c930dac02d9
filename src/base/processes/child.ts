import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { codeOf, KdevproxyError } from '../errors.js';
import { systemReason } from '../files/text.js';
import { type Command, type Environment, NotExecutableError } from './programs.js';
import { tooLargeError } from './variable-sizes.js';
import type { Watchdog } from './watchdog.js';

/** How a process ended, as Node gives it: one of the two is null. */
export interface ProcessExit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export interface Exit extends ProcessExit {
  /** As a shell gives it: 128+n for a signal. */
  readonly status: number;
  /** As in "the operator exited with status 3". */
  readonly description: string;
}

export interface Child {
  readonly process: ChildProcess;
  readonly pid: number;
  readonly exited: Promise<Exit>;
  /** Tells the watchdog that the process, or its group, is gone. */
  readonly release: () => void;
}

function exitOf(code: number | null, signal: NodeJS.Signals | null): Exit {
  return signal
    ? { code, signal, status: 128 + constants.signals[signal], description: `was ended by ${signal}` }
    : { code, signal, status: code ?? 1, description: `exited with status ${code}` };
}

function startError(program: string, env: Environment, cause: unknown): KdevproxyError {
  if (codeOf(cause) === 'E2BIG') return tooLargeError(program, env);
  if (codeOf(cause) === 'EACCES') return new NotExecutableError(program);
  const message = `cannot start ${program}: ${systemReason(cause)}`;
  if (codeOf(cause) !== 'ENOENT') return new KdevproxyError('COMMAND_FAILED', message, { cause });
  return new KdevproxyError('COMMAND_NOT_FOUND', message, {
    hint: 'If it is a script, check that its #! line names an installed program and does not end in CRLF.',
    cause,
  });
}

export async function startChild(
  { program, args, cwd, adaptEnv }: Command,
  env: Environment,
  options: Pick<SpawnOptions, 'stdio' | 'detached'>,
  watchdog: Watchdog,
): Promise<Child> {
  try {
    // Make and shells trust PWD, which would still name our own folder.
    const ownEnv = { ...(adaptEnv?.(env, args) ?? env), PWD: cwd };
    const { child, release } = watchdog.spawn(program, args, { ...options, cwd, env: ownEnv });
    const exited = new Promise<Exit>((resolve) => {
      child.once('exit', (code, signal) => resolve(exitOf(code, signal)));
    });
    await once(child, 'spawn');
    return { process: child, pid: child.pid!, exited, release };
  } catch (cause) {
    throw startError(program, env, cause);
  }
}
