import { isDeepStrictEqual } from 'node:util';
import { abortedError, codeOf, explain, hasCode } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import { type LaunchCause, someOf } from '../base/launch-cause.js';
import type { Exit, ProcessExit } from '../base/processes/child.js';
import { type Group, startGroup } from '../base/processes/group.js';
import type { Hints } from './hints.js';
import type { Launcher, Prepared } from './launcher.js';
import { type Effect, type Event, INITIAL_STATE, type State, step } from './machine.js';
import type { Output } from './output.js';
import { LoopWarner } from './restart-loops.js';
import type { Watcher } from './watcher/watcher.js';

export interface DriverOptions {
  readonly launcher: Launcher;
  /** Without a watcher, an exit ends the loop. */
  readonly watcher: Watcher | undefined;
  /** As a kubelet does: each exit that we did not ask for, even with status 0, is followed by a start. */
  readonly restartsAlways?: boolean | undefined;
  /** A first build that fails is logged, and a save is awaited. Otherwise it ends the loop. */
  readonly awaitsGoodBuild: boolean;
  /** Called for each exit that we did not ask for, after the last of its output. */
  readonly onExit?: ((exit: ProcessExit) => void) | undefined;
  readonly output: Promise<Output>;
  readonly hints: Hints;
}

/** How a change ended: with a new operator, or with the reason that there is none. */
export type Outcome =
  | { readonly started: true }
  | { readonly started: false; readonly error: unknown; readonly isFatal: boolean };

const BUSY = new Set<State['phase']>(['building', 'stopping', 'halting', 'starting']);

const closedEarly = (): Outcome => ({ started: false, error: abortedError(), isFatal: true });

function isSameLaunch(one: Prepared, other: Prepared): boolean {
  const essence = ({ command: { program, args, cwd, digest }, env }: Prepared) => ({
    program,
    args,
    cwd,
    digest,
    env,
  });
  return !!one.command.digest && isDeepStrictEqual(essence(one), essence(other));
}

