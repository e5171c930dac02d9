import { invalidOption } from '../../base/errors.js';
import { onceEach } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import type { Hooks, Run } from '../feature.js';
import { sandboxCertificates } from './inputs/certificates.js';
import { InPod } from './inputs/in-pod.js';
import type { Inputs } from './inputs/inputs.js';
import { inputGiver } from './inputs/launch.js';
import { certificateLinker } from './inputs/links.js';
import { planStandIn, type StandIn, type StandInSettings } from './stand-in.js';

export interface Needs {
  readonly ownDeployment: OwnDeployment | undefined;
  /** The folder of the certificates that were made for the child's webhooks, if any were. */
  readonly servingCerts: () => string | undefined;
}

export interface ActiveStandIn extends Hooks {
  /** Gives the place that the child takes, if it takes one. */
  attach(cluster: Cluster, clusters: readonly Cluster[]): Promise<StandIn | undefined>;
}

/** Without `settings`, the child gets only the service account's files. */
export function activate(
  settings: StandInSettings | undefined,
  run: Run,
  needs: Needs & { readonly isInPod: boolean },
): ActiveStandIn {
  const isImplied = settings?.isImplied ?? false;
  const giveInputs = inputGiver(isImplied, run);
  const linkCertificates = needs.ownDeployment?.makesCertificate ? certificateLinker(run) : undefined;
  const warn = onceEach(run.logger);
  let namespace = '';
  let standIn: StandIn | undefined;
  let inPod: InPod | undefined;
  let inputs: Inputs | undefined;

  /** What the user did not ask for must not stop them. */
  function unlessImplied(error: unknown): undefined {
    if (!isImplied || run.signal?.aborted) throw error;
    warn(
      `not taking variables and files from the project's Deployment: ${error instanceof Error ? error.message : String(error)}`,
    );
    return undefined;
  }

  async function plan(cluster: Cluster, clusters: readonly Cluster[]): Promise<StandIn | undefined> {
    if (clusters.length > 1)
      throw invalidOption(
        `${settings ? '--deployment' : '--in-pod'} works on one cluster`,
        'Choose one with --context.',
      );
    return settings && planStandIn(cluster, settings, run, sandboxCertificates(run, needs.servingCerts));
  }

  return {
    async attach(cluster, clusters) {
      standIn = await plan(cluster, clusters).catch(unlessImplied);
      namespace = (standIn ?? cluster).namespace;
      return standIn;
    },
    async onServing({ urls: [first], access }) {
      if (first && access && (standIn || !isImplied || needs.isInPod))
        inPod = new InPod(first[1], access, run);
      await standIn?.takeover?.begin();
    },
    async beforeLaunch(launch, { signal }) {
      inputs = (await standIn?.readInputs(inPod?.variables ?? {}).catch(unlessImplied)) ?? inputs;
      await standIn?.takeover?.untilLeading(signal);
      const files = await inPod?.addPodFiles(launch, namespace, inputs?.mounts ?? []).catch(unlessImplied);
      if (files?.isMounted === false) linkCertificates?.(inputs?.mounts ?? [], files.root);
      const inPodLaunch = files?.launch ?? launch;
      return inputs ? giveInputs(inPodLaunch, inputs, files) : inPodLaunch;
    },
  };
}
