import { invalidOption } from '../../base/errors.js';
import { onceEach, shellQuoted } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import type { Hooks, Launch, Run } from '../feature.js';
import { sandboxCertificates } from './certificates.js';
import { InPod } from './in-pod.js';
import type { Inputs } from './inputs.js';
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
export function activate(settings: StandInSettings | undefined, run: Run, needs: Needs): ActiveStandIn {
  const warn = onceEach(run.logger);
  let namespace = '';
  let standIn: StandIn | undefined;
  let inPod: InPod | undefined;

  function withInputs(launch: Launch, { variables, args }: Inputs): Launch {
    const takesArgs = launch.args.length === 0 && !run.isWholeCommand;
    if (takesArgs && !args)
      warn("the container's arguments cannot be told from the command that starts it. Give them after --.");
    const defaults = { ...launch.defaults, ...variables };
    return { ...launch, defaults, args: takesArgs ? (args ?? []) : launch.args };
  }

  return {
    async attach(cluster, clusters) {
      if (clusters.length > 1) {
        throw invalidOption(
          `${settings ? '--deployment' : '--in-pod'} works on one cluster`,
          'Choose one with --context.',
        );
      }
      standIn =
        settings && (await planStandIn(cluster, settings, run, sandboxCertificates(run, needs.servingCerts)));
      namespace = (standIn ?? cluster).namespace;
      return standIn;
    },
    async onServing({ urls: [first], access }) {
      if (first && access) inPod = new InPod(first[1], access, run);
      await standIn?.takeover?.begin();
    },
    async beforeLaunch(launch, { cause, signal }) {
      const inputs = await standIn?.inputs.read(inPod?.variables ?? {});
      if (run.child === 'none' && cause.type === 'start' && inputs?.argsAsWritten.length)
        run.logger.info(
          `give your operator its arguments: ${inputs.argsAsWritten.map(shellQuoted).join(' ')}`,
        );
      const started = inputs ? withInputs(launch, inputs) : launch;
      await standIn?.takeover?.untilLeading(signal);
      return inPod?.addPodFiles(started, namespace, inputs?.mounts ?? []) ?? started;
    },
    afterExit: async () => standIn?.ownLeases.freeAll(),
  };
}