/** The one owner of the operator's process. It carries out what the state machine decides. */
export class Driver {
  readonly #options: DriverOptions;
  readonly #loops: LoopWarner;
  #state = INITIAL_STATE;
  #launch: Prepared | undefined;
  /** What the operator was started from. Nothing once the user has asked for a restart, which nothing equals. */
  #running: Prepared | undefined;
  #group: Promise<Group> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isFirstAttempt = true;
  /** Changes that no good build has seen. */
  #unbuilt = new Set<string>();
  /** Changes that the operator does not have yet. */
  readonly #unstarted = new Set<string>();
  /** Callers of `change` that wait for the next build to begin, and those whose build has begun. */
  #queued: ((outcome: Outcome) => void)[] = [];
  #waiting: ((outcome: Outcome) => void)[] = [];
  #onStep: (() => void)[] = [];
  #status = 0;
  #finish: ((status: number) => void) | undefined;
  /** The status of an operator that ended the loop by itself; otherwise 0. */
  readonly finished = new Promise<number>((resolve) => (this.#finish = resolve));

  constructor(options: DriverOptions) {
    this.#options = options;
    this.#loops = new LoopWarner(options.launcher.logger);
  }

  /** Builds and restarts. No paths means that the user asked for it. */
  change(paths: readonly string[] = []): Promise<Outcome> {
    if (this.#isClosing) return Promise.resolve(closedEarly());
    if (paths.length > 0) this.#options.launcher.logger.info(`${someOf(paths)} changed`);
    else this.#running = undefined;
    this.#loops.changed(paths);
    for (const path of paths) this.#unbuilt.add(path);
    const outcome = new Promise<Outcome>((resolve) => this.#queued.push(resolve));
    this.#send({ type: 'changed' });
    return outcome;
  }

  close(): void {
    this.#send({ type: 'close' });
  }

  kill(): void {
    this.close();
    this.#options.launcher.builder.cancel('kill');
    this.#withGroup((group) => group.kill());
  }

  /** Resolves when the operator is gone. It stays down until `resume` or a change. */
  async halt(how: 'stop' | 'kill'): Promise<void> {
    await this.#until(() => !BUSY.has(this.#state.phase));
    if (how === 'kill') this.#withGroup((group) => group.kill());
    this.#send({ type: 'halt' });
    await this.#until(() => this.#state.phase !== 'halting');
  }

  /** Starts the last build again, unless an operator runs. */
  async resume(): Promise<Outcome> {
    await this.#until(() => !BUSY.has(this.#state.phase) && this.#state.phase !== 'backoff');
    if (this.#isClosing || this.#unbuilt.size > 0 || !this.#launch) return this.change();
    if (this.#state.phase !== 'idle') return { started: true };
    const outcome = new Promise<Outcome>((resolve) => this.#waiting.push(resolve));
    this.#send({ type: 'resume' });
    return outcome;
  }

  async #until(holds: () => boolean): Promise<void> {
    while (!holds()) await new Promise<void>((resolve) => this.#onStep.push(resolve));
  }

  get #isClosing(): boolean {
    return this.#state.phase === 'closing' || this.#state.phase === 'closed';
  }

  #send(event: Event): void {
    const { state, effects } = step(this.#state, event);
    this.#state = state;
    for (const effect of effects) this.#perform(effect);
    for (const wake of this.#onStep.splice(0)) wake();
  }

  #perform(effect: Effect): void {
    switch (effect.type) {
      case 'build':
        return void this.#build();
      case 'interruptBuild':
        return this.#options.launcher.builder.interrupt([...this.#unbuilt]);
      case 'keep':
        this.#options.launcher.logger.info('the program is the same, so it keeps running');
        this.#unstarted.clear();
        return this.#report({ started: true });
      case 'cancelBuild':
        return this.#options.launcher.cancel();
      case 'start':
        return void this.#operate();
      case 'stop':
        return this.#withGroup((group) => group.stop());
      case 'wait':
        this.#options.launcher.logger.info(
          `restarting in ${effect.ms / 1000} s${this.#options.watcher ? ', or at the next save' : ''}`,
        );
        this.#timer = setTimeout(() => this.#send({ type: 'waited' }), effect.ms);
        return;
      case 'awaitGoodBuild':
        return this.#options.launcher.logger.info(
          'not restarting, because the last build failed; waiting for a good build',
        );
      case 'cancelWait':
        return clearTimeout(this.#timer);
      case 'finish':
        this.#waiting.push(...this.#queued.splice(0));
        this.#report(closedEarly());
        return this.#finish?.(this.#status);
    }
  }

  #withGroup(action: (group: Group) => void): void {
    this.#group?.then(action, ignore);
  }

  #report(outcome: Outcome): void {
    for (const resolve of this.#waiting.splice(0)) resolve(outcome);
  }

  #causeOf(paths: readonly string[]): LaunchCause {
    if (!this.#launch) return { type: 'start' };
    return paths.length > 0 ? { type: 'saved', paths } : { type: 'asked' };
  }

  async #build(): Promise<void> {
    const { launcher, watcher } = this.#options;
    const changed = [...this.#unbuilt];
    this.#unbuilt = new Set();
    this.#waiting.push(...this.#queued.splice(0));
    for (const path of changed) this.#unstarted.add(path);
    const cause = this.#causeOf(changed);
    let failure: { error: unknown } | undefined;
    try {
      this.#launch = await launcher.prepare(cause, watcher);
    } catch (error) {
      failure = { error };
    }
    const wasInterrupted =
      codeOf(failure?.error) === 'ABORTED' && this.#state.phase === 'building' && this.#state.stale;
    if (!wasInterrupted) this.#loops.built(changed, this.#unbuilt);
    if (failure) {
      // The next build must also cover these, or it would skip the generators.
      for (const path of changed) this.#unbuilt.add(path);
      if (!wasInterrupted) this.#fail(failure.error);
    }
    const isSame = cause.type === 'saved' && !!this.#running && isSameLaunch(this.#running, this.#launch!);
    this.#send({ type: 'built', ok: !failure, isSame });
  }

  async #operate(): Promise<void> {
    const { launcher, output, hints } = this.#options;
    this.#running = this.#launch;
    const { logger, graceMs, watchdog } = launcher;
    const { command, env } = this.#launch!;
    const onOverdue = () =>
      logger.warn(`the operator did not stop within ${graceMs / 1000} s (--grace), so it is killed`);
    // Our stdin is for our own keys.
    this.#group = output.then(({ stdio }) =>
      startGroup(command, {
        env,
        stdio: ['ignore', ...stdio],
        watchdog,
        ...(command.graceMs === undefined ? { graceMs, onOverdue } : { graceMs: command.graceMs }),
      }),
    );
    let group: Group;
    try {
      group = await this.#group;
    } catch (error) {
      this.#fail(error);
      return this.#send({ type: 'exited', ok: false, ranMs: 0 });
    }
    const startedAt = performance.now();
    logger.info(`started the operator (pid ${group.process.pid})`, { pid: group.process.pid });
    const saves = this.#unstarted.size > 0 ? `: ${someOf([...this.#unstarted])}` : '';
    launcher.events.emit('mark', this.#isFirstAttempt ? 'start' : `restart${saves}`);
    this.#unstarted.clear();
    this.#isFirstAttempt = false;
    launcher.events.emit('started');
    this.#loops.started();
    this.#report({ started: true });
    this.#send({ type: 'started' });

    const exit = await group.gone;
    const ranMs = performance.now() - startedAt;
    const wasAskedFor = ['stopping', 'halting'].includes(this.#state.phase) || this.#isClosing;
    await (await output).drain();
    if (!wasAskedFor) this.#noteExit(exit);
    hints.exited(!wasAskedFor && exit.status !== 0);
    await launcher.afterExit();
    this.#send({ type: 'exited', ok: exit.status === 0 && !this.#options.restartsAlways, ranMs });
  }

  /** For an exit that we did not ask for. */
  #noteExit({ code, signal, status, description }: Exit): void {
    const { launcher, watcher, onExit, restartsAlways } = this.#options;
    launcher.events.emit('died', { code, signal });
    onExit?.({ code, signal });
    const message = `the operator ${description}`;
    launcher.events.emit('mark', message);
    if (status !== 0 || restartsAlways) launcher.logger.warn(message);
    else launcher.logger.info(watcher ? `${message}; waiting for a change` : message);
    if (watcher || restartsAlways) return;
    this.#status = status;
    this.close();
  }

  /** A failure that ends the loop before the first start is the caller's to report. */
  #fail(error: unknown): void {
    if (this.#isClosing) return;
    const { launcher, watcher } = this.#options;
    const isBuildFailure = hasCode(error, 'COMMAND_FAILED');
    const isFatal = this.#isFirstAttempt && !(isBuildFailure && watcher && this.#options.awaitsGoodBuild);
    this.#isFirstAttempt = false;
    this.#report({ started: false, error, isFatal });
    const isOperatorUp = this.#state.phase === 'building' && this.#state.previous === 'up';
    if (isFatal || (!watcher && !isOperatorUp)) {
      this.#status = 1;
      this.close();
    }
    if (isFatal) return;
    launcher.logger.error(explain(error));
    if (isOperatorUp) launcher.logger.info('the previous operator keeps running');
    else if (this.#state.phase === 'building') launcher.logger.info('waiting for a change and a good build');
  }
}
