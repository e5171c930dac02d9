import { text } from 'node:stream/consumers';
import { abortedError, KdevproxyError } from '../base/errors.js';
import type { Logger } from '../base/logger.js';
import { type Group, type GroupOptions, startGroup } from '../base/processes/group.js';
import type { Command } from '../base/processes/programs.js';
import { withoutDebuggers } from './environment/environment.js';
import type { RunEvents } from './events.js';
import type { BuildTools, Plan } from './plan.js';

const STDERR = 2;

export interface BuilderOptions extends Pick<GroupOptions, 'graceMs' | 'watchdog'> {
  readonly plan: Plan;
  /** The user's own command, which runs before the plan's steps. */
  readonly build: string | undefined;
  readonly folder: string;
  readonly logger: Logger;
  readonly events: RunEvents;
}

/** Runs build steps one after the other. Their output goes to stderr: stdout is the operator's. */
export class Builder {
  readonly #options: BuilderOptions;
  #group: Group | undefined;
  #isCancelled = false;
  /** Whether the last build ran any step, and so may have written files. */
  ranSteps = false;

  constructor(options: BuilderOptions) {
    this.#options = options;
  }

  async build(env: GroupOptions['env'], cause: BuildTools['cause']): Promise<Command> {
    const { plan, build, folder, logger } = this.#options;
    this.ranSteps = false;
    const capture = (label: string, command: Command) => this.#step(label, command, env, 'pipe');
    const run = async (label: string, command: Command) => {
      await this.#step(label, command, env, STDERR);
    };
    if (build) await run(build, { program: '/bin/sh', args: ['-c', build], cwd: process.cwd() });
    return plan.build({ cause, folder, logger, run, capture });
  }

  /** Ends the step that is running. No build starts afterwards. */
  cancel(how: 'stop' | 'kill' = 'stop'): void {
    this.#isCancelled = true;
    this.#group?.[how]();
  }

  async #step(
    label: string,
    command: Command,
    env: GroupOptions['env'],
    stdout: 'pipe' | number,
  ): Promise<string> {
    const { graceMs, watchdog, logger, events } = this.#options;
    if (this.#isCancelled) throw abortedError();
    this.ranSteps = true;
    logger.info(`building: ${label}`);
    events.emit('mark', `build: ${label}`);
    const group = await startGroup(command, {
      env: withoutDebuggers(env),
      stdio: ['ignore', stdout, STDERR],
      graceMs,
      watchdog,
    });
    this.#group = group;
    if (this.#isCancelled) group.stop();
    const [exit, output] = await Promise.all([
      group.gone,
      group.process.stdout ? text(group.process.stdout) : '',
    ]);
    if (this.#isCancelled) throw abortedError();
    if (exit.status === 0) return output;
    events.emit('mark', 'build failed');
    throw new KdevproxyError('COMMAND_FAILED', `the build failed: ${label} ${exit.description}`);
  }
}
