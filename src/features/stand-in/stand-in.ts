import { invalidOption } from '../../base/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { Named } from '../../cluster/names.js';
import type { Layer } from '../../kube/handler.js';
import { Lease, leasePath } from '../../kube/lease.js';
import { ifForbidden, unlessStatus } from '../../kube/refusals.js';
import { podFor } from '../../pod/fields.js';
import type { Workload } from '../../pod/spec.js';
import type { Substitute } from '../../pod/volumes.js';
import { chooseContainer, findDeployment, livePods, nameOf, titleOf } from '../../pod/workload.js';
import type { Run } from '../feature.js';
import { inputReader, type Inputs } from './inputs/inputs.js';
import { podLender } from './inputs/own-pod.js';
import { type Election, findLeases, isHeldBy } from './takeover/find-leases.js';
import { RUN_BESIDE } from './takeover/refusals.js';
import { type Place, planTakeover, type Takeover } from './takeover/takeover.js';

export interface StandInSettings {
  readonly deployment: Named;
  /** It is the project's own, on a sandbox, and gives only its inputs. */
  readonly isImplied: boolean;
  readonly container: string | undefined;
  readonly lease: Named | undefined;
  readonly scaleDown: boolean;
  readonly besideDeployed: boolean;
  /** The user has given `--namespace`. */
  readonly hasOwnNamespace: boolean;
  /** The guard that stores nothing, if one is on. The child then runs beside the deployed copy. */
  readonly besideFlag: string | undefined;
}

export interface StandIn {
  readonly namespace: string;
  /** `fixed` are variables that nothing overrides. */
  readInputs(fixed: Readonly<Record<string, string>>): Promise<Inputs>;
  /** Whether the child gets a Lease of its own, in the proxy, in place of this one. */
  readonly keepsLease: (namespace: string, name: string) => boolean;
  /** The `NAMESPACE/NAME` of the pod's account. An implied Deployment gives none, as `make run` has none. */
  readonly account: string | undefined;
  /** What clients take from our kubeconfig. Nothing if the user has chosen a namespace. */
  readonly clientNamespace: string | undefined;
  /** Holds back writes while we do not lead. */
  readonly layer: Layer | undefined;
  readonly takeover: Takeover | undefined;
}

type Copy = Pick<Place, 'pods' | 'election'>;

const NO_COPY: Copy = { pods: [], election: { leases: [], others: [] } };

async function namedElection({ client }: Cluster, deployment: Workload, given: Named): Promise<Election> {
  const { namespace = deployment.metadata.namespace, name } = given;
  const lease = await client.find(leasePath(namespace, name), Lease);
  if (lease) return { leases: [lease], others: [] };
  throw invalidOption(`there is no Lease ${namespace}/${name}`, '`kubectl get leases -A` lists them.');
}

async function findCopy(cluster: Cluster, deployment: Workload, { lease }: StandInSettings): Promise<Copy> {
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
  const { besideFlag, scaleDown, isImplied, hasOwnNamespace, container: containerName } = settings;
  const deployment = await findDeployment(cluster, settings.deployment, isSandbox);
  const { namespace } = deployment.metadata;
  const container = chooseContainer(deployment, containerName);
  const copy = isImplied
    ? undefined
    : await findCopy(cluster, deployment, settings).catch(besideFlag ? unlessStatus(403) : undefined);
  const { pods, election } = copy ?? NO_COPY;

  const inputs = inputReader(
    { client: cluster.client, deployment, containerName, certificates, isImplied },
    run,
  );
  if (!isImplied) await inputs.check();

  // A sandbox's Pods are simulated, so no copy runs there.
  const takesOver = !besideFlag && (!isSandbox || scaleDown || election.leases.length > 0);
  const takeover = takesOver
    ? await planTakeover({ cluster, deployment, pods, election }, settings, run)
    : undefined;
  const beside = besideFlag ? `${besideFlag} takes nothing over: running beside` : 'standing in for';
  logger.info(
    `${isImplied ? 'taking variables and files from' : beside} the container ${container.name} of ${titleOf(deployment)}`,
  );

  const leader = pods.find((pod) => election.leases.some((lease) => isHeldBy(lease, [pod])));
  const lendPod = podLender(cluster, { leader, isImplied, scalesDown: takeover?.scalesDown ?? false }, run);
  const { serviceAccountName } = podFor(deployment, undefined).spec;
  // Its Pods need the account, and so does acting as it. A sandbox without controllers lacks even `default`.
  if (isSandbox) {
    const body = { metadata: { name: serviceAccountName } };
    const { status } = await cluster.client.send('POST', `/api/v1/namespaces/${namespace}/serviceaccounts`, {
      body,
    });
    if (status === 201 && !isImplied && serviceAccountName !== 'default')
      logger.warn(`created the service account ${namespace}/${serviceAccountName}, which the manifests lack`);
  }
  const names = election.leases.map(nameOf);
  return {
    namespace,
    account: isImplied ? undefined : `${namespace}/${serviceAccountName}`,
    clientNamespace: hasOwnNamespace ? undefined : namespace,
    async readInputs(fixed) {
      const read = await inputs.read(fixed, lendPod);
      // -n sets this one, and the user did ask for that.
      const { WATCH_NAMESPACE: _, ...others } = read.variables;
      return isImplied && hasOwnNamespace ? { ...read, variables: others } : read;
    },
    // Where no Lease can be stored, the child must lead whichever it asks for.
    keepsLease: (space, name) =>
      besideFlag && names.length === 0 ? space === namespace : names.includes(`${space}/${name}`),
    layer: takeover?.layer,
    takeover,
  };
}
