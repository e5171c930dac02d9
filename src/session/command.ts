import { blameAbort, onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { abortedError } from '../base/errors.js';
import { listOf } from '../base/options/options.js';
import { startChild } from '../base/processes/child.js';
import { commandPlan } from '../project/file.js';
import { entryReader, userEnvironment } from '../runner/environment/entries.js';
import { launcherFor } from '../runner/launcher.js';
import type { Plan } from '../runner/plan.js';
import type { Proxy } from './api.js';
import { hostOnNewProxy, type SeatHost } from './host.js';
import { type InLibrary, separateSandbox } from './lifetimes.js';
import { checkLibraryOptions, refuseUnusedOptions } from './options.js';
import type { RunHooks, RunOptions } from './run-options.js';

export interface RunningCommand {
  /** Closed by the time that `done` resolves. */
  readonly proxy: Proxy;
  /** The command's exit status, or 128+n for a signal, once everything is cleaned up. */
  readonly done: Promise<number>;
  kill(signal?: NodeJS.Signals): void;
}

/** @internal */
export interface CommandHooks extends RunHooks {
  /** Called when the logins are done, just before the command gets the terminal. */
  readonly beforeStart?: (() => void) | undefined;
}

/** Checks that the program is there. @internal */
export async function planCommand(argv: readonly string[], options: RunOptions, { configEnv }: RunHooks) {
  checkLibraryOptions(options);
  const readEntries = entryReader({ ...options, configEnv });
  const env = await userEnvironment(readEntries);
  return { readEntries, plan: commandPlan(argv, { env, hasBuild: !!options.build, hasWatch: false }) };
}

/** Runs the command once, and then unwinds `cleanup`. @internal */
export async function runToEnd(
  plan: Plan,
  host: SeatHost,
  options: RunOptions & Pick<CommandHooks, 'beforeStart'>,
  cleanup: CleanupStack,
): Promise<RunningCommand> {
  const { signal } = options;
  const { proxy, sandbox } = await host.ready;
  // So that a project's envtest suite runs as it is.
  const variables =
    sandbox && !process.env['KUBEBUILDER_ASSETS'] ? { KUBEBUILDER_ASSETS: sandbox.assetsFolder } : {};
  const launcher = launcherFor(
    { plan, args: [], addedArgs: listOf(options.addArg), variables },
    host,
    options,
  );
  cleanup.defer(onAbort(signal, launcher.cancel));
  const { command, env } = await launcher.prepare({ type: 'start' }).catch(blameAbort(signal));
  if (signal?.aborted) throw abortedError(signal);

  options.beforeStart?.();
  // It stays in our process group, which is how it keeps the terminal.
  const child = await startChild(command, env, { stdio: 'inherit' }, launcher.watchdog);
  void child.exited.then(child.release);
  cleanup.defer(launcher.afterExit);
  const kill = (name?: NodeJS.Signals) => void child.process.kill(name);
  cleanup.defer(
    onAbort(signal, () => {
      kill('SIGTERM');
      const timer = setTimeout(kill, launcher.graceMs, 'SIGKILL');
      void child.exited.then(() => clearTimeout(timer));
    }),
  );
  const done = child.exited.then(({ status }) => cleanup.close().then(() => status));
  return { proxy, done, kill };
}

/** @internal */
export function launchCommand(
  argv: readonly string[],
  options: RunOptions,
  hooks: CommandHooks,
): Promise<RunningCommand> {
  return CleanupStack.guard(async (cleanup) => {
    const { plan, readEntries } = await planCommand(argv, options, hooks);
    const circumstances = { ...hooks, hasGenerator: Boolean(options.build) };
    const host = await hostOnNewProxy(options, { child: 'command', readEntries }, circumstances, cleanup);
    return runToEnd(plan, host, { ...options, beforeStart: hooks.beforeStart }, cleanup);
  });
}

/** Starts a proxy and runs a command behind it, once, on this process's stdin, stdout and stderr. */
export async function runCommand(
  argv: readonly string[],
  given: InLibrary<RunOptions> = {},
): Promise<RunningCommand> {
  refuseUnusedOptions(given, 'args', 'operator', 'operators', 'only', 'buildFlags');
  const { options, sharedSandbox } = separateSandbox(given);
  return launchCommand(argv, options, { sharedSandbox });
}
