import { availableParallelism, totalmem } from 'node:os';
import { invalidOption } from '../base/errors.js';
import { parseDuration } from '../base/options/duration.js';
import { listOf } from '../base/options/options.js';
import { kebabCase } from '../base/options/spec.js';
import { CHECK_GROUPS, CHECK_OPTIONS, type CheckSettings } from '../session/check-options.js';
import { checkLibraryOptions, namesIn, without } from '../session/options.js';
import type { RunOptions } from '../session/run-options.js';
import { type IgnoredField, parseIgnoredField } from './state/ignored.js';
import { type Pattern, PATTERNS } from './trial.js';

const MAX_JOBS = 64;
const MAX_DEFAULT_JOBS = 8;
/** A sandbox with its controllers and an operator, and room to spare. */
const BYTES_FOR_A_JOB = 1.5 * 2 ** 30;
const MAX_DURATION_MS = 24 * 3_600_000;

/** These would lead to a real cluster. */
const REAL_TARGET = namesIn('Target').filter(
  (name) => !['context', 'namespace', 'sandbox', 'rancherCluster'].includes(name),
);
/** These are about one run, and a check has many. */
export const REPLAY_ONLY = ['record', 'inspect', 'inspectPort', 'debug', 'debugPort', 'rbacCheck', 'rbacOut'];
/** Options of these groups that a check cannot use. From a file they are passed over. */
export const UNUSABLE = [...REAL_TARGET, 'state', 'writeEnv', 'intercept', 'relayImage'];

export interface CheckOptions extends RunOptions, CheckSettings {
  /** A program with its arguments, as a last step. */
  readonly command?: readonly string[] | undefined;
}

/** @internal */
export interface Settings {
  readonly patterns: readonly Pattern[];
  readonly jobs: number;
  readonly budgetMs: number | undefined;
  readonly patienceMs: number | undefined;
  readonly shard: readonly [index: number, count: number];
  readonly ignored: readonly IgnoredField[];
  /** For every run, and for the one that is replayed. */
  readonly operator: RunOptions;
  readonly replayed: RunOptions;
}

function durationOf(name: string, text: string | undefined): number | undefined {
  const ms = text === undefined ? undefined : (parseDuration(text.trim()) ?? 0);
  if (ms === undefined || (ms > 0 && ms <= MAX_DURATION_MS)) return ms;
  throw invalidOption(
    `--${name} ${text} is no length of time up to 24h`,
    'Give it with its unit, as in 90s or 10m.',
  );
}

function shardOf(text = '1/1'): Settings['shard'] {
  const [index = 0, count = 0] = /^\s*(\d+)\/(\d+)\s*$/.exec(text)?.slice(1).map(Number) ?? [];
  if (index >= 1 && index <= count) return [index, count];
  throw invalidOption(
    `--shard ${text} names no share of the trials`,
    'Give it as in 2/8, the second of eight. The first is 1.',
  );
}

function patternOf(text: string): Pattern {
  const pattern = PATTERNS.find((each) => each === text.trim());
  if (pattern) return pattern;
  throw invalidOption(`--pattern ${text} is no pattern`, `Give one of ${PATTERNS.join(', ')}.`);
}

function jobsOf(given: number | undefined): number {
  if (given === undefined) {
    const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
    // A trial mostly waits.
    return Math.max(
      1,
      Math.min(4 * availableParallelism(), Math.floor(memory / BYTES_FOR_A_JOB), MAX_DEFAULT_JOBS),
    );
  }
  if (Number.isInteger(given) && given >= 1 && given <= MAX_JOBS) return given;
  throw invalidOption(
    `--jobs ${given} is no number of trials to run at once`,
    `Give a whole number from 1 to ${MAX_JOBS}.`,
  );
}

export const realClusterError = (flag: string) =>
  invalidOption(
    `check resets its clusters, so it runs only on a sandbox, and ${flag} names a real cluster`,
    'Leave it out.',
  );

function refuseUnusable(options: CheckOptions): void {
  const isGiven = (name: string) => (Reflect.get(options, name) ?? false) !== false;
  const real = options.sandbox === false ? 'no-sandbox' : REAL_TARGET.find(isGiven);
  if (real) throw realClusterError(`--${kebabCase(real)}`);
  const usable = new Set([...namesIn(...CHECK_GROUPS), 'contexts', 'logger', 'signal', 'command']);
  const unusable = Object.keys(options).find(
    (name) => isGiven(name) && (!usable.has(name) || UNUSABLE.includes(name)),
  );
  if (unusable) throw invalidOption(`--${kebabCase(unusable)} has no meaning in a check`, 'Leave it out.');
  const early = options.replay === undefined && REPLAY_ONLY.find(isGiven);
  if (early)
    throw invalidOption(
      `--${kebabCase(early)} is for one run, and a check has many`,
      'Give it together with --replay.',
    );
}

/** Checks the options, and sorts them. @internal */
export function settingsOf(options: CheckOptions): Settings {
  const { command = [], ...known } = options;
  checkLibraryOptions({ ...known, sandbox: known.sandbox ?? true });
  refuseUnusable(options);
  if (!Array.isArray(command) || command.some((word) => typeof word !== 'string'))
    throw invalidOption(
      'the option "command" has a wrong value',
      'Give a program and its arguments, as a list.',
    );
  const named = listOf(options.pattern).flatMap((text) => text.split(','));
  const run = {
    ...without(known, Object.keys(CHECK_OPTIONS)),
    sandbox: true,
    watch: false,
    cache: false,
    grace: 0,
    keepCalls: 100,
  };
  return {
    patterns: named.length > 0 ? named.map(patternOf) : PATTERNS,
    // A forwarded port leads to one sandbox.
    jobs: Math.min(jobsOf(options.jobs), listOf(options.forward).length > 0 ? 1 : Infinity),
    budgetMs: durationOf('budget', options.budget),
    patienceMs: durationOf('patience', options.patience),
    shard: shardOf(options.shard),
    ignored: listOf(options.ignoreField).map(parseIgnoredField),
    operator: without(run, REPLAY_ONLY),
    replayed: run,
  };
}
