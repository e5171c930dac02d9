import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { abortedError, explain, KdevproxyError } from '../base/errors.js';
import { writeFileAtomically } from '../base/files/atomic.js';
import { MIB } from '../base/files/text.js';
import { ignore } from '../base/ignore.js';
import { silentLogger } from '../base/logger.js';
import type { CommonOptions } from '../base/options/options.js';
import { makeTemporaryFolder } from '../base/processes/own-folders.js';
import { startWatchdog } from '../base/processes/watchdog.js';
import { clusterPath, MANAGEMENT_ID } from '../cluster/rancher/cluster-id.js';
import { ON_OWN_SANDBOX } from '../kube/crd.js';
import { findBinaries, linkAssets } from './binaries/binaries.js';
import { parseRelease } from './binaries/releases.js';
import type { Search } from './binaries/search.js';
import { findServerProgram } from './binaries/server-programs.js';
import { downstreamIds } from './cluster-ids.js';
import { type ControlPlanes, startControlPlanes } from './control-planes.js';
import { controllersHint } from './controllers/hint.js';
import { renderKubeconfig } from './credentials.js';
import { etcdPrefixOf, etcdSocketIn } from './etcd.js';
import { controlFront, type RancherControls } from './front/controls.js';
import { type Front, startFront } from './front/front.js';
import { type Backend, type FrontModel, mintToken } from './front/model.js';
import { LargeCrds } from './large-crds.js';
import { skipHoldOfNewKinds } from './new-kinds.js';
import { RuleBook } from './node/rules/rule-book.js';
import { type SandboxSettings, wantsControllers } from './options.js';
import { sandboxFailure } from './program.js';
import type { Sandbox } from './sandbox.js';
import { openState } from './state.js';

/** macOS allows a socket's path 103 bytes. Our folder's name and a socket's in it take up to 46. */
const MAX_TMPDIR_BYTES = 57;
const HEALTH_CHECK = /^\/(healthz|livez|readyz)/;

export interface OpenOptions
  extends CommonOptions, SandboxSettings, Pick<Search, 'ignoreProxyEnv' | 'extraCa'> {
  /** The settings that a project's folder gave, and not the user. */
  readonly workedOut?: ReadonlySet<string>;
  readonly clusters?: readonly string[] | undefined;
  /** Where the commands of `pods` run. The working folder by default. */
  readonly podsFolder?: string | undefined;
  readonly deployment?: string | undefined;
  /** Lets CRDs past Rancher's limit on a request, as an administrator would for an operator that needs it. */
  readonly largeCrds?: boolean | undefined;
  /** Further flags for a cluster's kube-apiserver. */
  readonly apiServerFlags?: (id: string) => readonly string[];
}

/** A sandbox with its insides showing, for this project's own tests. */
export interface OpenSandbox
  extends Pick<Sandbox, 'kubeconfigPath' | 'clusters'>, Pick<ControlPlanes, 'planes' | 'store'> {
  readonly ca: string;
  readonly token: string;
  readonly front: Front;
  readonly model: FrontModel;
  readonly controls: RancherControls;
  /** Private, and removed at the end. */
  readonly folder: string;
  /** Holds etcd, kube-apiserver and, if it was found, kubectl, as KUBEBUILDER_ASSETS does. */
  readonly assetsFolder: string;
  /** Replaces the `pods` rules at once. Wrong ones throw, and the old ones stay. */
  readonly setPods: (pods: SandboxSettings['pods'], folder?: string) => void;
  /** Plain HTTP. Each cluster's keys lie under its prefix and a slash. */
  readonly etcd: { readonly socketPath: string };
  readonly close: () => Promise<void>;
}

const createFolder = () =>
  makeTemporaryFolder(
    'sandbox-',
    Buffer.byteLength(resolve(tmpdir())) > MAX_TMPDIR_BYTES ? '/tmp' : tmpdir(),
  );

function modelOf({ planes, credentials, store }: ControlPlanes, { largeCrds }: OpenOptions): FrontModel {
  const shortcuts = new Map<Backend, LargeCrds>();
  const model: FrontModel = {
    clusters: new Map(),
    tokens: new Map(),
    pageSize: 1000,
    bodyLimit: ({ resource, target }) =>
      resource === 'customresourcedefinitions' && (largeCrds || target.includes(ON_OWN_SANDBOX))
        ? Infinity
        : MIB,
    beforeRelay: [],
    largeCrdsOf: (backend) => shortcuts.get(backend),
  };
  for (const [id, { url, client, untilHealthy }] of planes) {
    const backend = { url, ca: credentials.ca, token: credentials.adminToken };
    shortcuts.set(backend, new LargeCrds(client, store, etcdPrefixOf(id)));
    model.clusters.set(id, {
      name: id,
      state: 'active',
      backend,
      dropsImpersonation: false,
      takesAccountTokens: true,
    });
    const skipHold = skipHoldOfNewKinds(client);
    model.beforeRelay.push((call) => {
      if (call.id !== id) return undefined;
      return HEALTH_CHECK.test(call.target) ? untilHealthy() : skipHold(call);
    });
  }
  return model;
}

