import { resolve } from 'node:path';
import { CleanupStack } from '../base/cleanup.js';
import { abortedError } from '../base/errors.js';
import { followLinks } from '../base/files/atomic.js';
import { silentLogger } from '../base/logger.js';
import { Workspace } from '../base/processes/workspace.js';
import type { Terminal } from '../base/terminal.js';
import type { Cluster } from '../cluster/cluster.js';
import { checkKubeconfigDestination, localKubeconfig } from '../cluster/kubeconfig/local.js';
import type { Run } from '../features/feature.js';
import { type LocalSide, prepareLocalSide } from '../http/listener/local-side.js';
import type { Handler } from '../kube/handler.js';
import { type EntryReader, userEnvironment } from '../runner/environment/entries.js';
import { checkEnvDestination } from '../runner/environment/written-file.js';
import type { OpenSandbox } from '../sandbox/open.js';
import type { Proxy, ProxyOptions } from './api.js';
import { chooseRemotes, connectAll } from './choose.js';
import { publicProxy, type ServedCluster } from './facade.js';
import { ActiveFeatures } from './features.js';
import { publishKubeconfig } from './kubeconfig-file.js';
import { type Launches, launchesOf } from './launches.js';
import { checkClusters, warnAboutClusters } from './start-checks.js';

/** What a start knows beside the user's options. */
export interface Circumstances
  extends Pick<Run, 'child'>, Partial<Pick<Run, 'hasGenerator' | 'isWholeCommand' | 'workedOut'>> {
  readonly terminal?: Terminal | undefined;
  readonly readEntries: EntryReader;
}

export interface OpenProxy {
  readonly proxy: Proxy;
  readonly clusters: readonly ServedCluster[];
  readonly sandbox: OpenSandbox | undefined;
  readonly run: Run;
  readonly launches: Launches;
}

function newRun(options: ProxyOptions, circumstances: Circumstances, cleanup: CleanupStack): Run {
  const { child, hasGenerator = false, workedOut = new Set(), readEntries } = circumstances;
  const { logger = silentLogger, signal, sandbox: isSandbox = false } = options;
  const workspace = cleanup.use(new Workspace());
  return {
    child,
    hasGenerator,
    isWholeCommand: circumstances.isWholeCommand ?? child === 'command',
    isSandbox,
    workedOut,
    logger,
    signal,
    cleanup,
    workspace,
    board: {},
    userEnvironment: () => userEnvironment(readEntries),
    userEntries: readEntries,
  };
}

async function claimOwnFiles({ writeKubeconfig, writeEnv }: ProxyOptions, { workspace }: Run): Promise<void> {
  if (writeKubeconfig) await checkKubeconfigDestination(writeKubeconfig);
  if (!writeEnv) return;
  await checkEnvDestination(writeEnv);
  workspace.watchdog().guardFolder(resolve(await followLinks(writeEnv)));
}

async function serveAll(
  clusters: readonly Cluster[],
  features: ActiveFeatures,
  local: LocalSide,
  board: Run['board'],
  cleanup: CleanupStack,
): Promise<ServedCluster[]> {
  const handlers = new Map<Cluster, Handler>();
  for (const cluster of clusters) handlers.set(cluster, await features.attach(cluster, clusters));
  const served: ServedCluster[] = [];
  for (const [cluster, handler] of handlers) {
    const { url, address } = cleanup.use(await local.serve(handler, served.length));
    served.push({ ...cluster, namespace: board.podNamespace ?? cluster.namespace, url, address });
  }
  return served;
}

async function start(options: ProxyOptions, circumstances: Circumstances, run: Run): Promise<OpenProxy> {
  const { terminal, readEntries } = circumstances;
  const { cleanup, logger } = run;

  // What can be wrong on this machine comes first, before a sandbox starts or a login prompts.
  const features = await ActiveFeatures.prepare(options, run);
  const local = await prepareLocalSide(options, logger);
  await claimOwnFiles(options, run);

  const choice = await chooseRemotes({ ...options, terminal, workedOut: run.workedOut }, cleanup);
  const accesses = await connectAll(choice, cleanup);
  await checkClusters(accesses, choice.contexts, options);
  const guarded = await Promise.all(accesses.map((access) => features.guard(access)));

  // At the end the listeners close first, so that the reports have every call.
  const [listeners, reports] = [new CleanupStack(), new CleanupStack()];
  const served = await serveAll(guarded, features, local, run.board, listeners).finally(() => {
    cleanup.use(reports);
    cleanup.use(listeners);
  });
  const kubeconfig = localKubeconfig(served, local.access);
  const kubeconfigPath = await publishKubeconfig(kubeconfig, options, run, choice.sandbox?.kubeconfigPath);
  await features.onServing({
    urls: new Map(served.map(({ context, url }) => [context, url])),
    access: local.access,
  });
  for (const active of features.all.toReversed()) reports.defer(() => active.finish?.());
  if (options.waitForCluster === false) cleanup.defer(warnAboutClusters(accesses, options));

  const pointing = {
    KUBECONFIG: kubeconfigPath,
    K8S_AUTH_KUBECONFIG: kubeconfigPath,
    KDEVPROXY_URL: served[0]!.url,
  };
  const launches = launchesOf({ pointing, features, readEntries }, options, run);
  const proxy = publicProxy({
    served,
    kubeconfig,
    kubeconfigPath,
    features,
    env: launches.ownEnvironment,
    run,
  });
  return { proxy, clusters: served, sandbox: choice.sandbox, run, launches };
}

/** The options have been checked. Their signal gives up the start, and closing is up to the caller. */
export function openProxy(options: ProxyOptions, circumstances: Circumstances): Promise<OpenProxy> {
  const { signal } = options;
  return CleanupStack.guard(async (cleanup) => {
    signal?.throwIfAborted();
    const opened = await start(options, circumstances, newRun(options, circumstances, cleanup));
    signal?.throwIfAborted();
    return opened;
  }).catch((error: unknown) => {
    throw signal?.aborted ? abortedError(signal) : error;
  });
}
