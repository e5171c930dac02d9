import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { invalidOption } from '../base/errors.js';
import { listOf, type OneOrMany } from '../base/options/options.js';
import { isFolder } from '../base/processes/programs.js';
import type { Plan } from '../runner/plan.js';
import type { Circumstances } from './circumstances.js';
import { withDebugger } from './debug.js';
import { commandPlan, filePlan } from './file.js';
import { withGenerateCommand } from './generator.js';
import { goPlan } from './go.js';
import { javaPlan } from './java.js';
import { nodePlan } from './node.js';
import { pythonPlan } from './python.js';
import { rustPlan } from './rust.js';
import { watchesPlan } from './watches.js';

// Node comes last, because projects of any language keep a package.json for their tools.
const PROJECTS = [goPlan, rustPlan, watchesPlan, javaPlan, pythonPlan, nodePlan];

async function planFor(operator: string | readonly string[], circumstances: Circumstances): Promise<Plan> {
  if (typeof operator !== 'string') return commandPlan(operator, circumstances);
  const path = resolve(operator);
  if (!isFolder(path)) {
    // Habit from `go run ./cmd/main.go`.
    const isGo = path.endsWith('.go') && existsSync(path);
    return (isGo && (await goPlan(dirname(path), circumstances))) || filePlan(operator, circumstances);
  }
  for (const project of PROJECTS) {
    const plan = await project(path, circumstances);
    if (plan) return plan;
  }
  throw invalidOption(
    `found no operator in ${path}: looked for go.mod with a main package, Cargo.toml, watches.yaml, pom.xml, build.gradle, Python that imports kopf or a Kubernetes client, and package.json`,
    'Name the file to run, or give the command: kdevproxy run --watch PATH -- COMMAND.',
  );
}

/** `operator` is a file, a project folder, or a command with its arguments. */
export async function detect(
  operator: string | readonly string[],
  given: Omit<Circumstances, 'buildFlags'> & { readonly buildFlags?: OneOrMany | undefined },
): Promise<Plan> {
  const circumstances = { ...given, buildFlags: listOf(given.buildFlags) };
  return withDebugger(
    withGenerateCommand(await planFor(operator, circumstances), circumstances),
    circumstances,
  );
}
