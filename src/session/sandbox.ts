import { blameAbort, onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { ignore } from '../base/ignore.js';
import { checkOptionNames } from '../base/options/check.js';
import type { CommonOptions } from '../base/options/options.js';
import type { ManifestOptions } from '../features/manifests/feature.js';
import type { EnvironmentOptions } from '../runner/environment/options.js';
import { downstreamIds } from '../sandbox/cluster-ids.js';
import type { OpenSandbox } from '../sandbox/open.js';
import type { SandboxSettings } from '../sandbox/options.js';
import { serveControls } from '../sandbox/remote-controls.js';
import { withReset } from '../sandbox/reset/reset.js';
import type { Sandbox as BareSandbox } from '../sandbox/sandbox.js';
import { podRules } from './lifetimes.js';
import { checkLibraryOptions, namesIn, refuseRunnerOptions } from './options.js';
import { type CommandExtras, openStandalone } from './proxy.js';

export interface SandboxOptions extends CommonOptions, SandboxSettings, ManifestOptions, EnvironmentOptions {
  /** The ids of the downstream clusters. One, `c-m-sandbox`, by default. */
  readonly clusters?: readonly string[] | undefined;
}

export interface Sandbox extends BareSandbox {
  /** Replaces the `pods` rules at once. Wrong ones throw, and the old ones stay. */
  readonly setPods: (pods: SandboxSettings['pods'], folder?: string) => void;
}

/** @internal */
export const SANDBOX_GROUPS = ['Sandbox', 'Manifests', 'Environment'];

async function open(
  options: SandboxOptions,
  extras: CommandExtras,
  cleanup: CleanupStack,
): Promise<OpenSandbox> {
  checkOptionNames(options, ['clusters', 'logger', 'signal', ...namesIn(...SANDBOX_GROUPS)]);
  const { clusters, ...settings } = options;
  const asProxy = { ...settings, sandbox: true, contexts: downstreamIds(clusters), keepCalls: 0 };
  checkLibraryOptions(asProxy);

  // Manifests and an IDE's operator are a proxy's work, so for them the sandbox gets one.
  const needsProxy = [...namesIn('Manifests'), 'writeEnv'].some((name) => Reflect.get(options, name));
  if (needsProxy) {
    const { sandbox, proxy } = await openStandalone(asProxy, extras);
    cleanup.use(proxy);
    return sandbox!;
  }
  const { openSandbox } = await import('../sandbox/open.js');
  return cleanup.use(await openSandbox({ ...options, podsFolder: extras.home }));
}

/** @internal */
export function launchSandbox(options: SandboxOptions, extras: CommandExtras = {}): Promise<Sandbox> {
  const { signal } = options;
  return CleanupStack.guard(async (cleanup) => {
    const sandbox = await open(options, extras, cleanup);
    const { kubeconfigPath, clusters } = sandbox;
    const controls = await withReset(sandbox);
    cleanup.use(await serveControls(controls, kubeconfigPath));
    signal?.throwIfAborted();
    const close = () => cleanup.close();
    cleanup.defer(onAbort(signal, () => void close().catch(ignore)));
    const setPods: Sandbox['setPods'] = (pods, folder) => {
      sandbox.setPods(pods, folder);
      podRules.set(started, pods);
    };
    const started = { kubeconfigPath, clusters, ...controls, setPods, close, [Symbol.asyncDispose]: close };
    podRules.set(started, options.pods);
    return started;
  }).catch(blameAbort(signal));
}

/** Starts real API servers, one for each cluster, behind a front that has the shape of Rancher. */
export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  refuseRunnerOptions(options);
  return launchSandbox(options);
}
