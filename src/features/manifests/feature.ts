import { listOf } from '../../base/options/options.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import type { Run } from '../feature.js';
import type { ActiveManifests } from './active.js';
import { options, type SetupOptions } from './options.js';
import type { Intercepted } from './plan.js';

/** @internal */
export type { ActiveManifests };
export type { ManifestOptions } from './options.js';

/** @internal */
export interface Needs {
  readonly ownDeployments: readonly OwnDeployment[];
  readonly intercepted?: Intercepted;
}

async function prepare(given: SetupOptions, run: Run, needs: Needs): Promise<ActiveManifests | undefined> {
  // On a real cluster nothing is written unasked.
  const workloads = run.isSandbox ? needs.ownDeployments : [];
  const isForCharts = [given.values, given.set, given.releaseNamespace].flatMap(listOf).length > 0;
  const hasPaths = [given.crds, given.webhooks, given.apply].flatMap(listOf).length + workloads.length > 0;
  const active = hasPaths
    ? await (await import('./active.js')).activate(given, run, workloads, needs.intercepted)
    : undefined;
  // Elsewhere a file's `apply` is passed over, and its values with it.
  if (isForCharts && run.isSandbox && !active?.hasChart && !given.rbacCheck)
    run.logger.warn('--values, --set and --release-namespace have no effect, because no path is a chart');
  return active;
}

/** @internal */
export const manifests = { group: 'Manifests', options, prepare };
