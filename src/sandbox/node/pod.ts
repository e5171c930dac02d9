import * as v from 'valibot';
import { Metadata } from './reconcile.js';

const optionalText = v.optional(v.string());
const listOf = <Item extends v.GenericSchema>(item: Item) => v.optional(v.array(item));

const Container = v.looseObject({ name: v.string(), image: v.string(), restartPolicy: optionalText });

const State = v.looseObject({
  waiting: v.optional(v.looseObject({ reason: optionalText })),
  running: v.optional(v.looseObject({ startedAt: v.nullish(v.string()) })),
  terminated: v.optional(v.looseObject({ finishedAt: v.nullish(v.string()) })),
});

const ContainerStatus = v.looseObject({
  name: v.string(),
  restartCount: v.number(),
  state: v.optional(State),
  lastState: v.optional(State),
});

const NodeTerm = v.looseObject({
  matchFields: listOf(v.looseObject({ operator: v.string(), values: listOf(v.string()) })),
});

const NodeAffinity = v.looseObject({
  requiredDuringSchedulingIgnoredDuringExecution: v.optional(
    v.looseObject({ nodeSelectorTerms: v.array(NodeTerm) }),
  ),
});

/** What the simulated node reads of a Pod. The rest is kept, because the Pod is written back whole. */
export const Pod = v.looseObject({
  metadata: v.looseObject({
    ...Metadata.entries,
    ownerReferences: listOf(v.looseObject({ kind: v.string() })),
    finalizers: listOf(v.string()),
    deletionGracePeriodSeconds: v.optional(v.number()),
  }),
  spec: v.looseObject({
    nodeName: optionalText,
    hostNetwork: v.optional(v.boolean()),
    schedulerName: optionalText,
    restartPolicy: optionalText,
    containers: v.array(Container),
    initContainers: listOf(Container),
    schedulingGates: listOf(v.unknown()),
    readinessGates: listOf(v.looseObject({ conditionType: v.string() })),
    affinity: v.optional(v.looseObject({ nodeAffinity: v.optional(NodeAffinity) })),
  }),
  status: v.looseObject({
    phase: optionalText,
    podIP: optionalText,
    startTime: optionalText,
    conditions: listOf(v.looseObject({ type: v.string(), status: v.string() })),
    containerStatuses: listOf(ContainerStatus),
    initContainerStatuses: listOf(ContainerStatus),
  }),
});

export type Pod = v.InferOutput<typeof Pod>;
export type PodStatus = Pod['status'];
export type Container = v.InferOutput<typeof Container>;
export type ContainerStatus = v.InferOutput<typeof ContainerStatus>;
