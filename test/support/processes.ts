import { spawn, spawnSync } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterTest, tempFolder } from './cleanup.js';
import { needProgram } from './programs.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = `${ROOT}bin/kdevproxy.js`;

export interface StartOptions {
  cwd?: string;
  /** Added to ours. `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  input?: string;
}

/** Starts a process that is stopped when the test ends. It never sees the developer's own kubeconfig. */
export function start(
  command: string,
  args: string[],
  { cwd = tempFolder(), env, input }: StartOptions = {},
) {
  const child = spawn(command, args, { cwd, env: { ...process.env, KUBECONFIG: '/nonexistent', ...env } });
  const seen = { stdout: '', stderr: '', output: '' };
  const changes = new EventEmitter().setMaxListeners(0);
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      seen[name] += text;
      seen.output += text;
      changes.emit('change');
    });
  }
  child.stdin.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);

  let ended = false;
  const done = once(child, 'close').then(([status, signal]) => {
    ended = true;
    changes.emit('change');
    return { status, signal, ...seen };
  });
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => (child.kill(signal), done);
  afterTest(async () => {
    // A stray grandchild could hold the pipes for good, and a hook that hangs ends the whole run.
    const timer = setTimeout(() => {
      child.kill('SIGKILL');
      for (const stream of child.stdio) stream?.destroy();
    }, 20_000);
    await stop().finally(() => clearTimeout(timer));
  });

  /** The `count`th match in stdout and stderr. Fails with the output if the process ends or stays silent. */
  async function waitFor(pattern: RegExp, count = 1, limitMs = 55_000): Promise<RegExpMatchArray> {
    const signal = AbortSignal.timeout(limitMs);
    for (;;) {
      const match = [...seen.output.matchAll(new RegExp(pattern, `${pattern.flags}g`))][count - 1];
      if (match) return match;
      if (ended || signal.aborted) throw new Error(`never saw ${pattern} (${count}x) in:\n${seen.output}`);
      await once(changes, 'change', { signal }).catch(() => {});
    }
  }

  return { child, seen, done, stop, waitFor };
}

export const run = (command: string, args: string[], options?: StartOptions) =>
  start(command, args, { input: '', ...options }).done;

/** The built command, so `npm run build` comes first. */
export const startCli = (args: string[], options?: StartOptions) => start(CLI, args, options);
export const runCli = (args: string[], options?: StartOptions) => run(CLI, args, options);

const ON_TERMINAL = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';

/** The command on a real pseudo-terminal, which Python provides. */
export function startOnTerminal(context: Mocha.Context, args: string[], options?: StartOptions) {
  const started = start(needProgram(context, 'python3'), ['-c', ON_TERMINAL, CLI, ...args], options);
  return { ...started, type: (keys: string) => started.child.stdin.write(keys) };
}

/** Signal 0 would also find a zombie, which stays in a container whose first process reaps nothing. */
export function isRunning(pid: number | string): boolean {
  const { stdout } = spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' });
  return /^\s*[^Z\s]/.test(stdout);
}
