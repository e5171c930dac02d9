import { invalidOption } from '../../base/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Layer } from '../../kube/handler.js';
import { Lease, leasePath } from '../../kube/lease.js';
import { podFor } from '../../pod/fields.js';
import { hasStatus, ifForbidden } from '../../pod/refusals.js';
import type { Deployment } from '../../pod/spec.js';
import type { Substitute } from '../../pod/volumes.js';
import type { Run } from '../feature.js';
import { chooseContainer, findDeployment, livePods, nameOf } from './deployment.js';
import { type Election, findLeases, isHeldBy } from './find-leases.js';
import { inputReader, type InputReader } from './inputs.js';
import type { Named } from './options.js';
import { OwnLeases } from './own-leases.js';
import { RUN_BESIDE } from './refusals.js';
import { type Place, planTakeover, type Takeover } from './takeover.js';

export interface StandInSettings {
  readonly deployment: Named;
  readonly container: string | undefined;
  readonly lease: Named | undefined;
  readonly scaleDown: boolean;
  /** The user has given `--namespace`. */
  readonly hasOwnNamespace: boolean;
  /** The guard that stores nothing, if one is on. The child then runs beside the deployed copy. */
  readonly besideFlag: string | undefined;
}

export interface StandIn {
  readonly namespace: string;
  readonly inputs: InputReader;
  readonly ownLeases: OwnLeases;
  /** The `NAMESPACE/NAME` of the pod's account. */
  readonly account: string;
  /** What clients take from our kubeconfig. Nothing if the user has chosen a namespace. */
  readonly clientNamespace: string | undefined;
  /** Holds back writes while we do not lead. */
  readonly layer: Layer | undefined;
  readonly takeover: Takeover | undefined;
}

type Copy = Pick<Place, 'pods' | 'election'>;

const NO_COPY: Copy = { pods: [], election: { leases: [], others: [] } };

async function namedElection({ client }: Cluster, deployment: Deployment, given: Named): Promise<Election> {
  const { namespace = deployment.metadata.namespace, name } = given;
  const lease = await client.find(leasePath(namespace, name), Lease);
  if (lease) return { leases: [lease], others: [] };
  throw invalidOption(`there is no Lease ${namespace}/${name}`, '`kubectl get leases -A` lists them.');
}

async function findCopy(cluster: Cluster, deployment: Deployment, { lease }: StandInSettings): Promise<Copy> {
  const pods = await livePods(cluster.client, deployment);
  const finding = lease
    ? namedElection(cluster, deployment, lease)
    : findLeases(cluster.client, deployment, pods);
  const hint = `Ask for that right, ${RUN_BESIDE}.`;
  return {
    pods,
    election: await finding.catch(ifForbidden(`read the Leases of ${nameOf(deployment)}`, hint)),
  };
}

/** Finds and checks all that standing in needs, and changes nothing. */
export async function planStandIn(
  cluster: Cluster,
  settings: StandInSettings,
  run: Run,
  certificates: Substitute,
): Promise<StandIn> {
  const { logger, isSandbox } = run;
  const { besideFlag, scaleDown } = settings;
  const deployment = await findDeployment(cluster, settings.deployment, isSandbox);
  const { namespace } = deployment.metadata;
  const container = chooseContainer(deployment, settings.container);
  const { pods, election } = await findCopy(cluster, deployment, settings).catch((error: unknown) => {
    if (besideFlag && hasStatus(error, 403)) return NO_COPY;
    throw error;
  });

  const deployedPod = pods.find((pod) => election.leases.some((lease) => isHeldBy(lease, [pod]))) ?? pods[0];
  const inputs = inputReader(
    { client: cluster.client, deployment, containerName: settings.container, deployedPod, certificates },
    run,
  );
  await inputs.check();

  // A sandbox's Pods are simulated, so no copy runs there.
  const takesOver = !besideFlag && (!isSandbox || scaleDown || election.leases.length > 0);
  const takeover = takesOver
    ? await planTakeover({ cluster, deployment, pods, election }, scaleDown, run)
    : undefined;
  const role = besideFlag ? `${besideFlag} takes nothing over: running beside` : 'standing in for';
  logger.info(`${role} the container ${container.name} of the Deployment ${nameOf(deployment)}`);

  const names = election.leases.map(nameOf);
  const ownLeases = new OwnLeases((space, name) =>
    // Where no Lease can be stored, the child must lead whichever it asks for.
    besideFlag && names.length === 0 ? space === namespace : names.includes(`${space}/${name}`),
  );
  const account = `${namespace}/${podFor(deployment, undefined).spec.serviceAccountName}`;
  const clientNamespace = settings.hasOwnNamespace ? undefined : namespace;
  return { namespace, account, clientNamespace, inputs, ownLeases, layer: takeover?.layer, takeover };
}
