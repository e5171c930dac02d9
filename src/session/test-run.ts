import { CleanupStack } from '../base/cleanup.js';
import type { Call } from '../kube/call.js';
import { OutputTail } from '../runner/operator-log.js';
import { type CommandHooks, planCommand, type RunningCommand, runToEnd } from './command.js';
import { hostBeside } from './host.js';
import { launch } from './launch.js';
import { planOperator } from './operator.js';
import type { RunOptions } from './run-options.js';
import type { RunningOperator } from './running-operator.js';

/** What helps to tell why a test failed. */
export interface Evidence extends Pick<RunningOperator, 'exits' | 'output'> {
  readonly failedCalls: readonly Call[];
}

export interface TestHooks extends CommandHooks {
  readonly onFailure: (evidence: Evidence) => void;
}

/** Every operator asks for objects that are not there yet. */
const hasFailed = ({ verb, status }: Call) =>
  status === 0 || (status >= 400 && !(verb === 'get' && status === 404));

/**
 * Starts the operator, waits until it is at work, and runs the command beside it. `done` gives the command's
 * status, or 1 if that is 0 and the operator has died or a check has failed.
 */
export async function launchTest(
  named: string | undefined,
  argv: readonly string[],
  options: RunOptions,
  hooks: TestHooks,
): Promise<RunningCommand> {
  const { signal, grace, logger } = options;
  const { plan, readEntries } = await planCommand(argv, options, hooks);
  const { operator, proxy } = await launch({
    ...(await planOperator(named, { ...options, watch: false }, hooks, readEntries)),
    output: new OutputTail(),
    echoesOutput: false,
    restartsAlways: true,
    awaitsGoodBuild: false,
  });
  const { exits } = operator;
  const report = () =>
    hooks.onFailure({ exits, output: operator.output, failedCalls: operator.proxy.calls(hasFailed) });

  const command = await CleanupStack.guard(async (cleanup) => {
    cleanup.use(operator);
    await operator.ready({ signal });
    logger?.info('the operator is at work; running the command');
    const host = await hostBeside(
      proxy,
      { signal },
      { child: 'command', readEntries, isUnobserved: true },
      cleanup,
    );
    return runToEnd(plan, host, { signal, grace, beforeStart: hooks.beforeStart }, cleanup);
  }).catch((error: unknown) => {
    if (!signal?.aborted) report();
    throw error;
  });
  const done = command.done.then((own) => {
    const status = own || (exits.length + operator.proxy.failedChecks.length > 0 ? 1 : 0);
    if (status !== 0) report();
    return status;
  });
  return { ...command, done };
}
