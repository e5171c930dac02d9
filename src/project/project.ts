import { resolve } from 'node:path';
import { listOf, type OneOrMany } from '../base/options/options.js';
import type { Environment } from '../base/processes/programs.js';
import type { Plan } from '../runner/plan.js';
import { detect } from './detect.js';
import { entriesOf } from './entries.js';
import type { OperatorEntry, ProjectOptions } from './options.js';
import type { OwnDeployment } from './own-deployment.js';
import { withProjectSettings } from './settings.js';

/** Puts a question to the user, and gives the index of the answer. */
export type Chooser = (question: string, choices: readonly string[]) => Promise<number>;

export interface Surroundings {
  /** With the user's entries, since they may change PATH. */
  readonly env: Environment;
  /** The folder of kdevproxy.yaml, if one was read. */
  readonly home?: string | undefined;
  /** Only on a terminal. Without it, a project that leaves a choice is refused with the choices. */
  readonly choose?: Chooser | undefined;
}

/** The options that bear on what is worked out. */
export interface Given extends ProjectOptions {
  readonly crds?: OneOrMany | undefined;
  readonly webhooks?: string | undefined;
  readonly controllers?: boolean | undefined;
  readonly sandbox?: boolean | undefined;
  readonly deployment?: string | undefined;
  readonly namespace?: string | undefined;
  readonly watch?: boolean | OneOrMany | undefined;
}

export interface Program {
  /** Its key in `operators`. */
  readonly name: string | undefined;
  readonly plan: Plan;
  /** Nothing leaves them to the Deployment that the user named. `$(NAME)` stands for a variable of the child. */
  readonly args: readonly string[] | undefined;
  /** These follow `args`, or the Deployment's. */
  readonly addedArgs: readonly string[];
  /** What the project states. They win over the shell's and the Deployment's, and the user's win over them. */
  readonly variables: Readonly<Record<string, string>>;
  /** Only on a sandbox, and only if the user named none. */
  readonly ownDeployment: OwnDeployment | undefined;
  /** Its entry in `operators`, which wins over the options of the whole run. */
  readonly entry: OperatorEntry;
}

export interface Project {
  readonly programs: readonly Program[];
  /** Options that the user left open. */
  readonly workedOut: Pick<Given, 'crds' | 'webhooks' | 'controllers'>;
  /** What was taken from where. */
  readonly lines: readonly string[];
}

/**
 * Works out what to run. `named` is a file, a folder, or a command with its arguments. It changes no file, and
 * calls no cluster.
 */
export async function workOutProject(
  named: OneOrMany | undefined,
  given: Given,
  { env, home }: Surroundings,
): Promise<Project> {
  const base = resolve(home ?? '');
  const isWhole = named === undefined || (typeof named === 'string' && resolve(named) === base);
  const operator = isWhole ? (given.operator ?? named ?? base) : named;
  const listed = isWhole ? entriesOf(given, base) : [];
  const entries: [string | undefined, OperatorEntry][] = listed.length > 0 ? listed : [[undefined, {}]];
  const programs: Program[] = [];
  for (const [name, entry] of entries) {
    const options = { ...given, ...entry };
    const plan = await detect(entry.operator ?? operator, {
      ...options,
      buildFlags: listOf(options.buildFlags),
      env,
      hasBuild: !!options.build,
      hasWatch: typeof given.watch !== 'boolean' && listOf(given.watch).length > 0,
    });
    const args = options.args === undefined ? undefined : listOf(options.args);
    const addedArgs = listOf(given.addArg);
    programs.push({ name, plan, args, addedArgs, variables: {}, ownDeployment: undefined, entry });
  }
  const { options, workedOut } = await withProjectSettings(operator, given);
  const pairs = Object.entries(options).filter(([key]) => workedOut.has(key));
  return { programs, workedOut: Object.fromEntries(pairs), lines: [] };
}
