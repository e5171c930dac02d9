import { setMaxListeners } from 'node:events';
import type { CleanupStack } from '../base/cleanup.js';
import type { Logger } from '../base/logger.js';
import type { Watchdog } from '../processes/watchdog.js';
import { startApiServer } from './api-server.js';
import type { Binaries } from './binaries/locate.js';
import { versionOf } from './binaries/version.js';
import { createCredentials, type Credentials } from './credentials.js';
import { bearsWatchList, startEtcd, untilEtcdListens } from './etcd.js';
import { type Program, sandboxFailure } from './program.js';

export interface Plan {
  readonly ids: readonly string[];
  readonly binaries: Binaries;
  readonly folder: string;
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

/** Starts one etcd and an API server for each id. The first failure stops the other starts. */
export async function startControlPlanes(plan: Plan, cleanup: CleanupStack): Promise<ControlPlanes> {
  const { ids, binaries, folder, watchdog, logger } = plan;
  const failure = new AbortController();
  const signal = AbortSignal.any([failure.signal, ...(plan.signal ? [plan.signal] : [])]);
  setMaxListeners(0, signal);
  let isReady = false;
  function supervise(program: Program): void {
    let isWanted = true;
    cleanup.defer(() => {
      isWanted = false;
      return program.close();
    });
    void program.ended.then((how) => {
      if (!isReady) failure.abort(sandboxFailure(program.describe(how)));
      else if (isWanted) logger.error(`the sandbox is broken, start it again: ${program.describe(how)}`);
    });
  }

  const shared = { cwd: folder, env: ownEnvironment(), watchdog };
  const etcd = startEtcd(binaries.etcd, shared);
  supervise(etcd);
  const credentials = await createCredentials(folder);
  const hasWatchList = bearsWatchList(await versionOf(binaries.etcd));
  const urls = new Map(ids.map((id) => [id, '']));
  async function startCluster(id: string): Promise<void> {
    await untilEtcdListens(etcd, folder, signal);
    const extraFlags = plan.apiServerFlags?.(id) ?? [];
    const server = await startApiServer(binaries.apiServer, {
      ...shared,
      credentials,
      id,
      hasWatchList,
      extraFlags,
      signal,
    });
    supervise(server.program);
    urls.set(id, server.url);
  }
  // Every start has ended before we go on, so that none can outlive the clean-up.
  await Promise.all(ids.map((id) => startCluster(id).catch((error) => failure.abort(error))));
  failure.signal.throwIfAborted();
  isReady = true;
  return { credentials, urls };
}
