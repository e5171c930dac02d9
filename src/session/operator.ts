import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { abortedError, KdevproxyError } from '../base/errors.js';
import { silentLogger } from '../base/logger.js';
import { listOf, type OneOrMany } from '../base/options/options.js';
import type { ProcessExit } from '../base/processes/child.js';
import { detect } from '../project/detect.js';
import { withProjectSettings } from '../project/settings.js';
import { Driver } from '../runner/driver.js';
import { entryReader, userEnvironment } from '../runner/environment/entries.js';
import { describeExits, OutputTail } from '../runner/operator-log.js';
import type { Plan } from '../runner/plan.js';
import type { WatchScope } from '../runner/watcher/ignore-rules.js';
import { DEFAULT_DEBOUNCE_MS } from '../runner/watcher/options.js';
import { describeScope, watchScopeOf } from '../runner/watcher/scope.js';
import type { Proxy } from './api.js';
import { leaseHint } from './lease-hint.js';
import { checkLibraryOptions, warnOfUnusedOptions } from './options.js';
import { openSession, type RunHooks, type RunOptions, type Session } from './session.js';

export interface OperatorOptions extends RunOptions {
  /** Passed to the operator. */
  readonly args?: readonly string[] | undefined;
}

export interface RunningOperator extends AsyncDisposable {
  readonly proxy: Proxy;
  /** The exits that nobody asked for, oldest first. After each the operator is started again. */
  readonly exits: readonly ProcessExit[];
  /** The last million characters of its stdout and stderr, over all its launches. */
  readonly output: string;
  /**
   * Resolves once everything is closed. With `watch: false` that also happens when the operator exits,
   * and then it gives that status. Otherwise it gives 0.
   */
  readonly done: Promise<number>;
  /** Resolves when the new process has started. If the build fails it rejects, and the old one stays. */
  restart(): Promise<void>;
  /** Stops the operator within the grace period, releases its Leases and closes the proxy. */
  close(): Promise<void>;
  /** Like `close`, with no grace period. */
  kill(): Promise<void>;
}

function givenWatchPaths({ watch }: RunOptions): readonly string[] {
  return typeof watch === 'boolean' ? [] : listOf(watch);
}

function checkWatchPaths(options: RunOptions): void {
  const missing = givenWatchPaths(options).find((path) => !existsSync(path));
  if (missing === undefined) return;
  throw new KdevproxyError('INVALID_FILE', `cannot watch ${missing}: it does not exist`, {
    hint: 'Give --watch a file or a folder, not a pattern. --ignore takes patterns.',
  });
}

function watchScope(plan: Plan, { launches }: Session, options: RunOptions): WatchScope | undefined {
  if (options.watch === false) return undefined;
  const given = givenWatchPaths(options).map((path) => ({ path: resolve(path) }));
  return watchScopeOf(
    [...plan.watch, ...given, ...launches.inputs],
    [...(plan.outputs ?? []), ...launches.outputs],
    listOf(options.ignore),
  );
}

/** Without `output`, the operator writes straight to our terminal. */
export function launchOperator(
  operator: OneOrMany,
  options: OperatorOptions,
  hooks: RunHooks,
  output?: OutputTail,
): Promise<RunningOperator> {
  return CleanupStack.guard(async (cleanup) => {
    checkLibraryOptions(options);
    const readEntries = entryReader({ ...options, configEnv: hooks.configEnv });
    const { logger = silentLogger, args = [], poll = false, debounce = DEFAULT_DEBOUNCE_MS } = options;
    const env = await userEnvironment(readEntries);
    const plan = await detect(operator, {
      ...options,
      env,
      hasBuild: !!options.build,
      hasWatch: givenWatchPaths(options).length > 0,
    });
    checkWatchPaths(options);
    const isWholeCommand = typeof operator !== 'string';
    const stated = await withProjectSettings(operator, options);
    const session = await openSession(
      { plan, args, child: 'operator', isWholeCommand, readEntries, hooks, ...stated },
      cleanup,
    );
    const scope = watchScope(plan, session, options);
    logger.info(`detected ${plan.kind}; watching ${describeScope(scope)}`);

    const onChange = (paths: readonly string[]) => void driver.change(paths);
    const { startWatcher } = await import('../runner/watcher/watcher.js');
    const watcher = scope?.roots.length
      ? cleanup.use(await startWatcher({ ...scope, poll, debounceMs: debounce, logger, onChange }))
      : undefined;
    const argv = [...(isWholeCommand ? operator : []), ...args];
    const hasPodFiles = options.inPod || options.deployment;
    const onExit = hasPodFiles ? undefined : leaseHint(plan, argv, session.proxy, logger);
    const onOutput = output?.add.bind(output);
    const driver: Driver = new Driver({ launcher: session, watcher, onExit, onOutput });
    session.board.operatorState = () =>
      driver.hasLaunched ? describeExits(driver.exits) : 'The operator has not started: its build failed.';
    cleanup.defer(() => driver.finished);
    cleanup.defer(onAbort(options.signal, () => driver.close()));
    const first = await driver.change();
    if (!first.started && first.isFatal)
      throw options.signal?.aborted ? abortedError(options.signal) : first.error;

    const done = driver.finished.then((status) => cleanup.close().then(() => status));
    // Whoever closes learns of a failure there, and need not also handle this.
    done.catch(() => {});
    const close = async () => {
      driver.close();
      await done;
    };
    return {
      proxy: session.proxy,
      exits: driver.exits,
      get output() {
        return output?.text ?? '';
      },
      done,
      async restart() {
        const outcome = await driver.change();
        if (!outcome.started) throw outcome.error;
      },
      close,
      kill() {
        driver.kill();
        return close();
      },
      [Symbol.asyncDispose]: close,
    };
  });
}

/**
 * Starts a proxy and runs an operator behind it, restarting it when it changes or crashes. `operator` is a
 * file, a project folder, or a command as a list. Resolves when it has started, or when its first build has
 * failed and a change is awaited.
 */
export function startOperator(operator: OneOrMany, options: OperatorOptions = {}): Promise<RunningOperator> {
  warnOfUnusedOptions(options);
  return launchOperator(operator, options, {}, new OutputTail());
}