async function controllerManagerFor(
  options: OpenOptions,
  search: Search,
  apiServer: string,
): Promise<string | undefined> {
  if (!wantsControllers(options)) return undefined;
  try {
    return await findServerProgram('kube-controller-manager', search, apiServer);
  } catch (error) {
    if (!options.workedOut?.has('controllers') || search.signal?.aborted) throw error;
    search.logger.warn(`the sandbox starts without controllers, so no Pod will run: ${explain(error)}`);
    return undefined;
  }
}

async function assemble(options: OpenOptions, cleanup: CleanupStack): Promise<OpenSandbox> {
  const {
    logger = silentLogger,
    signal,
    apiServerFlags,
    kubernetesVersion,
    ignoreProxyEnv,
    extraCa,
  } = options;
  const rules = new RuleBook(options.pods, options.podsFolder, logger);
  const release = kubernetesVersion === undefined ? undefined : parseRelease(kubernetesVersion);
  const ids = [MANAGEMENT_ID, ...downstreamIds(options.clusters)];
  signal?.throwIfAborted();
  // Closed last, it is also what removes the folder after an orderly stop.
  const watchdog = cleanup.use(startWatchdog());
  const folder = createFolder();
  watchdog.guardFolder(folder);
  const state = options.state ? cleanup.use(await openState(options.state, folder)) : undefined;

  const search = { watchdog, logger, signal, ignoreProxyEnv, extraCa, env: process.env };
  const binaries = await findBinaries(search, release ?? state?.kubernetes);
  const controllerManager = await controllerManagerFor(options, search, binaries.apiServer);
  await state?.admit(binaries);
  logger.debug(`the sandbox runs ${binaries.etcd} and ${binaries.apiServer} in ${folder}`);
  const plan = { ids, binaries, controllerManager, folder, stateFolder: state?.folder, apiServerFlags };
  const assetsFolder = join(folder, 'assets');
  await linkAssets(assetsFolder, binaries, process.env);
  const findScheduler = () => findServerProgram('kube-scheduler', search, binaries.apiServer);
  const nodeSettings = { rules, nodeCount: options.nodes, findScheduler };
  const started = await startControlPlanes({ ...plan, ...nodeSettings, watchdog, logger, signal }, cleanup);
  const { planes, store } = started;
  const { ca, serving } = started.credentials;
  const etcd = { socketPath: etcdSocketIn(folder) };
  const model = modelOf(started, options);
  if (options.controllers === false && (options.pods?.length || options.nodes))
    logger.warn('--no-controllers leaves no node, so pods rules and --nodes do nothing');
  if (options.controllers === undefined && !controllerManager)
    model.beforeRelay.push(controllersHint(logger, options.deployment));
  const token = mintToken(model);
  const front = cleanup.use(await startFront(model, serving));

  const clusters = ids.map((id) => ({ context: id, server: front.origin + clusterPath(id) }));
  const kubeconfigPath = join(folder, 'kubeconfig.json');
  const saveToken = (next: string) =>
    writeFileAtomically(kubeconfigPath, renderKubeconfig(clusters, ca, next), 0o600);
  await saveToken(token);
  const { controls } = cleanup.use(controlFront({ front, model, token, saveToken }));

  signal?.throwIfAborted();
  const close = () => cleanup.close();
  cleanup.defer(onAbort(signal, () => void close().catch(ignore)));
  const setPods: OpenSandbox['setPods'] = (pods, from) => rules.replace(pods, from);
  if (controllerManager) cleanup.defer(() => rules.warnOfUnused());
  const insides = { ca, token, front, model, planes, store, folder, etcd };
  return { ...insides, kubeconfigPath, clusters, controls, assetsFolder, setPods, close };
}

export async function openSandbox(options: OpenOptions = {}): Promise<OpenSandbox> {
  try {
    return await CleanupStack.guard((cleanup) => assemble(options, cleanup));
  } catch (error) {
    if (options.signal?.aborted) throw abortedError(options.signal);
    throw error instanceof KdevproxyError ? error : sandboxFailure(explain(error));
  }
}
