import { mkdtempSync } from 'node:fs';
import type { LaunchCause } from '../base/launch-cause.js';
import { type Logger, onceEach } from '../base/logger.js';
import type { Command, Environment } from '../base/processes/programs.js';
import type { Watchdog } from '../base/processes/watchdog.js';
import type { Workspace } from '../base/processes/workspace.js';
import { Builder } from './builder.js';
import { foreignKubeconfig } from './environment/environment.js';
import type { RunEvents } from './events.js';
import type { Plan } from './plan.js';
import type { WatchRoot } from './watcher/ignore-rules.js';
import type { Watcher } from './watcher/watcher.js';

const DEFAULT_GRACE_SECONDS = 10;

/** What is to be built and started. */
export interface Program {
  readonly plan: Plan;
  /** With none, those of the Deployment are taken. */
  readonly args: readonly string[];
  /** They go after the others, wherever those came from. */
  readonly addedArgs?: readonly string[] | undefined;
  /** They win over the Deployment's, and yield to the user's. */
  readonly variables?: Environment | undefined;
  /** Goes round all else, such as a way into a network namespace. */
  readonly enclosure?: readonly string[] | undefined;
}

export interface Occasion {
  readonly cause: LaunchCause;
  /** Aborted when the run is ending. */
  readonly signal: AbortSignal;
}

/** What a proxy does for each operator that is started behind it, by us or by an IDE. */
export interface Launches {
  /** Files whose change calls for another launch, and files that we write, which do not. */
  readonly inputs: readonly WatchRoot[];
  readonly outputs: readonly string[];
  /** The variables of a build: they lead to the proxy, but have nothing that features add. */
  buildEnvironment(): Promise<Environment>;
  /** `wrapper` is a program with its arguments, to which the operator's whole command is appended. */
  prepare(
    program: Pick<Program, 'args' | 'variables'>,
    occasion: Occasion,
  ): Promise<{
    readonly args: readonly string[];
    readonly wrapper: readonly string[];
    readonly env: Environment;
  }>;
  /** Call it when a child is dead. */
  readonly afterExit: () => Promise<void>;
}

/** The proxy that a program runs behind. It may still be starting. */
export interface Host {
  readonly logger: Logger;
  readonly events: RunEvents;
  readonly workspace: Workspace;
  readonly kubeconfigPath: string;
  readonly launches: Launches;
  /** Resolves when it serves. */
  readonly ready: Promise<unknown>;
}

export interface LaunchOptions {
  readonly build?: string | undefined;
  readonly grace?: number | undefined;
}

/** A child that is ready to be started. */
export interface Prepared {
  readonly command: Command;
  readonly env: Environment;
}

/** All that stays up while one program's children come and go. */
export interface Launcher extends Pick<Host, 'logger' | 'events'>, Pick<Launches, 'afterExit'> {
  readonly watchdog: Watchdog;
  readonly graceMs: number;
  /** For this program's own files. */
  readonly folder: string;
  readonly builder: Builder;
  /** Builds, and lets the features prepare the launch. */
  prepare(cause: LaunchCause, watcher?: Watcher): Promise<Prepared>;
  /** Makes `prepare` give up, now and from now on. */
  readonly cancel: () => void;
}

export function launcherFor(program: Program, host: Host, options: LaunchOptions): Launcher {
  const { plan, addedArgs = [], enclosure = [] } = program;
  const { logger, events, workspace, launches } = host;
  const { build, grace = DEFAULT_GRACE_SECONDS } = options;
  const watchdog = workspace.watchdog();
  const graceMs = grace * 1000;
  // Each program has its own, since several can come from one module.
  const folder = mkdtempSync(`${workspace.folder('bin')}/`);
  const builder = new Builder({
    plan,
    build,
    folder,
    graceMs,
    watchdog,
    logger,
    events,
  });
  const cancelled = new AbortController();
  const warn = onceEach(logger);

  async function prepare(cause: LaunchCause, watcher?: Watcher): Promise<Prepared> {
    // The user's own command may call the cluster. A compiler does not, and works while the proxy starts.
    if (build) await host.ready;
    const built = await builder.build(await launches.buildEnvironment(), cause, watcher);
    await host.ready;
    const { wrapper, args, env } = await launches.prepare(program, { cause, signal: cancelled.signal });
    const allArgs = [...built.args, ...args, ...addedArgs];
    const foreign = foreignKubeconfig(allArgs, host.kubeconfigPath);
    if (foreign) {
      warn(
        `the arguments name another kubeconfig, ${foreign}: calls made with it do not go through the proxy. Leave it out, or write '$(KUBECONFIG)' for its path.`,
      );
    }
    const [first, ...rest] = [...enclosure, ...wrapper, built.program, ...allArgs];
    return { command: { ...built, program: first!, args: rest }, env };
  }

  function cancel(): void {
    cancelled.abort();
    builder.cancel();
  }

  return {
    logger,
    events,
    watchdog,
    graceMs,
    folder,
    builder,
    prepare,
    cancel,
    afterExit: launches.afterExit,
  };
}
