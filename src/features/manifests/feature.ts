import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Cluster } from '../../cluster/cluster.js';
import { listOf } from '../../options/options.js';
import type { Active, Run } from '../feature.js';
import { type ManifestOptions, options } from './options.js';
import { provideServingCerts, type ServingCerts } from './serving-certs.js';

async function prepare(given: ManifestOptions, run: Run): Promise<Active | undefined> {
  const { logger, isSandbox, workspace } = run;
  const paths = [...listOf(given.crds), ...listOf(given.webhooks)];
  if (paths.length === 0) return undefined;
  const { ClusterSetup } = await import('./setup.js');
  const setup = new ClusterSetup({ ...given, sandbox: isSandbox }, logger);
  const awaitsBuild = run.hasGenerator && !paths.every((path) => existsSync(path));
  if (!awaitsBuild) await setup.read();

  const clusters: Cluster[] = [];
  let certs: ServingCerts | undefined;
  return {
    inputs: paths.map((path) => ({ path: resolve(path), only: /\.(ya?ml|json)$/i })),
    attach: async (cluster) => void clusters.push(cluster),
    async onServing() {
      if (!given.webhooks) return;
      const env = await run.userEnvironment();
      certs = await provideServingCerts({ env, folder: workspace.folder('tmp'), isSandbox, logger });
    },
    async beforeLaunch(launch, { cause, signal }) {
      // A restart that was asked for also brings back what has been deleted from the cluster.
      if (cause.type === 'asked') setup.forgetCrds();
      await setup.apply({ clusters, webhookCa: certs?.ca, signal });
      return { ...launch, overrides: { ...launch.overrides, ...certs?.env } };
    },
  };
}

export const manifests = { group: 'Manifests', options, prepare };
