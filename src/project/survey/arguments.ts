import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { HOME } from './make.js';
import { fromHere, UNKNOWN, type Variables } from './shell.js';

const SUBCOMMAND = /^[a-z][\w-]*$/;
const KUBECONFIG_FLAG = /^--?kube-?config(-path|-file)?$/;
/** These would lead past the proxy. */
const CLUSTER_FLAG = /^--?((kube-?)?context|master(-url)?|(kube-)?api-?server)$/;
/** One copy needs no election, and off a pod it has no namespace for one. */
const ELECTION = /^--?(enable-)?leader-?elect(ion)?(=true)?$/;
/** The toolchain's, and those that choose a cluster. */
const NOT_THE_OPERATORS =
  /^(C?GO(?!OGLE)\w*|CARGO_\w+|PATH|PYTHONPATH|KUBERNETES_(MASTER|SERVICE_\w+))$|KUBE(RNETES)?_?CONFIG/;

export function subcommandOf(args: readonly string[]): readonly string[] {
  const end = args.findIndex((word) => !SUBCOMMAND.test(word));
  return end < 0 ? args : args.slice(0, end);
}

/** Paths become relative to where it runs, so that a team can share them. */
function portable(text: string, cwd: string): string {
  const located = text.replace(new RegExp(`${UNKNOWN}/[\\w./-]+`), (path) =>
    existsSync(join(cwd, fromHere(path))) ? fromHere(path) : path,
  );
  return located.replaceAll(`${cwd}/`, './').replaceAll(cwd, '.').replaceAll(HOME, '$(HOME)');
}

/** Stated arguments, fit for a start behind the proxy. A flag whose value cannot be known is left out. */
export function usableArguments(stated: readonly string[], cwd: string): string[] {
  const args = stated.map((word) => portable(word, cwd));
  const kept: string[] = [];
  for (let at = 0; at < args.length; at++) {
    // clusterctl's manifests have placeholders with defaults.
    const word = args[at]!.replace(/\$\{\w+:?[=-]([^}]*)\}/g, '$1');
    const [flag = '', value] = word.split('=');
    const takesNext =
      value === undefined && flag.startsWith('-') && !!args[at + 1] && !args[at + 1]!.startsWith('-');
    if (KUBECONFIG_FLAG.test(flag)) kept.push(`${flag}=$(KUBECONFIG)`);
    if (
      KUBECONFIG_FLAG.test(flag) ||
      CLUSTER_FLAG.test(flag) ||
      (takesNext && args[at + 1]!.includes(UNKNOWN))
    )
      at += Number(takesNext);
    else if (!ELECTION.test(word) && !word.includes(UNKNOWN)) kept.push(word);
  }
  return kept;
}

export function usableVariables(variables: Variables, cwd: string): Variables {
  const usable = Object.entries(variables)
    .map(([name, value]): [string, string] => [name, portable(value, cwd)])
    .filter(
      ([name, value]) =>
        !NOT_THE_OPERATORS.test(name) && !value.includes(UNKNOWN) && !value.includes('$(HOME)'),
    );
  return Object.fromEntries(usable);
}

/** The flags and variables that were left out because only running a command would tell their values. */
export function unknownAmong(args: readonly string[], variables: Variables, cwd: string): string[] {
  const isUnknown = (text: string) => portable(text, cwd).includes(UNKNOWN);
  const flags = args.flatMap((word, at) =>
    isUnknown(word) ? (/^-[\w-]+/.exec(word) ?? /^-[\w-]+$/.exec(args[at - 1] ?? '') ?? []) : [],
  );
  const names = Object.keys(variables).filter(
    (name) => !NOT_THE_OPERATORS.test(name) && isUnknown(variables[name]!),
  );
  return [...flags.filter((flag) => !KUBECONFIG_FLAG.test(flag)), ...names];
}

/** Adds those of `flags` that are not among `args` in some spelling. */
export function withFlags(args: readonly string[], flags: readonly string[]): string[] {
  const nameOf = (word: string) => word.replace(/^-+|=.*/g, '');
  return [...args, ...flags.filter((flag) => !args.some((word) => nameOf(word) === nameOf(flag)))];
}

/** kopf's scope comes from `-n`, and nothing probes it on a laptop. */
export const withoutKopfScope = (args: readonly string[]) =>
  args.filter((word) => !/^(-A|--all-namespaces|--liveness=.*)$/.test(word));
