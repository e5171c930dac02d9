import * as v from 'valibot';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import { onceEach } from '../../../base/logger.js';
import { poll } from '../../../base/waiting.js';
import type { Cluster } from '../../../cluster/cluster.js';
import { KubeClient } from '../../../kube/client.js';
import { madeUpName, podFor } from '../../../pod/fields.js';
import { type Workload, itemsOf, Pod } from '../../../pod/spec.js';
import { livePods, workloadPath } from '../../../pod/workload.js';
import type { Run } from '../../feature.js';
import { CALL } from '../takeover/lease-holder.js';

const PLACEHOLDER_LABEL = 'kdevproxy/stands-in-for';
const SCHEDULED_MS = 5000;

const Containers = v.array(v.looseObject({}));
/** As the server has it, so that a policy which admits its Pods admits ours. */
const Template = v.object({
  spec: v.object({ template: v.object({ spec: v.looseObject({ containers: Containers }) }) }),
});
const Nodes = itemsOf(v.object({ metadata: v.object({ name: v.string() }) }));

export interface Lending {
  /** The one to prefer, for as long as it lasts. */
  readonly leader: Pod | undefined;
  /** Any Pod will do then, so none is worth a wait. */
  readonly isImplied: boolean;
  /** The deployed Pods are to go, and what they own goes with them. */
  readonly scalesDown: boolean;
}

/** Gives the Pod that the child is told that it is. An operator may read that Pod, or make it an owner, so it has to exist. */
export function podLender(cluster: Cluster, { leader, isImplied, scalesDown }: Lending, run: Run) {
  const client = new KubeClient(cluster.handler);
  const warn = onceEach(run.logger);
  let patienceMs = isImplied ? 0 : SCHEDULED_MS;
  /** An operator may have left a lock under this one's name. */
  let lent = leader;

  async function deployedPod(workload: Workload): Promise<Pod | undefined> {
    const pods = await livePods(client, workload).catch(() => []);
    const lasting = pods.filter(
      ({ metadata, spec }) => !metadata.deletionTimestamp && (spec.nodeName || !run.isSandbox),
    );
    return lasting.find(({ metadata }) => metadata.uid === lent?.metadata.uid) ?? lasting[0];
  }

  /** No scheduler takes it, and no selector matches it. */
  async function placeholder(workload: Workload): Promise<Pod> {
    const [pods, name] = [`/api/v1/namespaces/${workload.metadata.namespace}/pods`, madeUpName(workload)];
    const made = await client.find(`${pods}/${name}`, Pod);
    if (made) return made;
    const { uid } = workload.metadata;
    // Nobody else stands in while we scale down, so any other is a crashed run's.
    if (scalesDown) await client.send('DELETE', `${pods}?labelSelector=${PLACEHOLDER_LABEL}%3D${uid}`);
    const { spec } = (await client.json('GET', workloadPath(workload), Template)).spec.template;
    const containers = spec.containers.map((each) => ({ ...each, volumeMounts: [], volumeDevices: [] }));
    const body = {
      metadata: { name, labels: { [PLACEHOLDER_LABEL]: uid } },
      spec: {
        ...spec,
        containers,
        initContainers: [],
        volumes: [],
        nodeName: '',
        schedulerName: 'kdevproxy-none',
      },
    };
    run.cleanup.defer(() => client.send('DELETE', `${pods}/${name}`, CALL).catch(ignore));
    return client.json('POST', pods, Pod, { body });
  }

  return async (workload: Workload): Promise<Pod> => {
    const asked =
      JSON.stringify(workload.spec.template.spec).match(/(?<="fieldPath":")[\w.]+/g) ?? ([] as string[]);
    const asksWho = asked.includes('metadata.name') || asked.includes('metadata.uid');
    const looksForNode = run.isSandbox && (asksWho || asked.includes('spec.nodeName'));
    const [node] = looksForNode ? (await client.json('GET', '/api/v1/nodes?limit=1', Nodes)).items : [];
    // A sandbox's controllers have only just been given the workload.
    const timeoutMs = node && workload.spec.replicas > 0 ? patienceMs : 0;
    patienceMs = 0;
    const needsOwn = scalesDown || lent?.metadata.name === madeUpName(workload);
    let pod = needsOwn ? undefined : await poll(() => deployedPod(workload), { pauseMs: 50, timeoutMs });
    if (!pod && asksWho && (scalesDown || run.isSandbox)) {
      pod = await placeholder(workload).catch((error: unknown) => {
        warn(
          `the operator is told the name of a Pod that cannot be made, so what it makes that Pod own is deleted: ${explain(error)}`,
        );
        return undefined;
      });
    }
    lent = pod;
    return podFor(workload, pod, node?.metadata.name);
  };
}
