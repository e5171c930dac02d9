import type { Readable } from 'node:stream';
import { attempt } from '../../../base/attempt.js';
import { invalidOption } from '../../../base/errors.js';
import { isMapping } from '../../../base/mapping.js';
import { didYouMean } from '../../../base/options/suggest.js';

/** What an `exec` rule's function is given. */
export interface ExecCall {
  /** The command and its arguments. */
  readonly args: readonly string[];
  /** Empty if the caller sends none. */
  readonly stdin: Readable;
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
  /** Aborts when the caller leaves or the Pod ends. */
  readonly signal: AbortSignal;
}

export interface ExecResult {
  readonly stdout?: string | Uint8Array | undefined;
  readonly stderr?: string | Uint8Array | undefined;
  /** 0 by default. */
  readonly exitCode?: number | undefined;
}

/** Text stands for `{ stdout }`. */
export type ExecFunction = (
  call: ExecCall,
) => ExecResult | string | void | Promise<ExecResult | string | void>;

/** The answer to a command: either fixed, or that of `run`. */
export interface ExecRule {
  /** A regular expression over the command and its arguments, joined by spaces. Without it, every command fits. */
  readonly command?: string | RegExp | undefined;
  readonly stdout?: string | undefined;
  readonly stderr?: string | undefined;
  readonly exitCode?: number | undefined;
  /** A command for `sh`, which gets the arguments as `"$@"`, or a function. */
  readonly run?: string | ExecFunction | undefined;
}

/** How the containers answer that fit all of `image`, `labels` and `namespace`. */
export interface PodRule {
  /** A glob, such as `redis:*`. */
  readonly image?: string | undefined;
  readonly labels?: Readonly<Record<string, string>> | undefined;
  readonly namespace?: string | undefined;
  readonly exec?: readonly ExecRule[] | undefined;
  /** The container's log. */
  readonly logs?: string | undefined;
  /** For a container's port, the port of 127.0.0.1 that it leads to. */
  readonly ports?: Readonly<Record<number, number>> | undefined;
  /** A command for `sh`, which is started once for each Pod. */
  readonly run?: string | undefined;
}

export interface CheckedExecRule extends ExecRule {
  /** How messages name it. */
  readonly name: string;
  readonly command: RegExp;
}

export interface CheckedRule extends PodRule {
  readonly name: string;
  readonly exec: readonly CheckedExecRule[];
}

const RULE_KEYS = ['image', 'labels', 'namespace', 'exec', 'logs', 'ports', 'run'];
const EXEC_KEYS = ['command', 'stdout', 'stderr', 'exitCode', 'run'];
const MAX_PORT = 65_535;
export const MAX_EXIT_CODE = 255;

/** In kdevproxy.yaml every scalar is text, and a key with no value is empty text. */
const isUnset = (value: unknown) => value === undefined || value === null || value === '';

function refuse(where: string, wanted: string): never {
  throw invalidOption(`${where} has a wrong value`, `Give ${wanted}.`);
}

function mappingOf(value: unknown, where: string, example: string): Record<string, unknown> {
  return isMapping(value) ? value : refuse(where, `a mapping, such as ${example}`);
}

function listOf(value: unknown, where: string): readonly unknown[] {
  if (isUnset(value)) return [];
  return Array.isArray(value) ? value : refuse(where, 'a list of rules, each beginning with "- "');
}

function textOf(value: unknown, where: string): string {
  const isScalar = typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean';
  return isScalar ? String(value) : refuse(where, 'text, in quotes if it begins with [ or {');
}

function integerOf(value: unknown, where: string, least: number, most: number): number {
  const number = typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value;
  const fits = typeof number === 'number' && Number.isInteger(number) && number >= least && number <= most;
  return fits ? number : refuse(where, `a whole number from ${least} to ${most}`);
}

/** Gives a function that reads one key of a rule, if it is set. */
function fieldsOf(value: unknown, name: string, keys: readonly string[], example: string) {
  const fields = mappingOf(value, name, example);
  const unknown = Object.keys(fields).find((key) => !keys.includes(key));
  if (unknown !== undefined) {
    const hint = didYouMean(unknown, keys, `Its keys are ${keys.join(', ')}.`);
    throw invalidOption(`${name} has the unknown key ${JSON.stringify(unknown)}`, hint);
  }
  return <T>(key: string, read: (value: unknown, where: string) => T): T | undefined => {
    const where = `"${key}" of ${name}`;
    // An empty one, as from an unset shell variable, would make the rule fit everything.
    if (
      ['image', 'namespace', 'labels', 'run'].includes(key) &&
      fields[key] !== undefined &&
      isUnset(fields[key])
    )
      throw invalidOption(`${where} is empty`, 'Give it a value, or leave it out.');
    return isUnset(fields[key]) ? undefined : read(fields[key], where);
  };
}

function patternOf(value: unknown, where: string): RegExp {
  if (value instanceof RegExp) return value;
  const source = textOf(value, where);
  // A dot also matches the line breaks of a script.
  const pattern = attempt(() => new RegExp(source, 's'));
  return pattern ?? refuse(where, 'a regular expression, with a backslash before a plain ( [ * + or ?');
}

const isFunction = (value: unknown): value is ExecFunction => typeof value === 'function';

function execRuleOf(value: unknown, name: string): CheckedExecRule {
  const field = fieldsOf(value, name, EXEC_KEYS, "{ command: '^psql ', stdout: ok }");
  const fixed = {
    stdout: field('stdout', textOf),
    stderr: field('stderr', textOf),
    exitCode: field('exitCode', (code, where) => integerOf(code, where, 0, MAX_EXIT_CODE)),
  };
  const run = field('run', (given, where) => (isFunction(given) ? given : textOf(given, where)));
  const clash = run && Object.entries(fixed).find(([, given]) => given !== undefined)?.[0];
  if (clash)
    throw invalidOption(`${name} has both "run" and "${clash}"`, 'Keep one: `run` gives the whole answer.');
  return { name, command: field('command', patternOf) ?? /^/, ...fixed, run };
}

function labelsOf(value: unknown, where: string): Record<string, string> {
  const labels = Object.entries(mappingOf(value, where, '{ app: cache }'));
  return Object.fromEntries(labels.map(([key, label]) => [key, textOf(label ?? '', `${key} in ${where}`)]));
}

function portsOf(value: unknown, where: string): Record<number, number> {
  const portOf = (port: unknown) => integerOf(port, `a port in ${where}`, 1, MAX_PORT);
  const pairs = Object.entries(mappingOf(value, where, '{ 15672: 8080 }'));
  return Object.fromEntries(pairs.map(([inPod, local]) => [portOf(inPod), portOf(local)]));
}

function ruleOf(value: unknown, index: number): CheckedRule {
  const name = `pods rule ${index + 1}`;
  const field = fieldsOf(value, name, RULE_KEYS, "{ image: 'redis:*', logs: ready }");
  return {
    name,
    image: field('image', textOf),
    labels: field('labels', labelsOf),
    namespace: field('namespace', textOf),
    exec: (field('exec', listOf) ?? []).map((each, at) => execRuleOf(each, `exec rule ${at + 1} of ${name}`)),
    logs: field('logs', textOf),
    ports: field('ports', portsOf),
    run: field('run', textOf),
  };
}

/** Checks the `pods` option, from the file or from a caller without types. An error names the rule. */
export const parseRules = (value: unknown): CheckedRule[] => listOf(value, '"pods"').map(ruleOf);
