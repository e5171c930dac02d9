import { text } from 'node:stream/consumers';
import { abortedError, explain, KdevproxyError } from '../base/errors.js';
import type { Logger } from '../base/logger.js';
import { type Group, type GroupOptions, startGroup } from '../base/processes/group.js';
import type { Command } from '../base/processes/programs.js';
import { withoutDebuggers } from './environment/environment.js';
import type { RunEvents } from './events.js';
import type { BuildTools, Plan, StepOptions } from './plan.js';
import type { Watcher } from './watcher/watcher.js';

const STDERR = 2;

export interface BuilderOptions extends Pick<GroupOptions, 'graceMs' | 'watchdog'> {
  readonly plan: Plan;
  /** The user's own command, which runs before the plan's steps. */
  readonly build: string | undefined;
  readonly folder: string;
  readonly logger: Logger;
  readonly events: RunEvents;
}

/** One build, while it lasts. */
interface Build {
  readonly env: GroupOptions['env'];
  readonly watcher: Watcher | undefined;
  /** The steps that are running, with what each reads if it writes no source. */
  readonly steps: Map<Group, StepOptions['reads']>;
  hasWritten: boolean;
  /** Saves have come that call for another build. */
  isOutdated: boolean;
  isInterrupted: boolean;
}

/** Runs build steps. Their output goes to stderr: stdout is the operator's. */
export class Builder {
  readonly #options: BuilderOptions;
  #build: Build | undefined;
  #isCancelled = false;

  constructor(options: BuilderOptions) {
    this.#options = options;
  }

  /** The watcher is held while a step may write sources, and learns what the build has read. */
  async build(env: GroupOptions['env'], cause: BuildTools['cause'], watcher?: Watcher): Promise<Command> {
    const { plan, build: script, folder, logger } = this.#options;
    const build: Build = {
      env,
      watcher,
      steps: new Map(),
      hasWritten: false,
      isOutdated: false,
      isInterrupted: false,
    };
    this.#build = build;
    let readAt = Date.now();
    const step = async (
      stdout: 'pipe' | number,
      label: string,
      command: Command,
      options: StepOptions = {},
    ) => {
      if (!options.reads) {
        build.hasWritten = true;
        watcher?.hold();
      } else if (!options.isQuiet) {
        await this.#release(build);
        readAt = Date.now();
      }
      return this.#step(build, stdout, label, command, options);
    };
    const capture: BuildTools['capture'] = (...given) => step('pipe', ...given);
    const run: BuildTools['run'] = async (...given) => {
      await step(STDERR, ...given);
    };
    const tools = { cause, folder, logger, run, capture };
    const watchInputs = async () => plan.inputs && watcher?.include(await plan.inputs(tools), readAt);
    // Another program of the project may be running their generator.
    watcher?.hold();
    try {
      if (script) await run(script, { program: '/bin/sh', args: ['-c', script], cwd: process.cwd() });
      return await plan.build(tools);
    } finally {
      if (!this.#isCancelled) await this.#release(build);
      watchInputs().catch((error: unknown) =>
        logger.debug(`cannot list the build's inputs: ${explain(error)}`),
      );
    }
  }

  /** Makes the build fail as aborted, unless it is in the middle of work that these files do not spoil. */
  interrupt(paths: readonly string[]): void {
    const build = this.#build;
    if (!build) return;
    build.isOutdated = true;
    if ([...build.steps.values()].some((reads) => reads && paths.some(reads))) this.#giveUp(build);
  }

  /** Ends the steps that are running. No build starts afterwards. */
  cancel(how: 'stop' | 'kill' = 'stop'): void {
    this.#isCancelled = true;
    for (const group of this.#build?.steps.keys() ?? []) group[how]();
  }

  #giveUp(build: Build): void {
    build.isInterrupted = true;
    for (const [group, reads] of build.steps) if (reads) group.kill();
  }

  async #release(build: Build): Promise<void> {
    await build.watcher?.release(build.hasWritten);
    build.hasWritten = false;
  }

  async #step(
    build: Build,
    stdout: 'pipe' | number,
    label: string,
    command: Command,
    { reads, isQuiet }: StepOptions,
  ) {
    const { graceMs, watchdog, logger, events } = this.#options;
    if (reads && build.isOutdated) this.#giveUp(build);
    const isUnwanted = () => this.#isCancelled || (reads && build.isInterrupted);
    if (isUnwanted()) throw abortedError();
    if (!isQuiet) {
      logger.info(`building: ${label}`);
      events.emit('mark', `build: ${label}`);
    }
    const shown = isQuiet ? 'ignore' : STDERR;
    const group = await startGroup(command, {
      env: withoutDebuggers(build.env),
      stdio: ['ignore', stdout === 'pipe' ? stdout : shown, shown],
      graceMs,
      watchdog,
    });
    build.steps.set(group, reads);
    if (isUnwanted()) group.stop();
    const [exit, output] = await Promise.all([
      group.gone,
      group.process.stdout ? text(group.process.stdout) : '',
    ]);
    build.steps.delete(group);
    if (isUnwanted()) throw abortedError();
    if (exit.status === 0) return output;
    if (!isQuiet) events.emit('mark', 'build failed');
    throw new KdevproxyError('COMMAND_FAILED', `the build failed: ${label} ${exit.description}`);
  }
}
