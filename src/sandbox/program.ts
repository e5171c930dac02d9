import { basename } from 'node:path';
import { KdevproxyError } from '../base/errors.js';
import { systemReason } from '../base/files/text.js';
import type { Watchdog } from '../base/processes/watchdog.js';
import { poll } from '../base/waiting.js';

const KEPT_CHARACTERS = 8192;
const QUOTED_LINES = 5;
const READY_LIMIT_MS = 120_000;
const POLL_MS = 20;

export interface ProgramOptions {
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
  readonly watchdog: Watchdog;
}

export interface Program {
  /** Resolves with how it ended, as in "exited with status 1". */
  readonly ended: Promise<string>;
  readonly succeeded: boolean;
  /** Says that the program `happened`, and quotes its last lines. */
  describe(happened: string): string;
  /** Kills it: what is worth keeping is on disk already. */
  close(): Promise<void>;
}

/** Starts a program in a process group of its own, where a terminal's Ctrl-C does not reach it. */
export function startProgram(path: string, args: string[], { cwd, env, watchdog }: ProgramOptions): Program {
  const { child, release } = watchdog.spawn(path, args, {
    cwd,
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream
      ?.setEncoding('utf8')
      .on('data', (text: string) => (output = (output + text).slice(-KEPT_CHARACTERS)));
  }

  let group = child.pid;
  function killGroup(): void {
    try {
      if (group !== undefined) process.kill(-group, 'SIGKILL');
    } catch {
      // The group is already empty.
    }
    group = undefined;
    release();
  }
  // The program may be a wrapper script whose children outlive it.
  child.on('exit', killGroup);

  const ended = new Promise<string>((resolve) => {
    child.on('error', (error) => resolve(`could not be started (${systemReason(error)})`));
    child.on('close', (status, signal) =>
      resolve(signal ? `was killed by ${signal}` : `exited with status ${status}`),
    );
  });
  return {
    ended,
    get succeeded() {
      return child.exitCode === 0;
    },
    describe(happened) {
      const lines = output.split('\n').flatMap((line) => line.trim() || []);
      const quote = lines.slice(-QUOTED_LINES).join(' | ');
      return `${basename(path)} (${path}) ${happened}${quote && `: ${quote}`}`;
    },
    async close() {
      killGroup();
      await ended;
    },
  };
}

/** Asks `isReady` until it agrees. Fails when the program ends first or takes far too long. */
export async function untilReady(
  program: Program,
  isReady: () => Promise<boolean>,
  signal: AbortSignal,
): Promise<void> {
  let ending: string | undefined;
  void program.ended.then((how) => (ending = how));
  const limits = { pauseMs: POLL_MS, timeoutMs: READY_LIMIT_MS, signal };
  const outcome = await poll(async () => (await isReady()) || ending, limits);
  if (outcome === true) return;
  throw sandboxFailure(program.describe(outcome ?? `was not ready after ${READY_LIMIT_MS / 1000} s`));
}

export function sandboxFailure(reason: string): KdevproxyError {
  return new KdevproxyError('SANDBOX_FAILED', `the sandbox did not start: ${reason}`, {
    hint: 'To use other builds of etcd and kube-apiserver, set KUBEBUILDER_ASSETS to a folder that holds both.',
  });
}
