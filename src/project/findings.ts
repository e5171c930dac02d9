import { resolve } from 'node:path';
import { invalidOption } from '../base/errors.js';
import { type Manifests, manifestsOf } from './survey/manifests.js';
import { type Source, type Start, startOf } from './survey/start.js';
import { type Choice, shown, type Survey } from './survey/survey.js';

/** All that a repository says of one of its programs. */
export interface Findings {
  readonly choice: Choice;
  readonly start: Start;
  /** Looks for them when it is called, as the user may have named their own. */
  readonly manifests: () => Manifests;
}

/** `home` is the folder of kdevproxy.yaml. Nothing if the folder or the source file `named` holds no program. */
export async function findingsFor(
  named: string,
  survey: Survey,
  home?: string,
): Promise<Findings | undefined> {
  const choice = await survey.program(resolve(named));
  if (!choice) return undefined;
  const { candidate } = choice;
  const scopes = survey.scopesOf(candidate.folder, candidate.language, [
    resolve(named),
    resolve(home ?? named),
  ]);
  const start = await startOf(candidate, scopes, survey);
  function manifests(): Manifests {
    const found = manifestsOf(scopes, start.servesWebhooks, survey.tree);
    // Such an operator looks its webhook configurations up, under the names that they are deployed with.
    return start.installed.includes(found.webhooks ?? '')
      ? { ...found, webhooks: start.installed[0] }
      : found;
  }
  return { choice, start, manifests };
}

export const noOperatorIn = (path: string) =>
  invalidOption(
    `found no operator in ${resolve(path)}: looked for go.mod with a main package, Cargo.toml, watches.yaml, pom.xml or build.gradle with a main class, Python that imports kopf or a Kubernetes client, and package.json`,
    'Name the file to run, or give the command: kdevproxy run --watch PATH -- COMMAND.',
  );

/** As in "the run target of Makefile and the Deployment in config/default". */
export function describeSources(sources: readonly Source[], show = shown): string {
  const describe = ({ file, part }: Source) => {
    if (!part) return show(file);
    return /^[A-Z]/.test(part) ? `the ${part} in ${show(file)}` : `the ${part} target of ${show(file)}`;
  };
  return [...new Set(sources.map(describe))].join(' and ');
}
