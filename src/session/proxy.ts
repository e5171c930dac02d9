import { blameAbort, onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { explain } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { LaunchCause } from '../base/launch-cause.js';
import { type ConfigEnv, entryReader } from '../runner/environment/entries.js';
import { DEFAULT_DEBOUNCE_MS } from '../runner/watcher/options.js';
import { watchScopeOf } from '../runner/watcher/scope.js';
import type { Proxy, ProxyOptions } from './api.js';
import { type InLibrary, offerSeats, separateSandbox } from './lifetimes.js';
import { type Circumstances, type OpenProxy, prepareProxy } from './open.js';
import { checkLibraryOptions, refuseRunnerOptions, refuseUnusedOptions } from './options.js';
import type { Seat } from './seat.js';

/** What only the command passes. @internal */
export type CommandExtras = ConfigEnv &
  Pick<
    Circumstances,
    'terminal' | 'home' | 'sharedSandbox' | 'trialLayer' | 'privatePorts' | 'ownDeployments'
  >;

/** Does for an operator that someone else starts what `run` does before each launch: now, and at each save. */
async function keepReadyForOperator({ launches, run }: Seat): Promise<void> {
  const { logger, cleanup } = run;
  const closing = new AbortController();
  const prepare = (cause: LaunchCause) => launches.prepare({ args: [] }, { cause, signal: closing.signal });
  let preparing: Promise<unknown> = prepare({ type: 'start' });
  cleanup.defer(() => preparing.catch(ignore));
  cleanup.defer(() => closing.abort());
  cleanup.defer(onAbort(run.signal, () => closing.abort()));
  await preparing;

  const scope = watchScopeOf(launches.inputs, launches.outputs);
  if (scope.roots.length === 0) return;
  const onChange = (paths: readonly string[]) => {
    preparing = preparing
      .then(() => prepare({ type: 'saved', paths }))
      .catch((error: unknown) => closing.signal.aborted || logger.error(explain(error)));
  };
  const { startWatcher } = await import('../runner/watcher/watcher.js');
  cleanup.use(
    await startWatcher({ ...scope, poll: false, debounceMs: DEFAULT_DEBOUNCE_MS, logger, onChange }),
  );
}

/** A proxy with no child of its own. Its signal also closes it. @internal */
export async function openStandalone(options: ProxyOptions, extras: CommandExtras = {}): Promise<OpenProxy> {
  checkLibraryOptions(options);
  const { signal, writeEnv } = options;
  // Without a file to write them to, the project's variables are of no use here.
  const given = writeEnv ? options : { ...options, env: undefined, envFile: undefined };
  const readEntries = entryReader(writeEnv ? { ...options, ...extras } : {});
  await readEntries();
  const prepared = await prepareProxy(given, { child: 'none', readEntries }, extras);
  const { cleanup } = prepared.seat.run;
  return CleanupStack.guard(async () => {
    const opened = await prepared.open();
    await keepReadyForOperator(prepared.seat).catch(blameAbort(signal));
    // A failure stays with the promise, for a caller who awaits `close()`.
    cleanup.defer(onAbort(signal, () => void cleanup.close().catch(ignore)));
    offerSeats(opened.proxy, prepared);
    return opened;
  }, cleanup);
}

/** Serves each cluster on a local port, with its whole URL kept. */
export async function startProxy(given: InLibrary<ProxyOptions> = {}): Promise<Proxy> {
  refuseRunnerOptions(given);
  refuseUnusedOptions(given);
  const { options, sharedSandbox } = separateSandbox(given);
  return (await openStandalone(options, { sharedSandbox })).proxy;
}
