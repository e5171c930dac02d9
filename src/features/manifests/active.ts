import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { ignore } from '../../base/ignore.js';
import { listOf } from '../../base/options/options.js';
import type { KubeClient } from '../../kube/client.js';
import { listAllResources } from '../../kube/discovery.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import type { Capabilities } from '../../project/rendering/renderers.js';
import type { Active, Run } from '../feature.js';
import { keepingTrust } from './keep-trust.js';
import type { SetupOptions } from './options.js';
import type { Intercepted } from './plan.js';
import { Planner } from './planner.js';
import { ClusterSetup } from './setup.js';
import { type Reading, Sources } from './sources.js';
import { toleranceFor } from './tolerance.js';

/** Time for a generator to finish the file that it is writing. */
const WRITING_MS = 300;

export interface ActiveManifests extends Active {
  /** The folder with the `tls.crt`, `tls.key` and `ca.crt` that were made for the child's webhooks, once they are. */
  readonly servingCerts: () => string | undefined;
  /** Whether the operator answers at every address that its webhooks are registered with. */
  readonly webhooksAnswer: () => Promise<boolean>;
  readonly hasChart: boolean;
}

/** Asks at the first need, and not again: what a chart renders must not depend on what it has installed. */
function capabilitiesOf(client: KubeClient): () => Promise<Capabilities> {
  let known: Capabilities | undefined;
  return async () => {
    if (known) return known;
    const Version = v.object({ gitVersion: v.string() });
    const [{ gitVersion }, resources] = await Promise.all([
      client.json('GET', '/version', Version),
      listAllResources(client),
    ]);
    const apis = resources.flatMap(({ group, version, kind }) => {
      const api = group ? `${group}/${version}` : version;
      return [api, `${api}/${kind}`];
    });
    return (known ??= { version: gitVersion, apis: [...new Set(apis)] });
  };
}

export async function activate(
  given: SetupOptions,
  run: Run,
  workloads: readonly OwnDeployment[],
  intercepted: Intercepted,
): Promise<ActiveManifests> {
  const tolerance = toleranceFor(given, run);
  const sources = new Sources(given, run, workloads, tolerance);
  const remote = intercepted === 'deployment' ? undefined : intercepted;
  const planner = new Planner(given, run, tolerance, intercepted);
  const targets: { setup: ClusterSetup; cluster: () => Promise<Capabilities> }[] = [];

  function readEarly(reading: Partial<Reading>) {
    const read = () => sources.read({ signal: run.signal, isEarly: true, ...reading });
    return run.hasGenerator ? read().catch(() => sleep(WRITING_MS).then(read)) : read();
  }

  async function planFor(reading: Reading, args: readonly string[] = []) {
    const contents = await sources.read(reading);
    if (sources.crdPaths.length > 0 && contents.crds.length === 0 && !tolerance.covers('crds'))
      tolerance.warn(`found no CRD in ${sources.crdPaths.join(', ')}`);
    return planner.plan(contents, args);
  }

  await readEarly({ isForMistakes: true });
  // The rest is read while the cluster starts. Whoever needs it later hears of its mistakes.
  const closing = new AbortController();
  const ahead = sources.read({ signal: closing.signal, isEarly: true }).catch(ignore);
  run.cleanup.defer(async () => {
    closing.abort();
    await ahead;
  });
  run.events.on('environment', ({ WATCH_NAMESPACE: watched }) => {
    if (watched) for (const { setup } of targets) setup.warnOfSamplesOutside(watched.split(/\s*,\s*/));
  });

  return {
    webhooksAnswer: async () =>
      !(await Promise.all(targets.map(({ setup }) => setup.webhooksAnswer()))).includes(false),
    servingCerts: () => planner.certsFolder,
    hasChart: sources.hasChart,
    inputs: await sources.watchRoots(),
    async attach(attached, all) {
      await remote?.attach(attached, all);
      const setup = run.cleanup.use(new ClusterSetup(attached, given, run, tolerance));
      const cluster = capabilitiesOf(attached.client);
      targets.push({ setup, cluster });
      await setup.removeStoredWebhooks();
      // The features after this one look for their Deployment, account or owner now.
      if (listOf(given.apply).length > 0 && !run.hasGenerator)
        await setup.apply(await planFor({ signal: run.signal, cluster }), run.signal);
      else if (run.isSandbox) await setup.applyEarly(await readEarly({ cluster }));
      return run.isSandbox ? keepingTrust(() => setup.plan, attached.handler) : undefined;
    },
    async beforeLaunch(launch, { cause, signal }) {
      const plans = await Promise.all(
        targets.map(async ({ setup, cluster }) => {
          // A restart that was asked for also brings back what has been deleted from the cluster.
          if (cause.type === 'asked') setup.forget();
          const plan = await planFor({ signal, cluster }, launch.args);
          await setup.apply(plan, signal);
          if (plan.relayed) await remote?.register(plan.relayed, signal);
          return plan;
        }),
      );
      return { ...launch, overrides: { ...launch.overrides, ...plans[0]?.certs?.env } };
    },
  };
}
