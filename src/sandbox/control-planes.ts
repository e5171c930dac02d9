import type { CleanupStack } from '../base/cleanup.js';
import type { Logger } from '../base/logger.js';
import type { Watchdog } from '../base/processes/watchdog.js';
import { MANAGEMENT_ID } from '../cluster/rancher/cluster-id.js';
import { startApiServer } from './api-server.js';
import type { Binaries } from './binaries/binaries.js';
import { startControllers } from './controllers/controllers.js';
import { createCredentials, type Credentials } from './credentials.js';
import { startEtcd, untilEtcdListens } from './etcd.js';
import { NODE_FLAGS } from './node/node.js';
import { Supervisor } from './supervisor.js';
import { bearsWatchList } from './watch-list.js';

/** No controller creates the `default` accounts that this plugin wants for every Pod. */
const NO_CONTROLLER_FLAGS = ['--disable-admission-plugins=ServiceAccount'];

export interface Plan {
  readonly ids: readonly string[];
  readonly binaries: Binaries;
  /** The path of kube-controller-manager, if the downstream clusters get controllers. */
  readonly controllerManager: string | undefined;
  readonly folder: string;
  /** For what outlives this start. */
  readonly stateFolder: string | undefined;
  readonly apiServerFlags: ((id: string) => readonly string[]) | undefined;
  readonly watchdog: Watchdog;
  readonly logger: Logger;
  readonly signal: AbortSignal | undefined;
}

export interface ControlPlanes {
  readonly credentials: Credentials;
  /** Each API server's URL, by cluster id, in the order of the plan. */
  readonly urls: ReadonlyMap<string, string>;
}

/** Settings meant for the user's own etcd would clash with our flags, and nothing here needs a proxy. */
function ownEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^ETCD_|_PROXY$/i.test(name)));
}

/** Starts one etcd, and for each id an API server and its controllers. */
export async function startControlPlanes(plan: Plan, cleanup: CleanupStack): Promise<ControlPlanes> {
  const { ids, binaries, folder, stateFolder, watchdog, logger } = plan;
  const supervisor = new Supervisor(logger, plan.signal);
  const { signal } = supervisor;
  const shared = { cwd: folder, env: ownEnvironment(), watchdog };
  const etcd = startEtcd(binaries.etcd, stateFolder, shared);
  cleanup.use(supervisor.watch(etcd));
  const [credentials, hasWatchList] = await Promise.all([
    createCredentials(folder, stateFolder),
    bearsWatchList(binaries),
  ]);

  const urls = new Map(ids.map((id) => [id, '']));
  async function startCluster(id: string): Promise<void> {
    const path = id === MANAGEMENT_ID ? undefined : plan.controllerManager;
    const extraFlags = [...(path ? NODE_FLAGS : NO_CONTROLLER_FLAGS), ...(plan.apiServerFlags?.(id) ?? [])];
    await untilEtcdListens(etcd, folder, signal);
    const settings = { ...shared, credentials, id, hasWatchList, extraFlags, signal };
    const { url, program } = await startApiServer(binaries.apiServer, settings);
    cleanup.use(supervisor.watch(program));
    urls.set(id, url);
    if (path) await startControllers({ ...shared, path, url, credentials, supervisor, logger }, cleanup);
  }
  await supervisor.finish(ids.map(startCluster));
  return { credentials, urls };
}
