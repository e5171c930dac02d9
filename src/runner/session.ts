import { existsSync, mkdirSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { abortableStart } from '../abort.js';
import type { CleanupStack } from '../cleanup.js';
import { releaseLease } from '../features/leases/release.js';
import { LeaseTracker } from '../features/leases/tracker.js';
import { type Logger, silentLogger } from '../logger.js';
import { listOf, type RunnerOptions } from '../options/options.js';
import { startWatchdog, type Watchdog } from '../processes/watchdog.js';
import type { Proxy, ProxyOptions } from '../proxy/api.js';
import { type OpenProxy, openProxy } from '../proxy/proxy.js';
import type { Terminal } from '../terminal.js';
import { Builder } from './builder.js';
import { provideServingCerts } from './cluster/serving-certs.js';
import type { Plan } from './detect/plan.js';
import { type EntryReader, type EnvironmentOptions, userEnvironment } from './env/entries.js';
import {
  childEnvironment,
  type Environment,
  foreignKubeconfig,
  overruledEntries,
} from './env/environment.js';
import type { Command } from './programs.js';

const DEFAULT_GRACE_SECONDS = 10;

export type RunOptions = ProxyOptions & RunnerOptions;

/** What only the command passes. */
export interface RunHooks extends Pick<EnvironmentOptions, 'configEnv'> {
  readonly terminal?: Terminal | undefined;
  /** Called when the proxy serves, before any build or child. */
  readonly onReady?: (proxy: Proxy) => void;
}

export interface Launch {
  readonly command: Command;
  readonly env: Environment;
}

/** All that stays up while children come and go. */
export interface Session extends Pick<OpenProxy, 'proxy' | 'mark'> {
  readonly logger: Logger;
  readonly watchdog: Watchdog;
  readonly graceMs: number;
  readonly builder: Builder;
  /** Builds, sets the clusters up, and gives what to start. `changed` is as for a plan's build. */
  prepare(changed?: readonly string[]): Promise<Launch>;
  /** Makes `prepare` give up, now and from now on. */
  readonly cancel: () => void;
  /** Call it when a child is dead. */
  readonly releaseLeases: () => Promise<void>;
}

interface SessionRequest {
  readonly plan: Plan;
  readonly args: readonly string[];
  readonly isOneOff: boolean;
  readonly readEntries: EntryReader;
  readonly options: RunOptions;
  readonly hooks: RunHooks;
}

async function checkedSetup({ plan, options }: SessionRequest, logger: Logger) {
  const paths = [...listOf(options.crds), ...listOf(options.webhooks)];
  if (paths.length === 0) return undefined;
  const { ClusterSetup } = await import('./cluster/setup.js');
  const setup = new ClusterSetup(options, logger);
  const awaitsBuild = (options.build || plan.generatesManifests) && !paths.every((path) => existsSync(path));
  if (!awaitsBuild) await setup.read();
  return setup;
}

/** The signal ends the proxy's start, but not the proxy: a child that is stopping still needs it. */
function openProxyFor({ options, hooks, isOneOff }: SessionRequest, trackers: Map<string, LeaseTracker>) {
  const { signal, logger = silentLogger, dryRun = false } = options;
  return abortableStart(signal, (starting) =>
    openProxy(
      { ...options, signal: starting },
      {
        terminal: hooks.terminal,
        leases({ context, client }) {
          const tracker = new LeaseTracker({ client, logger, dryRun, repeats: isOneOff ? 2 : 1 });
          trackers.set(context, tracker);
          return tracker.layer;
        },
      },
    ),
  );
}

function onceEach(logger: Logger): (message: string) => void {
  const said = new Set<string>();
  return (message) => {
    if (!said.has(message)) logger.warn(message);
    said.add(message);
  };
}

export async function openSession(request: SessionRequest, cleanup: CleanupStack): Promise<Session> {
  const { plan, args, readEntries, options, hooks } = request;
  const { logger = silentLogger, build, namespace } = options;
  const graceMs = (options.grace ?? DEFAULT_GRACE_SECONDS) * 1000;
  const setup = await checkedSetup(request, logger);

  const trackers = new Map<string, LeaseTracker>();
  const opened = await openProxyFor(request, trackers);
  const { proxy, clusters } = opened;
  const mark = (text: string) => opened.mark(text);
  cleanup.use(proxy);
  hooks.onReady?.(proxy);
  const watchdog = cleanup.use(startWatchdog());
  const folder = resolve(mkdtempSync(join(tmpdir(), 'kdevproxy-run-')));
  watchdog.guardFolder(folder);
  const proxyFolder = dirname(proxy.kubeconfigPath);
  if (!options.writeKubeconfig && basename(proxyFolder).startsWith('kdevproxy-'))
    watchdog.guardFolder(proxyFolder);
  const output = join(folder, 'bin');
  mkdirSync(output);

  const builder = new Builder({ plan, build, folder: output, graceMs, watchdog, logger, mark });
  const certs = options.webhooks
    ? await provideServingCerts({
        env: await userEnvironment(readEntries),
        folder,
        isSandbox: !!options.sandbox,
        logger,
      })
    : undefined;
  const cancelled = new AbortController();
  const warn = onceEach(logger);

  async function currentEnvironment(): Promise<Environment> {
    const entries = await readEntries();
    const sources = { inherited: process.env, entries, proxy: proxy.env, namespace };
    for (const name of overruledEntries(sources))
      warn(`ignoring your ${name}: it would lead round the proxy`);
    return childEnvironment(sources);
  }

  async function prepare(changed?: readonly string[]): Promise<Launch> {
    const env = await currentEnvironment();
    const built = await builder.build(env, changed);
    const command = { ...built, args: [...built.args, ...args] };
    // A restart that was asked for also brings back what has been deleted from the cluster.
    if (changed?.length === 0) setup?.forgetCrds();
    await setup?.apply({ clusters, webhookCa: certs?.ca, signal: cancelled.signal });
    const foreign = foreignKubeconfig(command.args, proxy.kubeconfigPath);
    if (foreign)
      warn(
        `the arguments name another kubeconfig, ${foreign}: calls made with it do not go through the proxy. Leave it out, or pass "$KUBECONFIG" through sh -c.`,
      );
    return { command, env: { ...env, ...certs?.env } };
  }

  async function releaseLeases(): Promise<void> {
    const releases = clusters.map(async (cluster) => {
      const held = (await trackers.get(cluster.context)?.takeHeld()) ?? [];
      if (options.releaseLeases !== false)
        await Promise.all(held.map((lease) => releaseLease(lease, cluster, logger)));
    });
    await Promise.all(releases);
  }

  function cancel(): void {
    cancelled.abort();
    builder.cancel();
  }

  return { proxy, mark, logger, watchdog, graceMs, builder, prepare, cancel, releaseLeases };
}
