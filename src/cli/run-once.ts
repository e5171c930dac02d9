import { isatty } from 'node:tty';
import { CleanupStack } from '../base/cleanup.js';
import type { GroupSignals } from '../base/processes/group-signals.js';
import type { CommandHooks, RunningCommand } from '../session/command.js';
import type { RunOptions } from '../session/run-options.js';
import { hooksFor, offerUntilClosed, withChecks } from './child-hooks.js';
import type { Invocation } from './command.js';
import { HeldLog } from './held-log.js';
import { hurries, onSignals, statusForSignal, STOP_SIGNALS } from './signals.js';

type Launch = (options: RunOptions, hooks: CommandHooks) => Promise<RunningCommand>;

/** Gives the terminal and the signals to a command, and gives its status. */
export async function runOnce(
  invocation: Invocation,
  signals: GroupSignals,
  launch: Launch,
): Promise<number> {
  const { settings, terminal } = invocation;
  const starting = new AbortController();
  let command: RunningCommand | undefined;
  onSignals([...STOP_SIGNALS, 'SIGQUIT'], signals, (name, groupHasIt) => {
    if (command) {
      if (!groupHasIt) command.kill(name);
    } else if (starting.signal.aborted && hurries(name)) process.exit(statusForSignal(name));
    else starting.abort(statusForSignal(name));
  });
  const logger = new HeldLog(settings.logger);
  function beforeStart(): void {
    terminal.hold();
    if (isatty(process.stderr.fd)) logger.share();
  }
  return CleanupStack.during(async (cleanup) => {
    cleanup.use(logger);
    const hooks = hooksFor(invocation, starting.signal, ({ sandbox }) => {
      // Scripts may run side by side, and one must not lose its cluster when another ends.
      if (terminal.canPrompt) offerUntilClosed(sandbox?.kubeconfigPath, invocation, cleanup);
    });
    command = await launch({ ...settings, logger, signal: starting.signal }, { ...hooks, beforeStart });
    return withChecks(await command.done, command.proxy);
  });
}
