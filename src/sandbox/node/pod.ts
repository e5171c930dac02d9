import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import type { KubeClient } from '../../kube/client.js';
import { Metadata, pathOf, Texts, write } from './reconcile.js';

const optionalText = v.optional(v.string());
const listOf = <Item extends v.GenericSchema>(item: Item) => v.optional(v.array(item));

const optionalFlag = v.optional(v.boolean());
const Target = v.looseObject({ port: v.union([v.number(), v.string()]) });

const Probe = v.looseObject({
  exec: v.optional(v.looseObject({ command: listOf(v.string()) })),
  httpGet: v.optional(
    v.looseObject({
      ...Target.entries,
      path: optionalText,
      scheme: optionalText,
      httpHeaders: listOf(v.object({ name: v.string(), value: v.string() })),
    }),
  ),
  tcpSocket: v.optional(Target),
  grpc: v.optional(Target),
  timeoutSeconds: v.number(),
  periodSeconds: v.number(),
  successThreshold: v.number(),
  failureThreshold: v.number(),
});

const Container = v.looseObject({
  name: v.string(),
  image: v.string(),
  restartPolicy: optionalText,
  command: listOf(v.string()),
  args: listOf(v.string()),
  stdin: optionalFlag,
  stdinOnce: optionalFlag,
  ports: listOf(
    v.looseObject({ name: optionalText, containerPort: v.number(), hostPort: v.optional(v.number()) }),
  ),
  readinessProbe: v.optional(Probe),
});

const State = v.looseObject({
  waiting: v.optional(v.looseObject({ reason: optionalText, message: optionalText })),
  running: v.optional(v.looseObject({ startedAt: v.nullish(v.string()) })),
  terminated: v.optional(v.looseObject({ exitCode: v.number(), finishedAt: v.nullish(v.string()) })),
});

const ContainerStatus = v.looseObject({
  name: v.string(),
  restartCount: v.number(),
  state: v.optional(State),
  lastState: v.optional(State),
});

const Requirements = listOf(
  v.looseObject({ key: v.string(), operator: v.string(), values: listOf(v.string()) }),
);
const NodeTerm = v.looseObject({ matchExpressions: Requirements, matchFields: Requirements });

const required = <Terms extends v.GenericSchema>(terms: Terms) =>
  v.optional(v.looseObject({ requiredDuringSchedulingIgnoredDuringExecution: v.optional(terms) }));

const Affinity = v.looseObject({
  nodeAffinity: required(v.looseObject({ nodeSelectorTerms: v.array(NodeTerm) })),
  podAffinity: required(v.unknown()),
  podAntiAffinity: required(v.unknown()),
});

const Toleration = v.looseObject({
  key: optionalText,
  operator: optionalText,
  value: optionalText,
  effect: optionalText,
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
    hostNetwork: optionalFlag,
    schedulerName: optionalText,
    restartPolicy: optionalText,
    containers: v.array(Container),
    initContainers: listOf(Container),
    schedulingGates: listOf(v.unknown()),
    readinessGates: listOf(v.looseObject({ conditionType: v.string() })),
    terminationGracePeriodSeconds: v.optional(v.number()),
    nodeSelector: Texts,
    affinity: v.optional(Affinity),
    tolerations: listOf(Toleration),
    topologySpreadConstraints: listOf(v.looseObject({ whenUnsatisfiable: v.string() })),
  }),
  status: v.looseObject({
    phase: optionalText,
    podIP: optionalText,
    hostIP: optionalText,
    startTime: optionalText,
    conditions: listOf(
      v.looseObject({ type: v.string(), status: v.string(), reason: optionalText, message: optionalText }),
    ),
    containerStatuses: listOf(ContainerStatus),
    initContainerStatuses: listOf(ContainerStatus),
  }),
});

export type Pod = v.InferOutput<typeof Pod>;
export type PodStatus = Pod['status'];
export type Container = v.InferOutput<typeof Container>;
export type ContainerStatus = v.InferOutput<typeof ContainerStatus>;
export type Probe = v.InferOutput<typeof Probe>;
export type Requirements = v.InferOutput<typeof Requirements>;

export const isSidecar = ({ restartPolicy }: Container): boolean => restartPolicy === 'Always';

export const hasEnded = ({ status }: Pod): boolean =>
  status.phase === 'Succeeded' || status.phase === 'Failed';

export async function reportStatus(client: KubeClient, pod: Pod, status: PodStatus): Promise<void> {
  if (isDeepStrictEqual(status, pod.status)) return;
  await write(client, 'PUT', `${pathOf('pods', pod)}/status`, { ...pod, status });
}
