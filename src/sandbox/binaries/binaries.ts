import type { Logger } from '../../logger.js';
import type { Watchdog } from '../../processes/watchdog.js';
import { sandboxFailure } from '../program.js';
import { type Binaries, binariesIn, pathFolders } from './locate.js';

export interface Search {
  readonly env: NodeJS.ProcessEnv;
  readonly logger: Logger;
  readonly signal: AbortSignal | undefined;
  readonly watchdog: Watchdog;
}

export async function findBinaries({ env }: Search): Promise<Binaries> {
  const assets = env.KUBEBUILDER_ASSETS;
  const found = binariesIn([...(assets ? [assets] : []), ...pathFolders(env)]);
  if (!found) throw sandboxFailure('etcd and kube-apiserver are not installed');
  return found;
}
