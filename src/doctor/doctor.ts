import { CleanupStack } from '../cleanup.js';
import { abortedError, type ErrorCode, explain, KdevproxyError } from '../errors.js';
import { checkGuardOptions } from '../features/guards/guards.js';
import { checkIdentityFlags } from '../features/identity/wanted.js';
import type { Target } from '../kubeconfig/target.js';
import { type Logger, silentLogger } from '../logger.js';
import { checkLibraryOptions } from '../options/check.js';
import { type GuardOptions, type IdentityOptions, listOf } from '../options/options.js';
import { connect, type Connection } from '../proxy/connection.js';
import type { QueryOptions } from '../proxy/queries.js';
import { type Choice, chooseTargets } from '../proxy/targets.js';
import type { Terminal } from '../terminal.js';
import { checkIdentity, checkUser, checkWatch } from './cluster.js';
import { askVersionOnce, checkLogin, checkPrefix, checkRoute, checkTls, describeFiles } from './start-up.js';
import type { Finding, Step } from './step.js';

const LATER_STEPS = ['route', 'tls', 'login', 'prefix', 'identity', 'user', 'watch'] as const;
type LaterStep = (typeof LATER_STEPS)[number];

export interface Check extends Finding {
  /** Empty when the failure came before any context was chosen. */
  readonly context: string;
  readonly name: 'files' | LaterStep;
}

export interface Diagnosis {
  /** No check failed. Warnings do not count. */
  readonly ok: boolean;
  readonly checks: readonly Check[];
}

export type DiagnoseOptions = QueryOptions & GuardOptions & IdentityOptions;

type Report = (check: Check) => void;

/** Looking up `--rancher-cluster` already goes to Rancher, so it can fail at a later step than the files. */
const STEP_OF_CODE: Partial<Record<ErrorCode, LaterStep>> = {
  UNREACHABLE: 'route',
  UNTRUSTED: 'tls',
  LOGIN_FAILED: 'login',
  API_ERROR: 'prefix',
};

function failure(error: unknown, signal: AbortSignal | undefined): Finding {
  if (signal?.aborted) throw abortedError(signal);
  const known = error instanceof KdevproxyError ? error : undefined;
  // Some hints send the user here.
  const remedy = known?.hint?.replace(
    /, or run `kdevproxy doctor`| If it keeps failing, run `kdevproxy doctor`\./,
    '',
  );
  return {
    status: 'failed',
    detail: known?.message ?? explain(error),
    remedy: remedy ?? "Try again, and show this to the cluster's administrator if it stays.",
  };
}

/** The checks say all that a connection would warn of. What a plugin or ssh tells the user still gets through. */
const withoutWarnings = (logger: Logger | undefined): Logger => ({
  ...silentLogger,
  info: (message, fields) => logger?.info(message, fields),
});

function stepsFor(connection: Connection, choice: Choice, options: DiagnoseOptions): Record<LaterStep, Step> {
  const version = askVersionOnce(connection);
  return {
    route: () => checkRoute(connection),
    tls: () => checkTls(connection, choice.route),
    login: () => checkLogin(connection, version),
    prefix: async () => checkPrefix(connection, await version(), choice.contexts, options),
    identity: () => checkIdentity(connection, options),
    user: () => checkUser(connection, options),
    watch: () => checkWatch(connection),
  };
}

async function examine(
  target: Target,
  choice: Choice,
  options: DiagnoseOptions,
  cleanup: CleanupStack,
  report: Report,
) {
  const { context } = target;
  let steps: Record<LaterStep, Step> | undefined;
  try {
    const logger = withoutWarnings(choice.route.logger);
    steps = stepsFor(cleanup.use(await connect(target, { ...choice.route, logger })), choice, options);
    report({ context, name: 'files', ...describeFiles(target) });
  } catch (error) {
    report({ context, name: 'files', ...failure(error, options.signal) });
  }
  for (const name of LATER_STEPS) {
    let finding: Finding = { status: 'skipped', detail: 'an earlier step failed' };
    try {
      if (steps) finding = await steps[name]();
    } catch (error) {
      finding = failure(error, options.signal);
      steps = undefined;
    }
    report({ context, name, ...finding });
  }
}

export function runChecks(
  options: DiagnoseOptions,
  onCheck?: Report,
  terminal?: Terminal,
): Promise<Diagnosis> {
  return CleanupStack.during(async (cleanup) => {
    checkLibraryOptions(options);
    checkGuardOptions(options);
    checkIdentityFlags(options);
    const checks: Check[] = [];
    const report = (check: Check) => {
      checks.push(check);
      onCheck?.(check);
    };
    const choice = await chooseTargets({ ...options, terminal }, cleanup).catch((error: unknown) => {
      const name = (error instanceof KdevproxyError && STEP_OF_CODE[error.code]) || 'files';
      const context = [...listOf(options.contexts), ...listOf(options.rancherCluster)].join(', ');
      report({ context, name, ...failure(error, options.signal) });
    });
    if (choice) for (const target of choice.targets) await examine(target, choice, options, cleanup, report);
    return { ok: checks.every(({ status }) => status !== 'failed'), checks };
  });
}

/**
 * Takes the steps of a start one by one, then looks at the cluster. A failure is part of the result.
 * `onCheck` hears of each check as soon as it is done.
 */
export function diagnose(options: DiagnoseOptions = {}, onCheck?: Report): Promise<Diagnosis> {
  return runChecks(options, onCheck);
}
