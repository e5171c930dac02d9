import { resolve } from 'node:path';
import type { CleanupStack } from '../base/cleanup.js';
import { invalidOption } from '../base/errors.js';
import { listOf } from '../base/options/options.js';
import type { OperatorEntry } from '../project/options.js';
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
  restart?: (reason: string) => void,
): RunHooks {
  const { home, configEnv, own, terminal } = invocation;
  const onReady: RunHooks['onReady'] = (opened) => {
    tellOfAddresses(opened, invocation);
    if (own.json) process.stdout.write(`${readyJson(opened.proxy)}\n`);
    followPodRules(opened.sandbox, invocation, (pods) => {
      if (opened.networking?.followRules(pods)) restart?.("to give the operator the cluster's network");
    });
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

/** A path that is a program of `operators` stands for that entry, as with `--only`. */
export function withEntryOfPath(invocation: Invocation): Invocation {
  const { operator: path, settings, home } = invocation;
  const only = Object.entries(settings.operators ?? {})
    .filter(([, entry]) => path && entry.operator === resolve(path) && entry.operator !== home)
    .map(([name]) => name);
  return only.length === 1 && !settings.only
    ? { ...invocation, operator: home, settings: { ...settings, only } }
    : invocation;
}

/** What was typed goes to each entry that starts. Arguments can be meant for one alone. */
function entriesWith({ args, buildFlags }: RunOptions, { operators = {}, only }: RunOptions): RunOptions {
  const names = only ? listOf(only) : Object.keys(operators);
  if (args && names.length > 1) {
    throw invalidOption(
      `the arguments are for one program, and ${names.join(', ')} would start`,
      'Choose one with --only, or give each the same with --add-arg.',
    );
  }
  const entries = Object.entries(operators).map(([name, entry]): [string, OperatorEntry] => [
    name,
    {
      ...entry,
      ...(args && { args }),
      ...(buildFlags && { buildFlags: [...listOf(entry.buildFlags), ...listOf(buildFlags)] }),
    },
  ]);
  return { operators: Object.fromEntries(entries) };
}

/** The file's arguments and build flags belong to the program that it names, and those after -- replace them. */
export function programOptions({ operator: path, rest, settings, flags, project }: Invocation): RunOptions {
  const isCommand = path === undefined && rest.length > 0;
  const isWhole = path === undefined ? !isCommand : resolve(path) === project;
  const isAnother = path !== undefined && !isWhole && resolve(settings.operator ?? path) !== resolve(path);
  const afterDashes = path !== undefined && rest.length > 0 && { args: rest };
  const typed = { ...mergeSettings({}, flags), ...afterDashes };
  const { args, buildFlags } = isCommand || isAnother ? typed : { ...settings, ...afterDashes };
  return { args, buildFlags, ...(isWhole && settings.operators && entriesWith(typed, settings)) };
}
