import { CleanupStack } from '../base/cleanup.js';
import { explain } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import type { Logger } from '../base/logger.js';
import type { Watchdog } from '../base/processes/watchdog.js';
import { MANAGEMENT_ID } from '../cluster/rancher/cluster-id.js';
import { type ApiServer, startApiServer } from './api-server.js';
import type { Binaries } from './binaries/binaries.js';
import { versionOf } from './binaries/version.js';
import { adminClient } from './client.js';
import { Collector } from './controllers/collector.js';
import { startControllers } from './controllers/controllers.js';
import { COLLECTORS, openManagersDoor, startManager } from './controllers/manager.js';
import { createCredentials, type Credentials } from './credentials.js';
import { openDoor, passThrough } from './door.js';
import { bearsWatchList, etcdSocketIn, startEtcd, untilEtcdListens } from './etcd.js';
import { type NodeSettings, planNodes } from './node/node.js';
import { compact, liftQuotaAlarm, watchQuota } from './quota.js';
import { openSeed } from './seed.js';
import { Store } from './store.js';
import { Supervisor } from './supervisor.js';

/** No controller creates the `default` accounts that this plugin wants for every Pod. */
const NO_CONTROLLER_FLAGS = ['--disable-admission-plugins=ServiceAccount'];

export interface Plan extends NodeSettings {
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

export interface ControlPlane extends Pick<ApiServer, 'url' | 'untilHealthy'> {
  /** Calls the API server as an administrator, without the front. */
  readonly client: ReturnType<typeof adminClient>['client'];
  readonly collector?: Collector;
}

export interface ControlPlanes {
  readonly credentials: Credentials;
  readonly store: Store;
  /** By cluster id, in the order of the plan. */
  readonly planes: ReadonlyMap<string, ControlPlane>;
}

/** Settings meant for the user's own etcd would clash with our flags, and nothing here needs a proxy. */
function ownEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^ETCD_|_PROXY$/i.test(name)));
}

/** Starts etcd, and meanwhile prepares all else that the clusters share. */
async function startShared(plan: Plan, cleanup: CleanupStack) {
  const { binaries, folder, stateFolder, watchdog, logger } = plan;
  const supervisor = new Supervisor(logger, plan.signal);
  const place = { cwd: folder, env: ownEnvironment(), watchdog };
  const etcd = startEtcd(binaries.etcd, stateFolder, place);
  cleanup.use(supervisor.watch(etcd));
  const store = cleanup.use(new Store(etcdSocketIn(folder)));
  const [etcdVersion, version, credentials] = await Promise.all([
    versionOf(binaries.etcd),
    versionOf(binaries.apiServer),
    createCredentials(folder, stateFolder),
  ]);
  const seed = await openSeed(store, version);
  await supervisor.step(untilEtcdListens(etcd, store, supervisor.signal));
  if (stateFolder) await liftQuotaAlarm(store, logger).then(() => compact(store));
  const hasWatchList = bearsWatchList(etcdVersion, version);
  return { ...plan, ...place, supervisor, store, credentials, seed, hasWatchList };
}

type Shared = Awaited<ReturnType<typeof startShared>>;

async function startServer(
  id: string,
  flags: readonly string[],
  shared: Shared,
  cleanup: CleanupStack,
): Promise<ApiServer> {
  const { binaries, seed, supervisor } = shared;
  const testFlags = shared.apiServerFlags?.(id) ?? [];
  const held = await seed.plant(id);
  const settings = { id, extraFlags: [...flags, ...testFlags], isSeeded: held === 'all' };
  const server = await startApiServer(binaries.apiServer, {
    ...shared,
    ...settings,
    signal: supervisor.signal,
  });
  cleanup.use(supervisor.watch(server.program));
  if (held === 'nothing' && testFlags.length === 0) await seed.gather(id);
  return server;
}

async function startDownstream(id: string, shared: Shared, cleanup: CleanupStack): Promise<ControlPlane> {
  const { controllerManager: path, credentials, supervisor } = shared;
  const nodes = path === undefined ? undefined : planNodes(shared);
  const { url, untilHealthy } = await startServer(id, nodes?.flags ?? NO_CONTROLLER_FLAGS, shared, cleanup);
  const { client } = cleanup.use(adminClient(url, credentials));
  if (!path || !nodes) return { url, untilHealthy, client };

  const door = cleanup.use(await openManagersDoor(url, credentials.serving));
  const options = { ...shared, path, url, door };
  await startControllers(options, client, () => nodes.start(url, cleanup), cleanup);
  const collector = new Collector(client, () => supervisor.watch(startManager(COLLECTORS, options)));
  return { url, untilHealthy, client, collector: cleanup.use(collector) };
}

/** Few runs call the management cluster, so its API server starts with the first connection to it. */
async function offerManagement(shared: Shared, cleanup: CleanupStack): Promise<ControlPlane> {
  const { supervisor, logger } = shared;
  const own = new CleanupStack();
  let starting: Promise<ApiServer> | undefined;
  cleanup.defer(() => starting?.then(() => own.close(), ignore));

  function start(): Promise<ApiServer> {
    return (starting ??= CleanupStack.guard(
      () => startServer(MANAGEMENT_ID, NO_CONTROLLER_FLAGS, shared, own),
      own,
    ).catch((error: unknown) => {
      if (!supervisor.signal.aborted) logger.error(`the management cluster is missing: ${explain(error)}`);
      throw error;
    }));
  }

  const door = await openDoor(
    (socket) =>
      void start().then(
        ({ url }) => passThrough(socket, url),
        () => socket.destroy(),
      ),
  );
  const { url } = cleanup.use(door);
  const { client } = cleanup.use(adminClient(url, shared.credentials));
  return { url, client, untilHealthy: async () => (await start()).untilHealthy() };
}

/** Starts one etcd, and for each id an API server and its controllers. */
export async function startControlPlanes(plan: Plan, cleanup: CleanupStack): Promise<ControlPlanes> {
  const shared = await startShared(plan, cleanup);
  const { supervisor, credentials, store } = shared;
  const planes = await supervisor.finish(
    plan.ids.map(async (id) => {
      const plane =
        id === MANAGEMENT_ID ? offerManagement(shared, cleanup) : startDownstream(id, shared, cleanup);
      return [id, await plane] as const;
    }),
  );
  cleanup.use(supervisor);
  watchQuota(store, plan.logger, supervisor.signal);
  return { credentials, store, planes: new Map(planes) };
}
