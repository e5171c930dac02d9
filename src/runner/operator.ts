import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { relative, resolve } from 'node:path';
import { onAbort } from '../abort.js';
import { CleanupStack } from '../cleanup.js';
import { abortedError, KdevproxyError } from '../errors.js';
import { silentLogger } from '../logger.js';
import { listOf, type OneOrMany } from '../options/options.js';
import { checkLibraryOptions } from '../options/check.js';
import type { Proxy } from '../proxy/api.js';
import { detect } from './detect/detect.js';
import type { Plan } from './detect/plan.js';
import { Driver } from './driver.js';
import { entryReader, userEnvironment } from './env/entries.js';
import { isPipe } from './pipes.js';
import { isFolder } from './programs.js';
import { openSession, type RunHooks, type RunOptions } from './session.js';
import type { WatchRoot, WatchScope } from './watch/ignore-rules.js';

const DEFAULT_DEBOUNCE_MS = 200;

export interface OperatorOptions extends RunOptions {
  /** Passed to the operator. */
  readonly args?: readonly string[] | undefined;
}

export interface RunningOperator extends AsyncDisposable {
  readonly proxy: Proxy;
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

const absolute = (...paths: (OneOrMany | undefined)[]) => paths.flatMap(listOf).map((path) => resolve(path));

function watchScope(plan: Plan, options: RunOptions): WatchScope {
  const given = givenWatchPaths(options);
  const missing = given.find((path) => !existsSync(path));
  if (missing !== undefined) {
    throw new KdevproxyError('INVALID_FILE', `cannot watch ${missing}: it does not exist`, {
      hint: 'Give --watch a file or a folder, not a pattern. --ignore takes patterns.',
    });
  }
  const roots: WatchRoot[] = [
    ...plan.watch,
    ...absolute(given, options.envFile).map((path) => ({ path })),
    ...absolute(options.crds, options.webhooks).map((path) => ({ path, only: /\.(ya?ml|json)$/i })),
  ];
  const ownFiles = absolute(options.record, options.rbacOut, options.writeKubeconfig);
  // Our temporary files may lie inside a project. A project may also lie inside the temporary folder.
  const temporary = absolute(tmpdir()).filter((folder) =>
    roots.every(({ path }) => !`${path}/`.startsWith(`${folder}/`)),
  );
  return {
    roots: roots.filter(({ path }) => !isPipe(path)),
    ignore: listOf(options.ignore),
    outputs: [...(plan.outputs ?? []), ...ownFiles, ...temporary],
  };
}

function describeScope(scope: WatchScope | undefined): string {
  const shown = (path: string) => (relative('', path).startsWith('..') ? path : relative('', path) || '.');
  const roots = scope?.roots.map(({ path, only }) =>
    only && isFolder(path) ? `source files in ${shown(path)}` : shown(path),
  );
  return [...new Set(roots)].join(', ') || 'nothing';
}

export function launchOperator(
  operator: OneOrMany,
  options: OperatorOptions,
  hooks: RunHooks,
): Promise<RunningOperator> {
  return CleanupStack.guard(async (cleanup) => {
    checkLibraryOptions(options);
    const readEntries = entryReader({ ...options, configEnv: hooks.configEnv });
    const { logger = silentLogger, args = [], poll = false, debounce = DEFAULT_DEBOUNCE_MS } = options;
    const env = await userEnvironment(readEntries);
    const plan = await detect(operator, {
      env,
      hasBuild: !!options.build,
      hasWatch: givenWatchPaths(options).length > 0,
    });
    const scope = options.watch === false ? undefined : watchScope(plan, options);
    const session = await openSession({ plan, args, isOneOff: false, readEntries, options, hooks }, cleanup);
    logger.info(`detected ${plan.kind}; watching ${describeScope(scope)}`);

    const onChange = (paths: readonly string[]) => void driver.change(paths);
    const { startWatcher } = await import('./watch/watcher.js');
    const watcher = scope?.roots.length
      ? cleanup.use(await startWatcher({ ...scope, poll, debounceMs: debounce, logger, onChange }))
      : undefined;
    const driver: Driver = new Driver({ session, watcher });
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
  return launchOperator(operator, options, {});
}
