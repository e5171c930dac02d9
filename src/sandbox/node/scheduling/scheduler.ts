import * as v from 'valibot';
import { explain } from '../../../base/errors.js';
import { printable } from '../../../base/logger.js';
import type { Host } from '../containers/host.js';
import { askedOutcome, KEPT_PENDING } from '../outcome.js';
import { withConditions } from '../pod-status.js';
import { hasEnded, type Pod, reportStatus } from '../pod.js';
import { pathOf, type Step, write } from '../reconcile.js';
import { admits, mindsOtherPods, Node } from './fit.js';

const RETRY_MS = 1000;
const Nodes = v.object({ items: v.array(Node) });

/**
 * Gives Pods their nodes. While there is one node and every Pod plainly fits it, that takes no program. The first
 * Pod that needs judging starts kube-scheduler, which then has them all. `startReal` rejects if it cannot be had.
 */
export function createScheduler(host: Host, startReal: () => Promise<void>, isNeededNow: boolean): Step<Pod> {
  const { client, signal, warn } = host;
  let handOver: Promise<boolean> | undefined;
  let listing: Promise<v.InferOutput<typeof Nodes>> | undefined;
  let turn = 0;
  let hasExplained = false;

  const hasReal = () =>
    (handOver ??= startReal().then(
      () => true,
      (error: unknown) => {
        if (!signal.aborted)
          warn(
            `Pods are placed by node selectors, node affinity, taints and cordons alone: ${explain(error)}`,
          );
        return false;
      },
    ));
  if (isNeededNow) void hasReal();

  const listNodes = () =>
    (listing ??= client.json('GET', '/api/v1/nodes', Nodes).finally(() => (listing = undefined)));

  function hold(pod: Pod, message: string): Promise<void> {
    const condition = { type: 'PodScheduled', holds: false, reason: 'Unschedulable', message };
    return reportStatus(client, pod, withConditions(pod.status, [condition], Date.now()));
  }

  function explainIfStuck({ metadata, status }: Pod): void {
    const { reason, message = '' } = status.conditions?.find(({ type }) => type === 'PodScheduled') ?? {};
    if (reason !== 'Unschedulable' || hasExplained) return;
    hasExplained = true;
    const why = message.replace(/\.? (no new claims|preemption:).*/, '');
    host.logger.info(
      printable(
        `the Pod ${metadata.namespace}/${metadata.name} fits no node: ${why}. Label the nodes, or add more with --nodes.`,
      ),
    );
  }

  return async (pod, all) => {
    const { metadata, spec } = pod;
    if (metadata.deletionTimestamp || hasEnded(pod)) return;
    if (spec.schedulingGates?.length || spec.schedulerName !== 'default-scheduler') return;
    const isHeld = askedOutcome(pod, warn) === 'pending';
    if (!isHeld) explainIfStuck(pod);
    if (await handOver) return;
    if (isHeld) return hold(pod, KEPT_PENDING);

    const { items: nodes } = await listNodes();
    const fitting = nodes.filter((node) => admits(node, pod));
    const isPlain = nodes.length === 1 && fitting.length === 1 && ![...all.values()].some(mindsOtherPods);
    if (!isPlain && (await hasReal())) return;
    const node = fitting.length > 0 && fitting[turn++ % fitting.length];
    if (!node) return hold(pod, `0/${nodes.length} nodes are available`).then(() => RETRY_MS);
    await write(client, 'POST', `${pathOf('pods', pod)}/binding`, {
      metadata: { name: metadata.name, uid: metadata.uid },
      target: { kind: 'Node', name: node.metadata.name },
    });
  };
}
