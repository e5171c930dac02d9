import { once, setMaxListeners } from 'node:events';
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../../base/ignore.js';
import type { Group } from '../../../base/processes/group.js';
import { exited, type ProcessStatus, timestamp } from '../pod-status.js';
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
  start(): Promise<Group>;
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
  #group: Group | undefined;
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

  get stdin(): Writable | null | undefined {
    return this.#group?.process.stdin;
  }

  /** SIGTERM, and SIGKILL after the Pod's grace period. */
  stop(): void {
    this.#stopping.abort();
    this.#group?.stop();
  }

  kill(): void {
    this.#isKilled = true;
    this.#stopping.abort();
    this.#group?.kill();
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
      this.#group = await this.#plan.start().catch((error: Error) => this.#cannotStart(error));
      if (!this.#group) {
        await pause(RETRY_MS);
        continue;
      }
      const began = Date.now();
      const { status, description } = await this.#run(this.#group);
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

  async #run(group: Group): Group['gone'] {
    const { process: child } = group;
    const running = new AbortController();
    setMaxListeners(0, running.signal);
    const log = (this.log = new Log(running.signal));
    for (const name of ['stdout', 'stderr'] as const)
      child[name]!.on('data', (bytes: Buffer) => log.append(name, bytes));
    const drained = once(child, 'close').catch(ignore);
    child.stdin!.on('error', ignore);
    if (!this.#plan.takesInput) child.stdin!.end();
    if (this.#isKilled) group.kill();
    else if (this.#stopping.signal.aborted) group.stop();

    this.#report({ state: { running: { startedAt: timestamp(Date.now()) } } });
    this.#plan.attend((ready) => this.#report({ ready }), running.signal);
    const exit = await group.gone;
    await Promise.race([drained, sleep(DRAIN_MS, undefined, { signal: running.signal })]);
    for (const pipe of child.stdio) pipe?.destroy();
    running.abort();
    this.previousLog = log;
    return exit;
  }
}
