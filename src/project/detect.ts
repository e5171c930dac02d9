import type { OneOrMany } from '../base/options/options.js';
import { isFolder } from '../base/processes/programs.js';
import type { Plan } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import { withDebugger } from './debug.js';
import { commandPlan, filePlan } from './file.js';
import { type Findings, findingsFor, noOperatorIn } from './findings.js';
import { withGenerateCommand } from './generating/generator.js';
import { namesProject, Survey } from './survey/survey.js';

/** Nothing for a command, or for a file that runs as it is. */
export async function lookInto(
  operator: OneOrMany,
  survey: Survey,
  home?: string,
): Promise<Findings | undefined> {
  if (typeof operator !== 'string' || !namesProject(operator)) return undefined;
  const findings = await findingsFor(operator, survey, home);
  if (!findings && isFolder(operator)) throw noOperatorIn(operator);
  return findings;
}

export async function planFor(
  operator: OneOrMany,
  findings: Findings | undefined,
  given: Circumstances,
): Promise<Plan> {
  const circumstances = { ...given, buildFlags: given.buildFlags ?? findings?.start.buildFlags.value };
  const plan =
    (await findings?.choice.candidate.plan(circumstances, findings.start.statement)) ??
    (typeof operator === 'string'
      ? await filePlan(operator, circumstances)
      : commandPlan(operator, circumstances));
  return withDebugger(withGenerateCommand(plan, circumstances), circumstances);
}

/** The plan alone. `operator` is a file, a project folder, or a command with its arguments. */
export async function detect(operator: OneOrMany, circumstances: Circumstances): Promise<Plan> {
  return planFor(operator, await lookInto(operator, new Survey(circumstances.env)), circumstances);
}
