import { setMaxListeners } from 'node:events';
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../../base/ignore.js';
import { exited, type ProcessStatus, timestamp } from '../pod-status.js';
import type { RunningCommand } from './command.js';
import { Log } from './log.js';

const RETRY_MS = 1000;
const MAX_BACK_OFF_MS = 300_000;
/** A process that lived this long starts again at once. */
const STABLE_MS = 60_000;
/** Only a daemon that has left the group holds its output open for longer. */
const DRAIN_MS = 1000;

export interface ProcessPlan {
  readonly restartPolicy: string | undefined;
  readonly takesInput: boolean;
  start(): Promise<RunningCommand>;
  /** Looks after one run until `signal` aborts. */
  attend(setReady: (ready: boolean) => void, signal: AbortSignal): void;
  onChange(): void;
  /** `how` is as in "exited with status 1". */
  onFailure(how: string, log?: Log): void;
}

/** Keeps a container's process running as its Pod's restart policy says. */
export class ContainerProcess {
  status: ProcessStatus;
  /** Of the run that is under way, or else of the last. */
  log: Log | undefined;
  /** Of the last run that has ended. */
  previousLog: Log | undefined;
  /** No process runs, and none will. */
  isOver = false;
  readonly over: Promise<void>;
  readonly #plan: ProcessPlan;
  readonly #stopping = new AbortController();
  #command: RunningCommand | undefined;
  #isKilled = false;

  /** It starts once `replaced` is gone, because that may hold its ports. */
  constructor(plan: ProcessPlan, replaced: ContainerProcess | undefined) {
    this.#plan = plan;
    const restartCount = replaced ? replaced.status.restartCount + 1 : 0;
    this.status = {
      restartCount,
      ready: false,
      state: { waiting: { reason: 'ContainerCreating' } },
      lastState: {},
    };
    this.over = Promise.resolve(replaced?.over).then(async () => {
      this.previousLog = replaced?.previousLog;
      await this.#keepRunning();
      this.isOver = true;
      plan.onChange();
    });
  }

  get stdin(): Writable | undefined {
    return this.#command?.stdin;
  }

  /** SIGTERM, and SIGKILL after the Pod's grace period. */
  stop(): void {
    this.#stopping.abort();
    this.#command?.stop();
  }

  kill(): void {
    this.#isKilled = true;
    this.#stopping.abort();
    this.#command?.kill();
  }

  #report(changes: Partial<ProcessStatus>): void {
    this.status = { ...this.status, ...changes };
    this.#plan.onChange();
  }

  async #keepRunning(): Promise<void> {
    const { signal } = this.#stopping;
    const pause = (ms: number) => sleep(ms, undefined, { signal }).catch(ignore);
    const { restartPolicy } = this.#plan;
    let crashes = 0;
    while (!signal.aborted) {
      this.#command = await this.#plan.start().catch((error: Error) => this.#cannotStart(error));
      if (!this.#command) {
        await pause(RETRY_MS);
        continue;
      }
      const began = Date.now();
      const { status, description } = await this.#run(this.#command);
      const state = exited(status, timestamp(began), Date.now());
      if (status !== 0 && !signal.aborted) this.#plan.onFailure(description, this.log);
      if (signal.aborted || restartPolicy === 'Never' || (restartPolicy === 'OnFailure' && status === 0))
        return this.#report({ ready: false, state });
      if (Date.now() - began > STABLE_MS) crashes = 0;
      const waiting = { reason: 'CrashLoopBackOff', message: 'back-off restarting failed container' };
      this.#report({ ready: false, state: { waiting }, lastState: state });
      if (crashes++ > 0) await pause(Math.min(RETRY_MS * 2 ** (crashes - 2), MAX_BACK_OFF_MS));
      if (!signal.aborted) this.status = { ...this.status, restartCount: this.status.restartCount + 1 };
    }
  }

  #cannotStart({ message }: Error): undefined {
    if (!this.#stopping.signal.aborted) this.#plan.onFailure(`cannot start: ${message}`);
    this.#report({ state: { waiting: { reason: 'CreateContainerConfigError', message } } });
  }

  async #run(command: RunningCommand): RunningCommand['gone'] {
    const running = new AbortController();
    setMaxListeners(0, running.signal);
    const log = (this.log = new Log(running.signal));
    for (const name of ['stdout', 'stderr'] as const)
      command[name].on('data', (bytes: Buffer) => log.append(name, bytes));
    if (!this.#plan.takesInput) command.stdin.end();
    if (this.#isKilled) command.kill();
    else if (this.#stopping.signal.aborted) command.stop();

    this.#report({ state: { running: { startedAt: timestamp(Date.now()) } } });
    this.#plan.attend((ready) => this.#report({ ready }), running.signal);
    const exit = await command.gone;
    await Promise.race([command.drained, sleep(DRAIN_MS, undefined, { signal: running.signal })]);
    command.hangUp();
    running.abort();
    this.previousLog = log;
    return exit;
  }
}
