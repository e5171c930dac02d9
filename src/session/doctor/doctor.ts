import { CleanupStack } from '../../base/cleanup.js';
import { abortedError, type ErrorCode, explain, KdevproxyError } from '../../base/errors.js';
import { type Logger, silentLogger } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import type { Terminal } from '../../base/terminal.js';
import { connect, type RemoteAccess } from '../../cluster/access.js';
import type { Remote } from '../../cluster/kubeconfig/remote.js';
import { probe } from '../../cluster/probe.js';
import { checkGuardOptions, type GuardOptions } from '../../features/guards/feature.js';
import { checkIdentityFlags, type IdentityOptions } from '../../features/identity/feature.js';
import type { Answer } from '../../kube/client.js';
import { type Choice, chooseRemotes } from '../choose.js';
import { checkLibraryOptions } from '../options.js';
import type { QueryOptions } from '../queries.js';
import { checkIdentity, checkUser, checkWatch } from './cluster.js';
import { withMeantUrl } from './mistaken-url.js';
import { checkLogin, checkPrefix, checkRoute, checkTls, describeFiles } from './start-up.js';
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

function stepsFor(access: RemoteAccess, choice: Choice, options: DiagnoseOptions): Record<LaterStep, Step> {
  let asked: Promise<Answer> | undefined;
  const version = () => (asked ??= probe(access));
  return {
    route: () => checkRoute(access),
    tls: () => checkTls(access, choice.route, version),
    login: () => checkLogin(access, version),
    prefix: () =>
      version()
        .then((answer) => checkPrefix(access, answer, choice.contexts, options))
        .catch((error: unknown) => {
          throw withMeantUrl(error, access.remote);
        }),
    identity: () => checkIdentity(access, options),
    user: () => checkUser(access, options),
    watch: () => checkWatch(access),
  };
}

async function examine(
  remote: Remote,
  choice: Choice,
  options: DiagnoseOptions,
  cleanup: CleanupStack,
  report: Report,
) {
  const { context } = remote;
  let steps: Record<LaterStep, Step> | undefined;
  try {
    const logger = withoutWarnings(choice.route.logger);
    steps = stepsFor(cleanup.use(await connect(remote, { ...choice.route, logger })), choice, options);
    report({ context, name: 'files', ...describeFiles(remote) });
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

/** @internal */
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
    const choice = await chooseRemotes({ ...options, terminal }, cleanup).catch((error: unknown) => {
      const name = (error instanceof KdevproxyError && STEP_OF_CODE[error.code]) || 'files';
      const context = [...listOf(options.contexts), ...listOf(options.rancherCluster)].join(', ');
      report({ context, name, ...failure(error, options.signal) });
    });
    if (choice) for (const remote of choice.remotes) await examine(remote, choice, options, cleanup, report);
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
