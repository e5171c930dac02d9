import { dirname, join } from 'node:path';
import { argumentsOf } from '../../pod/arguments.js';
import { flagsOutsidePod } from '../go/programs.js';
import type { OwnDeployment } from '../own-deployment.js';
import {
  subcommandOf,
  unknownAmong,
  usableArguments,
  usableVariables,
  withFlags,
  withoutKopfScope,
} from './arguments.js';
import { type Candidate, isAbout } from './candidate.js';
import { isOperatorName, isToolName, namesOf } from './choose.js';
import { type Deployed, findDeployment, givesMore, plainVariablesOf } from './deployment.js';
import { holdsProgram } from './manifest-files.js';
import { exportedTo, runStatements } from './run-target.js';
import type { Variables } from './shell.js';
import type { Statement } from './statement.js';
import type { Survey } from './survey.js';
import { servesWebhooks } from './webhooks.js';

/** Where something is stated, such as the `run` part of a Makefile. */
export interface Source {
  readonly file: string;
  readonly part?: string | undefined;
}

export interface Found<Value> {
  readonly value: Value;
  readonly sources: readonly Source[];
}

/** How the repository says that a program is started. */
export interface Start {
  /** Its run target, or else its image's entry point. */
  readonly statement: Statement | undefined;
  readonly args: Found<readonly string[]>;
  readonly buildFlags: Found<readonly string[]>;
  readonly variables: Found<Variables>;
  /** What the run target sets to something that only running it would tell. */
  readonly leftOut: readonly string[];
  /** Those of the Deployment's variables that need no cluster. */
  readonly podVariables: Variables;
  readonly deployment: OwnDeployment | undefined;
  /** For an operator that makes its own certificate: the folders of its kustomization, the top one first. */
  readonly installed: readonly string[];
  /** Why the Deployment that it depends on could not be rendered. */
  readonly problem: string | undefined;
  /** The Deployment has something to give that the run target does not. */
  readonly needsDeployment: boolean;
  /** False if this start turns them off, or another workload serves them. */
  readonly servesWebhooks: boolean;
}

/** The folders with a program beside those on the way up to the project's top. */
function neighboursOf(scopes: readonly string[], survey: Survey): string[] {
  const { tree } = survey;
  const isOther = (path: string) => !scopes.includes(path) && holdsProgram(path, tree);
  const names = scopes
    .slice(1)
    .flatMap((scope) => tree.list(scope).folders.filter((name) => isOther(join(scope, name))));
  // A tool often has the name of the whole project.
  return names.filter((name) => name !== survey.nameOf(scopes.at(-1)!));
}

async function runStatementOf(candidate: Candidate, scopes: readonly string[], survey: Survey) {
  for (const scope of scopes) {
    const found = await runStatements(scope, (mention) => isAbout(mention, candidate), survey);
    if (found.length > 0) return found.at(-1);
  }
  return undefined;
}

/** The container's own arguments, where they are sure to be the program's. */
function argumentsInPod({ container }: Deployed, language: string): readonly string[] {
  const args = argumentsOf(container) ?? [];
  if (language === 'go' || language === 'rust') return args;
  // In the other languages a script or the runtime comes first, and may take words for itself.
  const [starter = 'unseen.sh'] = container.command;
  const isOwn =
    language === 'java' ? args[0]?.startsWith('--') : !starter.endsWith('.sh') || args[0]?.startsWith('-');
  return isOwn ? args : [];
}

interface Said {
  readonly run: Statement | undefined;
  readonly image: Statement | undefined;
  readonly deployed: Deployed | undefined;
}

