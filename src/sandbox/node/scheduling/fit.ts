import * as v from 'valibot';
import type { Pod, Requirements } from '../pod.js';
import { Metadata } from '../reconcile.js';

const Taint = v.object({ key: v.string(), value: v.optional(v.string(), ''), effect: v.string() });

export const Node = v.object({
  metadata: Metadata,
  spec: v.object({ unschedulable: v.optional(v.boolean()), taints: v.optional(v.array(Taint), []) }),
});
export type Node = v.InferOutput<typeof Node>;

const CORDON = { key: 'node.kubernetes.io/unschedulable', value: '', effect: 'NoSchedule' };

function meets(requirements: Requirements = [], facts: Readonly<Record<string, string>> = {}): boolean {
  return requirements.every(({ key, operator, values = [] }) => {
    const fact = Object.hasOwn(facts, key) ? facts[key] : undefined;
    const isIn = fact !== undefined && values.includes(fact);
    const [exists, excess] = [fact !== undefined, Number(fact) - Number(values[0])];
    return { In: isIn, NotIn: !isIn, Exists: exists, DoesNotExist: !exists, Gt: excess > 0, Lt: excess < 0 }[
      operator
    ];
  });
}

/** Whether the node's labels, taints and cordon let the Pod in. */
export function admits({ metadata: { name, labels }, spec: node }: Node, { spec }: Pod): boolean {
  const terms =
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const isTolerated = (taint: v.InferOutput<typeof Taint>) =>
    taint.effect === 'PreferNoSchedule' ||
    spec.tolerations?.some(
      ({ key = taint.key, effect = taint.effect, operator, value = '' }) =>
        key === taint.key && effect === taint.effect && (operator === 'Exists' || value === taint.value),
    );
  return (
    [...node.taints, ...(node.unschedulable ? [CORDON] : [])].every(isTolerated) &&
    Object.entries(spec.nodeSelector ?? {}).every(([key, value]) => labels?.[key] === value) &&
    (terms?.some(
      ({ matchExpressions, matchFields }) =>
        (matchExpressions ?? matchFields) &&
        meets(matchExpressions, labels) &&
        meets(matchFields, { 'metadata.name': name }),
    ) ??
      true)
  );
}

/** Whether other Pods have a say in where this one may go. */
export function mindsOtherPods({ spec }: Pod): boolean {
  const { podAffinity, podAntiAffinity } = spec.affinity ?? {};
  return (
    [podAffinity, podAntiAffinity].some((each) => each?.requiredDuringSchedulingIgnoredDuringExecution) ||
    (spec.topologySpreadConstraints ?? []).some(
      ({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule',
    ) ||
    spec.containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort))
  );
}
