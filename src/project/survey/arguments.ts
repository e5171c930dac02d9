import { HOME } from './make.js';
import { UNKNOWN, type Variables } from './shell.js';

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
const portable = (text: string, cwd: string) =>
  text.replaceAll(`${cwd}/`, './').replaceAll(cwd, '.').replaceAll(HOME, '$(HOME)');

/** Stated arguments, fit for a start behind the proxy. A flag whose value cannot be known is left out. */
export function usableArguments(args: readonly string[], cwd: string): string[] {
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
    else if (!ELECTION.test(word) && !word.includes(UNKNOWN)) kept.push(portable(word, cwd));
  }
  return kept;
}

export function usableVariables(variables: Variables, cwd: string): Variables {
  const usable = Object.entries(variables).filter(
    ([name, value]) => !NOT_THE_OPERATORS.test(name) && !value.includes(UNKNOWN) && !value.includes(HOME),
  );
  return Object.fromEntries(usable.map(([name, value]) => [name, portable(value, cwd)]));
}

/** Adds those of `flags` that are not among `args` in some spelling. */
export function withFlags(args: readonly string[], flags: readonly string[]): string[] {
  const nameOf = (word: string) => word.replace(/^-+|=.*/g, '');
  return [...args, ...flags.filter((flag) => !args.some((word) => nameOf(word) === nameOf(flag)))];
}

/** kopf's scope comes from `-n`, and nothing probes it on a laptop. */
export const withoutKopfScope = (args: readonly string[]) =>
  args.filter((word) => !/^(-A|--all-namespaces|--liveness=.*)$/.test(word));
