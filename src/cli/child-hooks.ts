import { resolve } from 'node:path';
import type { CleanupStack } from '../base/cleanup.js';
import type { Proxy } from '../session/api.js';
import type { RunHooks, RunOptions } from '../session/run-options.js';
import type { Invocation } from './command.js';
import { followPodRules } from './pod-rules.js';
import { chooser } from './questions.js';
import { readyJson, tellOfAddresses } from './ready-line.js';
import { offerSandbox } from './running-sandbox.js';
import { mergeSettings } from './settings.js';

export function hooksFor(
  invocation: Invocation,
  signal: AbortSignal,
  afterReady?: RunHooks['onReady'],
): RunHooks {
  const { home, configEnv, own, terminal } = invocation;
  const onReady: RunHooks['onReady'] = (opened) => {
    tellOfAddresses(opened, invocation);
    if (own.json) process.stdout.write(`${readyJson(opened.proxy)}\n`);
    followPodRules(opened.sandbox, invocation);
    afterReady?.(opened);
  };
  return { terminal, configEnv, onReady, home, choose: chooser(terminal, signal) };
}

export function offerUntilClosed(
  sandbox: string | undefined,
  invocation: Invocation,
  cleanup: CleanupStack,
): void {
  const offered = offerSandbox(sandbox, invocation);
  cleanup.defer(async () => (await offered)());
}

export const withChecks = (status: number, proxy: Proxy) => status || (proxy.failedChecks.length > 0 ? 1 : 0);

/** The file's arguments and build flags belong to the program that it names, and those after -- replace them. */
export function programOptions({ operator: path, rest, settings, flags, project }: Invocation): RunOptions {
  const isCommand = path === undefined && rest.length > 0;
  const isAnother =
    path !== undefined &&
    settings.operator !== undefined &&
    ![settings.operator, project].some((each) => resolve(each) === resolve(path));
  const { args, buildFlags } = isCommand || isAnother ? mergeSettings({}, flags) : settings;
  return { args: path !== undefined && rest.length > 0 ? rest : args, buildFlags };
}
