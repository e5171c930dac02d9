import { invalidOption } from '../base/errors.js';
import type { GroupSignals } from '../base/processes/group-signals.js';
import { withEntryOfPath } from './child-hooks.js';
import type { Invocation } from './command.js';
import { joinAsOperator, joinWhatRuns } from './join.js';
import { confirmForCommand } from './last-cluster.js';
import { runOnce } from './run-once.js';
import { withGroupSignals } from './signals.js';
import { settingsOfCommand, settingsOfOperator } from './unasked-changes.js';

async function runOperator(given: Invocation, signals: GroupSignals): Promise<number> {
  const { runRestarting } = await import('./run-restarting.js');
  const invocation = withEntryOfPath(given);
  const joined = await joinAsOperator(invocation);
  const settings = await settingsOfOperator({ ...invocation, settings: joined.settings });
  return runRestarting({ ...invocation, settings }, signals, joined);
}

async function runCommand(invocation: Invocation, signals: GroupSignals): Promise<number> {
  // `watch` in the file is meant for the project's operator, and must not make `run -- kubectl` repeat.
  if (Array.isArray(invocation.flags.watch)) {
    const { runRestarting } = await import('./run-restarting.js');
    const joined = await joinAsOperator(invocation);
    const settings = settingsOfCommand({ ...invocation, settings: joined.settings }, !!joined.sharedSandbox);
    return runRestarting({ ...invocation, settings }, signals, joined);
  }
  const { launchCommand } = await import('../session/command.js');
  const settings = settingsOfCommand({ ...invocation, settings: await joinWhatRuns(invocation) });
  return runOnce({ ...invocation, settings }, signals, async (options, hooks) => {
    await confirmForCommand(invocation, options.signal);
    return launchCommand(invocation.rest, { ...options, keepCalls: 0 }, hooks);
  });
}

export default async function run(invocation: Invocation): Promise<number> {
  const { operator, rest, settings } = invocation;
  const isCommand = operator === undefined && rest.length > 0;
  if (!isCommand && !(operator ?? settings.operator ?? settings.operators)) {
    throw invalidOption(
      'run needs an operator or a command',
      'Try `kdevproxy run ./operator`, or `kdevproxy run -- kubectl get ns`.',
    );
  }
  return withGroupSignals((signals) => (isCommand ? runCommand : runOperator)(invocation, signals));
}