/** A run target is written for a laptop, so it wins. It may still lack the subcommand that the Deployment has. */
function statedArguments(
  { language }: Candidate,
  { run, image, deployed }: Said,
): Found<readonly string[]>[] {
  const inPod = deployed ? argumentsInPod(deployed, language) : [];
  const released: Found<readonly string[]> =
    deployed && inPod.length > 0
      ? { value: inPod, sources: [{ file: deployed.deployment.source, part: deployed.deployment.kind }] }
      : { value: image?.args ?? [], sources: image ? [image] : [] };
  if (!run)
    return [language === 'python' ? { ...released, value: withoutKopfScope(released.value) } : released];
  const lacksSubcommand = subcommandOf(run.args).length === 0 && !run.python;
  return [
    { ...released, value: lacksSubcommand ? subcommandOf(released.value) : [] },
    { value: run.args, sources: [run] },
  ];
}

function argumentsFor(candidate: Candidate, said: Said): Found<readonly string[]> {
  const parts = statedArguments(candidate, said).filter(({ value }) => value.length > 0);
  const stated = usableArguments(
    parts.flatMap(({ value }) => value),
    said.run?.cwd ?? candidate.folder,
  );
  const value = withFlags(stated, candidate.language === 'go' ? flagsOutsidePod(candidate.code) : []);
  const sources = stated.length > 0 ? parts.flatMap((part) => part.sources) : [];
  return { value, sources: value.length > stated.length ? [...sources, { file: candidate.file! }] : sources };
}

export async function startOf(
  candidate: Candidate,
  scopes: readonly string[],
  survey: Survey,
): Promise<Start> {
  const top = scopes.at(-1)!;
  // The runner of watches.yaml is started as its scaffold's run target does it.
  const isScaffolded = candidate.language === 'watches';
  const run = isScaffolded ? undefined : await runStatementOf(candidate, scopes, survey);
  const hasRunTarget = isScaffolded || !!run;
  const images = hasRunTarget ? [] : await survey.images(top);
  const names = namesOf(candidate, images);
  const own = images.filter((each) => isAbout(each, { ...candidate, names }));
  const image = own.find(({ starts }) => starts);
  const build = run ?? own.find(({ starts, language }) => !starts && language);

  const [name = ''] = names;
  const isOperator =
    !isToolName(name) &&
    (!!candidate.standing || hasRunTarget || isOperatorName(name) || image?.role === 'image');
  const identity = {
    folder: candidate.folder,
    names,
    neighbours: neighboursOf(scopes, survey),
    project: isOperator ? survey.nameOf(top) : undefined,
  };
  const {
    deployed,
    problem,
    hasWebhookServer,
    makesCertificate = false,
    installed = [],
  } = await findDeployment(identity, scopes, hasRunTarget, survey);
  const exported = run && exportedTo(run.part!, survey.make.allText(dirname(run.file)), candidate.code);
  const variables = run ? usableVariables({ ...exported, ...run.variables }, run.cwd) : {};
  const args = isScaffolded ? { value: [], sources: [] } : argumentsFor(candidate, { run, image, deployed });
  const settings = [...args.value, ...Object.entries(variables).map((pair) => pair.join('='))];
  const installer = survey.tree.text(join(deployed?.deployment.source ?? top, 'kustomization.yaml'));
  return {
    statement: run ?? image,
    args,
    buildFlags: {
      // A release's -X flags hold its version, which a laptop's build does not have.
      value: build?.buildFlags.filter((flag) => !!run || !flag.startsWith('-ldflags')) ?? [],
      sources: build ? [build] : [],
    },
    variables: { value: variables, sources: run ? [run] : [] },
    leftOut: run ? unknownAmong(run.args, run.variables, run.cwd) : [],
    podVariables: deployed ? plainVariablesOf(deployed) : {},
    deployment: deployed && { ...deployed.deployment, makesCertificate },
    installed,
    problem: hasRunTarget ? undefined : problem,
    needsDeployment: !!deployed && (!hasRunTarget || makesCertificate || givesMore(deployed)),
    servesWebhooks:
      !hasWebhookServer && servesWebhooks({ ...identity, code: candidate.code, settings, installer }),
  };
}
