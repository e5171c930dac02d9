import type { EnvironmentOptions } from '../environment/options.js';
import type { ManifestOptions } from '../features/manifests/options.js';
import { checkOptionNames } from '../options/check.js';
import type { CommonOptions } from '../options/options.js';
import { downstreamIds } from '../sandbox/cluster-ids.js';
import type { SandboxSettings } from '../sandbox/options.js';
import { publicSandbox, type Sandbox } from '../sandbox/sandbox.js';
import { checkLibraryOptions, optionsIn, refuseRunnerOptions } from './options.js';
import { type CommandExtras, openStandalone } from './proxy.js';

export interface SandboxOptions extends CommonOptions, SandboxSettings, ManifestOptions, EnvironmentOptions {
  /** The ids of the downstream clusters. One, `c-m-sandbox`, by default. */
  readonly clusters?: readonly string[] | undefined;
}

export const SANDBOX_GROUPS = ['Sandbox', 'Manifests', 'Environment'];

export async function launchSandbox(options: SandboxOptions, extras?: CommandExtras): Promise<Sandbox> {
  checkOptionNames(options, ['clusters', 'logger', 'signal', ...Object.keys(optionsIn(...SANDBOX_GROUPS))]);
  const { clusters, ...settings } = options;
  const asProxy = { ...settings, sandbox: true, contexts: downstreamIds(clusters), keepCalls: 0 };
  checkLibraryOptions(asProxy);

  // Manifests and an IDE's operator are a proxy's work, so for them the sandbox gets one.
  const needsProxy = [...Object.keys(optionsIn('Manifests')), 'writeEnv'].some((name) =>
    Reflect.get(options, name),
  );
  if (needsProxy) {
    const { sandbox, proxy } = await openStandalone(asProxy, extras);
    return publicSandbox(sandbox!, () => proxy.close());
  }
  const { openSandbox } = await import('../sandbox/open.js');
  const sandbox = await openSandbox(options);
  return publicSandbox(sandbox, sandbox.close);
}

/** Starts real API servers, one for each cluster, behind a front that has the shape of Rancher. */
export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  refuseRunnerOptions(options);
  return launchSandbox(options);
}
