import { invalidOption } from '../base/errors.js';
import type { OneOrMany } from '../base/options/options.js';
import { type Program, workOutProject } from '../project/project.js';
import { checkWatchPaths } from '../runner/edit-loop.js';
import { type EntryReader, entryReader, userEnvironment } from '../runner/environment/entries.js';
import { OutputTail } from '../runner/operator-log.js';
import type { Proxy } from './api.js';
import { launch, type LaunchRequest, type Member } from './launch.js';
import { type InLibrary, preparedFormOf, separateSandbox } from './lifetimes.js';
import { checkLibraryOptions, refuseUnusedOptions } from './options.js';
import type { RunHooks, RunOptions } from './run-options.js';
import type { RunningOperator } from './running-operator.js';

export interface OperatorOptions extends InLibrary<RunOptions> {
  /** A proxy from `startProxy` to run behind, in place of a new one. It stays open after the operator. */
  readonly proxy?: Proxy | undefined;
}

function memberOf(
  program: Program,
  named: OneOrMany | undefined,
  given: RunOptions,
  readShared: EntryReader,
): Member {
  const { args, entry } = program;
  const readOwn = entryReader({ env: entry.env });
  const readGiven = entryReader({ env: given.env });
  const { build, deployment, container } = entry;
  return {
    ...program,
    args: args ?? [],
    isWholeCommand: typeof named === 'object' || args !== undefined,
    // An entry's variables win over those of the whole file, and -e wins over both.
    readEntries: async () => new Map([...(await readShared()), ...(await readOwn()), ...(await readGiven())]),
    options: Object.fromEntries(
      Object.entries({ build, deployment, container }).filter(([, value]) => value),
    ),
  };
}

/** Works out which programs the path or the command stands for, and what the project adds to the options. @internal */
export async function planOperator(
  named: OneOrMany | undefined,
  given: RunOptions,
  hooks: RunHooks,
  // One for the whole run, because a pipe can be read only once.
  readEntries = entryReader({ ...given, configEnv: hooks.configEnv }),
): Promise<Pick<LaunchRequest, 'members' | 'options' | 'workedOut' | 'hooks'>> {
  checkLibraryOptions(given);
  const { home, choose, isGuest } = hooks;
  const env = await userEnvironment(readEntries);
  const project = await workOutProject(named, given, { env, home, choose });
  checkWatchPaths(given);
  if (project.programs.length > 1 && given.deployment) {
    throw invalidOption(
      '--deployment is the place of one program, and this project has several',
      'Give `deployment` in each entry of `operators`, or choose one with --only.',
    );
  }
  for (const line of project.lines) given.logger?.info(line);
  const added = Object.entries(project.workedOut).filter(([key]) => !(isGuest && key === 'webhooks'));
  return {
    members: project.programs.map((program) => memberOf(program, named, given, readEntries)),
    options: { ...given, ...Object.fromEntries(added) },
    workedOut: new Set(added.map(([key]) => key)),
    hooks,
  };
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
  return (await launch({ ...planned, proxy, output: new OutputTail(), awaitsGoodBuild: false })).operator;
}
