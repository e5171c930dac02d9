import { join } from 'node:path';
import { KdevproxyError } from '../../src/base/errors.js';
import type { LaunchCause } from '../../src/base/launch-cause.js';
import type { Command } from '../../src/base/processes/programs.js';
import type { Circumstances } from '../../src/project/circumstances.js';
import { detect } from '../../src/project/detect.js';
import type { BuildTools } from '../../src/runner/plan.js';
import { IgnoreRules } from '../../src/runner/watcher/ignore-rules.js';
import { tempFolder } from '../support/cleanup.js';
import { keptLog } from '../support/log.js';

const TOOLS = ['go', 'make', 'cargo', 'mvn', 'gradle', 'java', 'python3', 'kopf', 'dlv'];

/** Detects a project whose tools do nothing, so that a test can see what would be run. */
export async function planned(files: Record<string, string>, entry = '', given: Partial<Circumstances> = {}) {
  const folder = tempFolder(files);
  const tools = tempFolder(Object.fromEntries(TOOLS.map((name) => [name, '#!/bin/sh'])));
  const env = { PATH: tools, XDG_CACHE_HOME: tempFolder(), ...given.env };
  const plan = await detect(join(folder, entry), { hasBuild: false, hasWatch: false, ...given, env });
  const rules = new IgnoreRules({ roots: plan.watch, ignore: [], outputs: [] });
  const short = (text = '') => text.replaceAll(folder, '.').replaceAll(`${tools}/`, '');
  const line = ({ program, args }: Command) => short([program, ...args].join(' '));
  const { logger, warnings } = keptLog();

  async function build(cause: LaunchCause = { type: 'start' }, { failing = /^$/, output = '' } = {}) {
    const steps: Command[] = [];
    const capture: BuildTools['capture'] = async (label, step, how) => {
      if (how?.isQuiet) return '';
      steps.push(step);
      if (failing.test(label)) throw new KdevproxyError('COMMAND_FAILED', `the build failed: ${label}`);
      return output;
    };
    const run: BuildTools['run'] = async (label, step, how) => {
      await capture(label, step, how);
    };
    const command = await plan.build({ cause, folder, logger, run, capture });
    return {
      steps,
      lines: steps.map(line),
      command,
      start: line(command),
      env: command.adaptEnv?.(env) ?? env,
    };
  }

  /** A watcher does not enter an ignored folder, so each one on the way counts. */
  function isWatched(file: string): boolean {
    const parts = file.split('/');
    return plan.watch.some(({ path: root }) => {
      const way = parts.map((_, index) => join(folder, ...parts.slice(0, index + 1)));
      const inside = way.filter((path) => `${path}/`.startsWith(`${root}/`));
      return inside.length > 0 && inside.every((path) => !rules.ignores(path, path !== way.at(-1)));
    });
  }

  const saved = (...names: string[]) =>
    ({ type: 'saved', paths: names.map((name) => join(folder, name)) }) as const;
  return { folder, plan, build, saved, isWatched, short, warnings };
}

export const refusal = (attempt: Promise<unknown>) =>
  attempt.then(
    () => 'no error',
    (error) => `${error.code}: ${error.message}`,
  );
