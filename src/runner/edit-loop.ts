import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { CleanupStack } from '../base/cleanup.js';
import { KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import { listOf } from '../base/options/options.js';
import { mayGoUnawaited } from '../base/waiting.js';
import { Driver, type DriverOptions } from './driver.js';
import { Hints } from './hints.js';
import { type Host, launcherFor, type LaunchOptions, type Program } from './launcher.js';
import { openOutput, type OutputOptions } from './output.js';
import type { WatchScope } from './watcher/ignore-rules.js';
import type { WatchOptions } from './watcher/options.js';
import { describeScope, watchScopeOf } from './watcher/scope.js';
import { startWatcher } from './watcher/watcher.js';

export type LoopOptions = WatchOptions &
  LaunchOptions &
  OutputOptions &
  Pick<DriverOptions, 'awaitsGoodBuild' | 'restartsAlways' | 'onExit'> & {
    readonly hasClusterNetwork: () => boolean;
  };

function givenWatchPaths({ watch }: WatchOptions): readonly string[] {
  return typeof watch === 'boolean' ? [] : listOf(watch);
}

export function checkWatchPaths(options: WatchOptions): void {
  const missing = givenWatchPaths(options).find((path) => !existsSync(path));
  if (missing === undefined) return;
  throw new KdevproxyError('INVALID_FILE', `cannot watch ${missing}: it does not exist`, {
    hint: 'Give --watch a file or a folder, not a pattern. --ignore takes patterns.',
  });
}

function watchScope({ plan }: Program, { launches }: Host, options: WatchOptions): WatchScope | undefined {
  if (options.watch === false) return undefined;
  const given = givenWatchPaths(options).map((path) => ({ path: resolve(path) }));
  return watchScopeOf(
    [...plan.watch, ...given, ...launches.inputs],
    [...(plan.outputs ?? []), ...launches.outputs],
    listOf(options.ignore),
  );
}

/** Joins one program's watcher, builder and driver. The driver's first `change()` sets them going. */
export async function openEditLoop(
  program: Program,
  host: Host,
  options: LoopOptions,
  cleanup: CleanupStack,
): Promise<Driver> {
  const { logger } = host;
  const { poll = false, debounce, hasClusterNetwork } = options;
  const scope = watchScope(program, host, options);
  logger.info(`detected ${program.plan.kind}; watching ${describeScope(scope)}`);

  const launcher = launcherFor(program, host, options);
  const hints = new Hints(logger, hasClusterNetwork);
  function onOutput(text: string): void {
    options.onOutput?.(text);
    hints.hear(text);
  }
  const mustHear = Boolean(options.onOutput ?? options.outputPrefix);
  // The first build does not wait for it.
  const output = mayGoUnawaited(
    openOutput({ ...options, onOutput, mustHear }, launcher.folder, launcher.watchdog),
  );
  cleanup.defer(() => output.then((opened) => opened.close(), ignore));

  const onChange = (paths: readonly string[]) => void driver.change(paths);
  const watcher = scope?.roots.length
    ? cleanup.use(await startWatcher({ ...scope, poll, debounceMs: debounce, logger, onChange }))
    : undefined;
  const driver: Driver = new Driver({ ...options, launcher, watcher, output, hints });
  cleanup.defer(() => {
    driver.close();
    return driver.finished;
  });
  return driver;
}
