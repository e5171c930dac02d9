import type { StdioOptions } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { attempt } from '../attempt.js';
import { poll } from '../waiting.js';
import { type Child, type Exit, startChild } from './child.js';
import { type Command, type Environment, processStatus } from './programs.js';
import type { Watchdog } from './watchdog.js';

const POLL_MS = 20;
/** Only a process that is stuck in the kernel outlasts SIGKILL. Waiting longer would not help. */
const KILL_WAIT_MS = 5000;

export interface GroupOptions {
  readonly env: Environment;
  readonly stdio: StdioOptions;
  readonly graceMs: number;
  readonly watchdog: Watchdog;
  /** Called when the grace period was not enough. */
  readonly onOverdue?: () => void;
}

export interface Group {
  readonly process: Child['process'];
  /** How the first process ended. Resolves only when all that it started is gone too. */
  readonly gone: Promise<Exit>;
  /** SIGTERM, once however often it is called, and SIGKILL after the grace period. */
  stop(): void;
  kill(): void;
}

function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  return attempt(() => process.kill(-pid, signal)) ?? false;
}

/** A container's first process may never reap orphans, and kill(2) counts those zombies as members. */
function hasLivingMember(groupId: number): boolean {
  if (!signalGroup(groupId, 0)) return false;
  if (process.platform !== 'linux') return true;
  return readdirSync('/proc').some((pid) => {
    const status = /^\d/.test(pid) ? processStatus(Number(pid)) : undefined;
    return status?.group === groupId && !status.isDead;
  });
}

/** Starts a command in a process group of its own, which the watchdog ends if we cannot. */
export async function startGroup(command: Command, options: GroupOptions): Promise<Group> {
  const { env, stdio, graceMs, watchdog, onOverdue } = options;
  const child = await startChild(command, env, { stdio, detached: true }, watchdog);
  const groupId = child.pid;

  let isGone = false;
  let graceTimer: NodeJS.Timeout | undefined;
  let giveUpAt = Infinity;
  function kill(): void {
    if (isGone) return;
    giveUpAt = Math.min(giveUpAt, performance.now() + KILL_WAIT_MS);
    signalGroup(groupId, 'SIGKILL');
  }
  function stop(): void {
    if (isGone || graceTimer) return;
    signalGroup(groupId, 'SIGTERM');
    // A process that is paused would not act on it.
    signalGroup(groupId, 'SIGCONT');
    graceTimer = setTimeout(() => {
      onOverdue?.();
      kill();
    }, graceMs);
  }

  const gone = child.exited.then(async (exit) => {
    const isOver = () => !hasLivingMember(groupId) || performance.now() > giveUpAt;
    if (!isOver()) {
      stop();
      await poll(isOver, { pauseMs: POLL_MS / 4, maxPauseMs: POLL_MS });
    }
    isGone = true;
    clearTimeout(graceTimer);
    child.release();
    return exit;
  });
  return { process: child.process, gone, stop, kill };
}
