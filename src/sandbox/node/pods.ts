import { isDeepStrictEqual } from 'node:util';
import { onceEach } from '../../base/logger.js';
import { addressPool, NODE_ADDRESS, POD_NETWORK } from './addresses.js';
import { nextCrashOf, type Outcome, PHASES, statusOf, withConditions } from './pod-status.js';
import { Pod, type PodStatus } from './pod.js';
import { pathOf, reconcile, type Simulation, write } from './reconcile.js';

const ANNOTATION = 'kdevproxy/simulate';

/** A ReplicaSet replaces a Pod that has ended at once, and so would make new ones as fast as it can. */
const REPLACED_POD_LIFE_MS = 5000;

const isOutcome = (text: string): text is Outcome => Object.hasOwn(PHASES, text);

const hasEnded = ({ status }: Pod) => status.phase === 'Succeeded' || status.phase === 'Failed';

/** Someone waits for a Job's Pod to end, and so does Helm for a hook or a test. */
function usualOutcome({ metadata }: Pod): Outcome {
  const isTask = metadata.ownerReferences?.some(({ kind }) => kind === 'Job');
  return isTask || metadata.annotations?.['helm.sh/hook'] ? 'succeed' : 'ready';
}

/** This is how a DaemonSet names the node that a Pod is for. */
function nodeAskedBy({ spec }: Pod): string | undefined {
  const required = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return required?.nodeSelectorTerms[0]?.matchFields?.find(({ operator }) => operator === 'In')?.values?.[0];
}

/** Does for Pods what a scheduler and a kubelet do, as far as the API shows it. */
export function runPods(simulation: Simulation, nodeName: string): Promise<void> {
  const { client, logger } = simulation;
  const nextAddress = addressPool(POD_NETWORK);
  const warn = onceEach(logger);

  function outcomeOf(pod: Pod): Outcome {
    const asked = pod.metadata.annotations?.[ANNOTATION]?.trim() || usualOutcome(pod);
    if (isOutcome(asked)) return asked;
    const known = Object.keys(PHASES).join(', ');
    warn(`a Pod stays pending because ${ANNOTATION} is ${JSON.stringify(asked)}. Give one of ${known}.`);
    return 'pending';
  }

  async function report(pod: Pod, status: PodStatus): Promise<void> {
    if (isDeepStrictEqual(status, pod.status)) return;
    await write(client, 'PUT', `${pathOf('pods', pod)}/status`, { ...pod, status });
  }

  async function schedule(pod: Pod): Promise<void> {
    const { metadata, spec, status } = pod;
    if (metadata.deletionTimestamp || hasEnded(pod)) return;
    if (spec.schedulingGates?.length || spec.schedulerName !== 'default-scheduler') return;
    if (outcomeOf(pod) === 'pending') {
      const why = { reason: 'Unschedulable', message: `the annotation ${ANNOTATION} keeps it pending` };
      return report(
        pod,
        withConditions(status, [{ type: 'PodScheduled', holds: false, ...why }], Date.now()),
      );
    }
    await write(client, 'POST', `${pathOf('pods', pod)}/binding`, {
      metadata: { name: metadata.name, uid: metadata.uid },
      target: { kind: 'Node', name: nodeAskedBy(pod) ?? nodeName },
    });
  }

  async function remove(pod: Pod, address: string): Promise<void> {
    const { uid, finalizers, deletionGracePeriodSeconds } = pod.metadata;
    // Who holds a finalizer, as a Job does, waits to see how the Pod ended.
    if (finalizers && !hasEnded(pod)) return report(pod, statusOf(pod, 'fail', address, Date.now()));
    if (finalizers && deletionGracePeriodSeconds === 0) return;
    await write(client, 'DELETE', pathOf('pods', pod), { gracePeriodSeconds: 0, preconditions: { uid } });
  }

  async function run(pod: Pod, address: string): Promise<number | void> {
    const { metadata, spec, status } = pod;
    const outcome = outcomeOf(pod);
    const now = Date.now();
    const show = (shown: Outcome) => report(pod, statusOf(pod, shown, address, now));
    if (outcome === 'succeed' || outcome === 'fail') {
      const meanwhile = outcome === 'succeed' ? 'ready' : 'unready';
      if (status.phase !== 'Running') return show(meanwhile);
      const isReplaced = metadata.ownerReferences && spec.restartPolicy === 'Always';
      const leftMs = Date.parse(status.startTime ?? '') + REPLACED_POD_LIFE_MS - now;
      if (isReplaced && leftMs > 0) return show(meanwhile).then(() => leftMs);
    }
    await show(outcome);
    const first = status.containerStatuses?.[0];
    if (outcome === 'crash-loop' && first) return Math.max(nextCrashOf(first) - now, 1000);
  }

  return reconcile(simulation, '/api/v1/pods', Pod, async (pod, all) => {
    if (!pod.spec.nodeName) return schedule(pod);
    const given = pod.spec.hostNetwork ? NODE_ADDRESS : pod.status.podIP;
    const address = given ?? nextAddress([...all.values()].map(({ status }) => status.podIP));
    if (pod.metadata.deletionTimestamp) return remove(pod, address);
    if (!hasEnded(pod)) return run(pod, address);
  });
}
