import { listOf } from '../../base/options/options.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import type { Active, Run } from '../feature.js';
import { options } from './options.js';
import type { SetupOptions } from './sources.js';

export interface ActiveManifests extends Active {
  /** The folder with the `tls.crt`, `tls.key` and `ca.crt` that were made for the child's webhooks, once they are. */
  readonly servingCerts: () => string | undefined;
}

export interface Needs {
  readonly ownDeployments: readonly OwnDeployment[];
}

async function prepare(given: SetupOptions, run: Run, _needs: Needs): Promise<ActiveManifests | undefined> {
  if ([given.crds, given.webhooks, given.apply].flatMap(listOf).length === 0) return undefined;
  const [{ Sources }, { ClusterSetup }] = await Promise.all([import('./sources.js'), import('./setup.js')]);
  const sources = new Sources(given, run);
  const atStart = await sources.planBeforeBuild();
  const setups: InstanceType<typeof ClusterSetup>[] = [];

  return {
    servingCerts: () => sources.certsFolder,
    inputs: await sources.watchRoots(),
    async attach(cluster) {
      const setup = run.cleanup.use(new ClusterSetup(cluster, given, run));
      setups.push(setup);
      await setup.removeStoredWebhooks();
      // The features after this one look for their Deployment, account or owner now.
      if (listOf(given.apply).length === 0) return undefined;
      if (run.hasGenerator) await setup.applyBuiltIn(atStart);
      else await setup.apply(await sources.plan(run.signal), run.signal);
      return undefined;
    },
    async beforeLaunch(launch, { cause, signal }) {
      // A restart that was asked for also brings back what has been deleted from the cluster.
      if (cause.type === 'asked') for (const setup of setups) setup.forget();
      const plan = await sources.plan(signal);
      await Promise.all(setups.map((setup) => setup.apply(plan, signal)));
      return { ...launch, overrides: { ...launch.overrides, ...plan.certs?.env } };
    },
  };
}

export const manifests = { group: 'Manifests', options, prepare };
