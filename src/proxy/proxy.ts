import { onAbort } from '../abort.js';
import { CleanupStack } from '../cleanup.js';
import { abortedError } from '../errors.js';
import { Faults } from '../features/faults/faults.js';
import { activeGuards, checkGuardOptions, guardCluster } from '../features/guards/guards.js';
import { KubeClient } from '../kube/client.js';
import { chain, type Layer } from '../kube/handler.js';
import { checkKubeconfigDestination, localKubeconfig } from '../kubeconfig/local.js';
import { serverOf } from '../kubeconfig/target.js';
import { type LocalSide, prepareLocalSide } from '../listener/local-side.js';
import { type Logger, silentLogger } from '../logger.js';
import { checkLibraryOptions, refuseRunnerOptions } from '../options/check.js';
import type { Terminal } from '../terminal.js';
import type { Proxy, ProxyOptions } from './api.js';
import type { Connection } from './connection.js';
import { publicProxy } from './facade.js';
import { type Identity, prepareIdentity } from './identity.js';
import { publishKubeconfig } from './kubeconfig-file.js';
import { type Seeing, startSeeing } from './seeing.js';
import { announce, checkCluster, warnAboutCluster } from './start-checks.js';
import { chooseTargets, connectAll } from './targets.js';

/** What the command and the runner add to the library's options. */
export interface ProxyHooks {
  readonly terminal?: Terminal | undefined;
  readonly leases?: ((cluster: { context: string; client: KubeClient }) => Layer) | undefined;
}

export interface OpenCluster {
  readonly context: string;
  readonly namespace: string;
  readonly server: string;
  readonly url: string;
  /** Host and port, or the path of a Unix socket. */
  readonly address: string;
  /** For our own writes: it has the developer's identity, obeys the guards and stays out of the reports. */
  readonly client: KubeClient;
  /** Why a guard would keep this call from being stored, if one would. */
  whyBlocked(method: string, target: string): string | undefined;
}

export interface OpenProxy {
  readonly proxy: Proxy;
  readonly clusters: readonly OpenCluster[];
  /** Shows a restart or a build on the live page. */
  mark(text: string): void;
}

type Options = ProxyOptions & { readonly logger: Logger };

/** What all clusters of one proxy share. */
interface Shared {
  readonly options: Options;
  readonly hooks: ProxyHooks;
  readonly local: LocalSide;
  readonly identity: Identity;
  readonly seeing: Seeing;
  readonly faults: Faults;
  readonly cleanup: CleanupStack;
}

async function serveCluster(connection: Connection, index: number, shared: Shared): Promise<OpenCluster> {
  const { options, hooks, local, identity, seeing, faults, cleanup } = shared;
  const { context, namespace } = connection.target;
  const guards = cleanup.use(await guardCluster(connection, options));
  const role = await identity.forCluster(connection);
  const client = new KubeClient(chain([guards.fence, guards.dryRun], connection.handler), {
    login: () => connection.login(),
  });

  // The order in which a call meets the features.
  const layers = [
    seeing.layer(context),
    guards.fence,
    guards.report,
    guards.dryRun,
    faults.layer(context, connection.client),
    hooks.leases?.({ context, client }),
    role.rbac,
    role.owner,
  ];
  const { url, address } = cleanup.use(await local.serve(chain(layers, role.handler), index));
  return {
    context,
    namespace,
    server: serverOf(connection.target),
    url,
    address,
    client,
    whyBlocked: guards.whyBlocked,
  };
}

async function assemble(options: Options, hooks: ProxyHooks, cleanup: CleanupStack): Promise<OpenProxy> {
  const { logger, waitForCluster = true } = options;
  // What can be wrong on this machine comes first, before a sandbox starts or a login prompts.
  checkGuardOptions(options);
  const faults = new Faults(options.fault, logger);
  if (options.writeKubeconfig) await checkKubeconfigDestination(options.writeKubeconfig);
  const identity = await prepareIdentity(options);
  const local = await prepareLocalSide(options, logger);

  const choice = await chooseTargets({ ...options, terminal: hooks.terminal }, cleanup);
  const connections = await connectAll(choice, cleanup);
  for (const connection of connections) announce(connection, logger);
  if (waitForCluster)
    await Promise.all(connections.map((connection) => checkCluster(connection, choice.contexts, options)));

  const guards = activeGuards(options);
  if (guards.length > 0) logger.info(`guards: ${guards.join(', ')}`);
  const view = connections.map(({ target, client }) => ({
    context: target.context,
    server: serverOf(target),
    namespace: target.namespace,
    client,
  }));
  const seeing = cleanup.use(
    await startSeeing(options, { clusters: view, guards, permissions: () => identity.permissions() }),
  );

  // The reports are written after the last call, and only by a proxy that did start.
  const reports = cleanup.use(new CleanupStack());
  const served: OpenCluster[] = [];
  for (const [index, connection] of connections.entries()) {
    served.push(
      await serveCluster(connection, index, { options, hooks, local, identity, seeing, faults, cleanup }),
    );
  }
  const kubeconfig = localKubeconfig(served, local.access);
  const kubeconfigPath = await publishKubeconfig(kubeconfig, options, cleanup);
  await seeing.beginRecord();
  reports.use(identity);
  reports.use(faults);

  if (!waitForCluster) {
    let warnings = logger;
    cleanup.defer(() => (warnings = silentLogger));
    for (const connection of connections)
      void warnAboutCluster(connection, options, (text) => warnings.warn(text));
  }
  const proxy = publicProxy({
    served,
    kubeconfig,
    kubeconfigPath,
    identity,
    seeing,
    faults,
    close: () => cleanup.close(),
  });
  return { proxy, clusters: served, mark: (text) => seeing.mark(text) };
}

export async function openProxy(options: ProxyOptions, hooks: ProxyHooks = {}): Promise<OpenProxy> {
  checkLibraryOptions(options);
  const { signal, logger = silentLogger } = options;
  if (signal?.aborted) throw abortedError(signal);
  return CleanupStack.guard(async (cleanup) => {
    const opened = await assemble({ ...options, logger }, hooks, cleanup).catch((error: unknown) => {
      throw signal?.aborted ? abortedError(signal) : error;
    });
    if (signal?.aborted) throw abortedError(signal);
    // A failure stays with the promise, for a caller who awaits `close()`.
    cleanup.defer(onAbort(signal, () => void cleanup.close().catch(() => {})));
    return opened;
  });
}

/** Serves each cluster on a local port, with its whole URL kept. */
export async function startProxy(options: ProxyOptions = {}): Promise<Proxy> {
  refuseRunnerOptions(options);
  return (await openProxy(options)).proxy;
}
