import { dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { ignore } from '../base/ignore.js';
import { shellQuoted } from '../base/logger.js';
import { listOf, type OneOrMany } from '../base/options/options.js';
import type { Environment } from '../base/processes/programs.js';
import type { Plan } from '../runner/plan.js';
import { lookInto, planFor } from './detect.js';
import { entriesOf } from './entries.js';
import { describeSources, type Findings, findingsFor } from './findings.js';
import type { OperatorEntry, ProjectOptions } from './options.js';
import type { OwnDeployment } from './own-deployment.js';
import type { Source } from './survey/start.js';
import { type Chooser, shown, Survey } from './survey/survey.js';

export type { Chooser };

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
  /** What the project states and the user's environment lacks. They win over the Deployment's. */
  readonly variables: Readonly<Record<string, string>>;
  /** Only if the user named none. On a sandbox, only if it has something to give. */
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

const words = (list: readonly string[]) =>
  list.map((word) => (/\s|^$/.test(word) ? shellQuoted(word) : word)).join(' ');

/** Each setting is the user's if they gave it, and else the repository's. */
function settle({ choice, start }: Findings, named: string, options: Given, env: Environment) {
  const takes = options.detect !== false && options.deployment === undefined;
  // As with `NAME ?= value`, the shell's win. So does `-n`.
  const isOpen = (name: string) =>
    env[name] === undefined && !(name === 'WATCH_NAMESPACE' && options.namespace);
  const variables = Object.entries(takes ? start.variables.value : {}).filter(([name]) => isOpen(name));
  const args = takes && options.args === undefined ? start.args.value : undefined;
  // On a real cluster the Deployment gives no variables, but the arguments must not be left with a hole.
  const text = listOf(args ?? options.args).join(' ');
  const referred = Object.entries(takes && !options.sandbox ? start.podVariables : {}).filter(
    ([name]) => isOpen(name) && text.includes(`$(${name})`),
  );
  const isUsed = takes && (start.needsDeployment || !options.sandbox);
  const ownDeployment = isUsed ? start.deployment : undefined;

  const line = (what: string, value: string, sources: readonly Source[]) =>
    value ? [`${what}: ${value}${sources.length > 0 ? `, from ${describeSources(sources)}` : ''}`] : [];
  const isNews = choice.source || choice.candidate.folder !== resolve(named);
  const chosenBy = choice.source ?? start.statement;
  const lines = [
    choice.isAnswer ? [`to be asked no more, set \`operator: ${shown(choice.path)}\` in kdevproxy.yaml`] : [],
    line(
      'program',
      isNews && choice.path !== resolve(named) ? shown(choice.path) : '',
      chosenBy ? [chosenBy] : [],
    ),
    line('build flags', options.buildFlags ? '' : words(start.buildFlags.value), start.buildFlags.sources),
    line('arguments', words(args ?? []), start.args.sources),
    // Their values may come from a file of secrets that the Makefile includes.
    line('variables', variables.map(([name]) => name).join(' '), start.variables.sources),
    line(
      'left out, as only a run of make tells their values',
      takes ? start.leftOut.filter(isOpen).join(' ') : '',
      [],
    ),
    line(
      start.deployment ? 'the Deployment is taken as it is written' : 'the Deployment is not taken',
      (takes && start.problem) || '',
      [],
    ),
  ].flat();
  return { args, variables: Object.fromEntries([...referred, ...variables]), ownDeployment, lines };
}

/** For an operator that is named as a file, or that an IDE starts: it must not run beside its deployed copy either. */
export async function deploymentAround(
  start: string,
  options: Given,
  env: Environment,
): Promise<OwnDeployment | undefined> {
  if (options.sandbox || options.deployment || options.detect === false) return undefined;
  const survey = new Survey(env);
  const folder = survey.projectAround(start);
  // A project that is broken, or leaves a choice, is no reason to refuse the start.
  const findings = folder ? await findingsFor(folder, survey).catch(ignore) : undefined;
  return findings?.start.deployment;
}

/** So that paths among its arguments mean the same from every folder of the project. */
const startedIn = (cwd: string, plan: Plan): Plan => ({
  ...plan,
  build: async (tools) => ({ ...(await plan.build(tools)), cwd }),
});

/** If the user has named CRDs or webhooks, they have taken both in hand. */
function manifestOptions(all: readonly Findings[], given: Given): Pick<Project, 'workedOut' | 'lines'> {
  if (all.length === 0 || given.detect === false || given.crds !== undefined || given.webhooks !== undefined)
    return { workedOut: {}, lines: [] };
  const found = all.map((findings) => findings.manifests());
  const crds = [...new Set(found.flatMap((each) => each.crds.map(shown)))];
  const [webhooks] = found.flatMap((each) => (each.webhooks ? shown(each.webhooks) : []));
  const paths = { ...(crds.length > 0 && { crds }), ...(webhooks && { webhooks }) };
  const said = [paths.crds && `CRDs in ${crds.join(', ')}`, webhooks && `webhooks in ${webhooks}`].filter(
    Boolean,
  );
  return {
    workedOut: { ...paths, ...(given.sandbox && given.controllers === undefined && { controllers: true }) },
    lines: given.sandbox || said.length > 0 ? [`found ${said.join(' and ') || 'no CRDs or webhooks'}`] : [],
  };
}

/**
 * Works out what to run. `named` is a file, a folder, or a command with its arguments. It changes no file, and
 * calls no cluster.
 */
export async function workOutProject(
  named: OneOrMany | undefined,
  given: Given,
  { env, home, choose }: Surroundings,
): Promise<Project> {
  const base = resolve(home ?? '');
  const isWhole = named === undefined || (typeof named === 'string' && resolve(named) === base);
  const listed = isWhole || given.only ? entriesOf(isWhole ? given : { only: given.only }, base) : [];
  const entries: [string | undefined, OperatorEntry][] = listed.length > 0 ? listed : [[undefined, {}]];
  const survey = new Survey(env, choose);
  const [programs, all, lines]: [Program[], Findings[], string[]] = [[], [], []];
  for (const [name, entry] of entries) {
    const shared = name === undefined ? given : { ...given, args: undefined, buildFlags: undefined };
    const options = { ...shared, ...entry };
    const operator = isWhole ? (options.operator ?? named ?? base) : named;
    const findings = await lookInto(operator, survey, isWhole ? home : undefined);
    const plan = await planFor(operator, findings, {
      ...options,
      buildFlags: options.buildFlags === undefined ? undefined : listOf(options.buildFlags),
      generateIn: base,
      env,
      hasBuild: !!options.build,
      hasWatch: typeof given.watch !== 'boolean' && listOf(given.watch).length > 0,
    });
    const stated = findings && settle(findings, String(operator), options, env);
    const { variables = {}, ownDeployment } = stated ?? {
      ownDeployment:
        typeof operator === 'string'
          ? await deploymentAround(dirname(resolve(operator)), options, env)
          : undefined,
    };
    // What `init` wrote must give way to a named Deployment, as it does when it is worked out.
    const isCopy = home && options.deployment && isDeepStrictEqual(options.args, findings?.start.args.value);
    const args = options.args === undefined || isCopy ? stated?.args : listOf(options.args);
    const isFileOfSettings = home && isWhole && !findings;
    programs.push({
      name,
      plan: isFileOfSettings ? startedIn(home, plan) : plan,
      args,
      addedArgs: listOf(given.addArg),
      variables,
      ownDeployment,
      entry,
    });
    if (findings) all.push(findings);
    lines.push(...(stated?.lines ?? []).map((line) => (name ? `${name}'s ${line}` : line)));
  }
  const manifests = manifestOptions(all, given);
  return { programs, workedOut: manifests.workedOut, lines: [...lines, ...manifests.lines] };
}
