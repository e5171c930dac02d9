import { existsSync, readdirSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import * as v from 'valibot';
import { invalidOption } from '../../base/errors.js';
import type { Command } from '../../base/processes/programs.js';
import type { Plan } from '../../runner/plan.js';
import type { Circumstances } from '../circumstances.js';
import { DEBUGPY } from '../debuggers.js';
import { textOf } from '../sources.js';
import type { Tree } from '../survey/tree.js';
import { readToml } from '../toml.js';
import { PYTHON_TESTS, PythonStart } from './command.js';
import { PROJECT_FILES, PythonSources, SIGNS, sourcesOf } from './sources.js';

const USUAL_NAMES = ['__main__.py', 'main.py', 'operator.py', 'controller.py', 'app.py'];

const Scripts = v.fallback(v.record(v.string(), v.pipe(v.string(), v.regex(/^[\w.]+\s*:\s*[\w.]+$/))), {});
const Pyproject = v.object({
  project: v.optional(v.object({ scripts: Scripts })),
  tool: v.optional(v.object({ poetry: v.optional(v.object({ scripts: Scripts })) })),
});

async function entryPointsOf(folder: string): Promise<string[]> {
  const parsed = v.safeParse(Pyproject, await readToml(join(folder, 'pyproject.toml')));
  if (!parsed.success) return [];
  return Object.values({ ...parsed.output.tool?.poetry?.scripts, ...parsed.output.project?.scripts });
}

/** How the repository says that its operator is started. The files are absolute. */
export interface StatedPython {
  readonly kopf: boolean;
  readonly files?: readonly string[] | undefined;
  readonly module?: string | undefined;
}

async function startCommand(
  folder: string,
  start: PythonStart,
  sources: PythonSources,
  stated?: StatedPython,
): Promise<Command> {
  await start.locate();
  if (stated?.files?.[0])
    return stated.kopf ? start.kopf(stated.files) : start.scriptOrModule(stated.files[0]);
  if (stated?.module) return start.module(stated.module, stated.kopf);
  const handlers = sources.showing(SIGNS.handler);
  if (handlers.length > 0 && sources.showing(SIGNS.startsKopf).length === 0) return start.kopf(handlers);

  const entryPoints = await entryPointsOf(folder);
  if (entryPoints.length === 1) return start.entryPoint(entryPoints[0]!);
  const guarded = sources.showing(SIGNS.mainGuard);
  const isRunnable = (path: string) =>
    guarded.length === 0 || guarded.includes(path) || basename(path) === '__main__.py';
  const runnable = sources.paths.filter((path) => USUAL_NAMES.includes(basename(path)) && isRunnable(path));
  const usual = USUAL_NAMES.map((name) => runnable.find((path) => basename(path) === name)).find(Boolean);
  const candidates = guarded.length > 0 ? guarded : sources.showing(SIGNS.importsClient);
  const entry = usual ?? (candidates.length === 1 ? candidates[0] : undefined);
  if (entry) return start.scriptOrModule(entry);
  const names = candidates.slice(0, 5).map((path) => relative('', path));
  throw invalidOption(
    `cannot tell which Python file in ${folder} is the operator`,
    `Name it${names.length > 0 ? `: ${names.join(', ')}` : ''}.`,
  );
}

export function isPythonOperator(folder: string, tree: Tree): boolean {
  const names = tree.list(folder).files;
  const isStated = names.some((name) => PROJECT_FILES.test(name));
  if (!isStated && names.includes('package.json')) return false;
  // Some script in a subfolder that calls Kubernetes does not make a Python project, but a handler does.
  const sign = isStated || names.some((name) => name.endsWith('.py')) ? SIGNS.importsClient : SIGNS.handler;
  return sourcesOf(folder, tree).some((path) => sign.test(textOf(path)));
}

export async function pythonPlan(
  folder: string,
  circumstances: Circumstances,
  tree: Tree,
  stated?: StatedPython,
): Promise<Plan> {
  const start = new PythonStart(folder, circumstances);
  const isStated = !!(stated?.files?.[0] ?? stated?.module);
  const surveyed = new PythonSources(folder, tree, isStated);
  // Reports a missing interpreter before anything has started.
  await startCommand(folder, start, surveyed, stated);
  const mayWriteSources = circumstances.hasBuild || typeof circumstances.generate === 'string';
  let [sources, isFirst] = [surveyed, true];
  const environments = readdirSync(folder).filter((name) => existsSync(join(folder, name, 'pyvenv.cfg')));
  return {
    kind: stated?.kopf || surveyed.showing(SIGNS.handler).length > 0 ? 'a kopf operator' : 'a Python project',
    watch: [
      { path: folder, ignore: [...PYTHON_TESTS, '*.egg-info/', ...environments.map((name) => `/${name}/`)] },
    ],
    inputs: start.inputs,
    debugger: DEBUGPY,
    build({ cause }) {
      const holds = cause.type === 'saved' ? cause.paths.every((path) => sources.survives(path)) : isFirst;
      if (!isStated && (mayWriteSources || !holds)) sources = new PythonSources(folder);
      isFirst = false;
      return startCommand(folder, start, sources, stated);
    },
  };
}
