import type { OneOrMany } from '../base/options/options.js';
import { detect } from '../project/detect.js';
import { withProjectSettings } from '../project/settings.js';
import { checkWatchPaths, givenWatchPaths } from '../runner/edit-loop.js';
import { entryReader, userEnvironment } from '../runner/environment/entries.js';
import { OutputTail } from '../runner/operator-log.js';
import type { Proxy } from './api.js';
import { launch, type LaunchRequest } from './launch.js';
import { type InLibrary, preparedFormOf, separateSandbox } from './lifetimes.js';
import { checkLibraryOptions, refuseUnusedOptions } from './options.js';
import type { RunHooks, RunOptions } from './run-options.js';
import type { RunningOperator } from './running-operator.js';

export interface OperatorSettings extends RunOptions {
  /** Passed to the operator. */
  readonly args?: readonly string[] | undefined;
}

export interface OperatorOptions extends InLibrary<OperatorSettings> {
  /** A proxy from `startProxy` to run behind, in place of a new one. It stays open after the operator. */
  readonly proxy?: Proxy | undefined;
}

/** Works out which programs the path or the command stands for, and what the project adds to the options. */
export async function planOperator(
  operator: OneOrMany,
  given: OperatorSettings,
  hooks: RunHooks,
): Promise<Pick<LaunchRequest, 'members' | 'options' | 'workedOut' | 'hooks'>> {
  checkLibraryOptions(given);
  const readEntries = entryReader({ ...given, configEnv: hooks.configEnv });
  const plan = await detect(operator, {
    ...given,
    env: await userEnvironment(readEntries),
    hasBuild: !!given.build,
    hasWatch: givenWatchPaths(given).length > 0,
  });
  checkWatchPaths(given);
  const argv = typeof operator === 'string' ? [] : operator;
  const member = {
    plan,
    args: given.args ?? [],
    argv,
    isWholeCommand: argv.length > 0,
    readEntries,
    options: {},
  };
  return { members: [member], hooks, ...(await withProjectSettings(operator, given)) };
}

/**
 * Runs an operator behind a proxy, and restarts it when it changes or crashes. `operator` is a file, a project
 * folder, or a command as a list. Resolves when it has started, and rejects if its first build fails.
 */
export async function startOperator(
  operator: OneOrMany,
  given: OperatorOptions = {},
): Promise<RunningOperator> {
  refuseUnusedOptions(given);
  const { proxy: running, ...rest } = given;
  const proxy = running && preparedFormOf(running, rest);
  const { options, sharedSandbox } = separateSandbox(rest);
  const planned = await planOperator(operator, options, { sharedSandbox });
  return launch({ ...planned, proxy, output: new OutputTail(), awaitsGoodBuild: false });
}
