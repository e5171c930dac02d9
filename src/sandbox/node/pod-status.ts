import { type Container, type ContainerStatus, isSidecar, type Pod, type PodStatus } from './pod.js';

const MAX_BACK_OFF_MS = 300_000;

/** The values of the annotation, and the phase that each leads to. */
export const PHASES = {
  pending: 'Pending',
  unready: 'Running',
  'crash-loop': 'Running',
  fail: 'Failed',
  ready: 'Running',
  succeed: 'Succeeded',
};

export type Outcome = keyof typeof PHASES;

export const timestamp = (now: number): string => new Date(now).toISOString().replace(/\.\d+Z$/, 'Z');

export const exited = (exitCode: number, startedAt: string, now: number) => ({
  terminated: {
    exitCode,
    reason: exitCode === 0 ? 'Completed' : 'Error',
    startedAt,
    finishedAt: timestamp(now),
  },
});

/** What a container's process says of itself, in place of what would be simulated. */
export type ProcessStatus = Pick<ContainerStatus, 'restartCount'> & {
  readonly ready: boolean;
  readonly state: NonNullable<ContainerStatus['state']>;
  readonly lastState: NonNullable<ContainerStatus['state']>;
};

/** Where a Pod runs, and its processes by their containers' names. */
export interface Placement {
  readonly address: string;
  readonly nodeAddress: string;
  readonly processes: ReadonlyMap<string, ProcessStatus>;
}

/** When a container that is crash-looping crashes again. As with a kubelet the pauses double, but from 2 s. */
export function nextCrashOf({ restartCount, lastState }: ContainerStatus): number {
  const last = Date.parse(lastState?.terminated?.finishedAt ?? '') || 0;
  return last + Math.min(1000 * 2 ** restartCount, MAX_BACK_OFF_MS);
}

function containerStatus(
  { name, image }: Container,
  before: ContainerStatus | undefined,
  outcome: Outcome,
  now: number,
): ContainerStatus {
  const idle = {
    restartCount: 0,
    lastState: {},
    ...before,
    name,
    image,
    imageID: '',
    ready: false,
    started: false,
  };
  const startedAt = before?.state?.running?.startedAt ?? timestamp(now);
  const exit = (exitCode: number) => exited(exitCode, startedAt, now);
  switch (outcome) {
    case 'pending':
      return { ...idle, state: { waiting: { reason: 'ContainerCreating' } } };
    case 'ready':
    case 'unready':
      return { ...idle, started: true, ready: outcome === 'ready', state: { running: { startedAt } } };
    case 'crash-loop': {
      const state = {
        waiting: { reason: 'CrashLoopBackOff', message: 'back-off restarting failed container' },
      };
      if (now < nextCrashOf(idle)) return { ...idle, state };
      return { ...idle, state, restartCount: idle.restartCount + 1, lastState: exit(1) };
    }
    case 'succeed':
      return { ...idle, state: before?.state?.terminated ? before.state : exit(0) };
    case 'fail':
      return { ...idle, state: exit(1) };
  }
}

interface Condition {
  readonly type: string;
  readonly holds: boolean;
  /** Why it does not hold. */
  readonly reason?: string;
  readonly message?: string;
}

/** Conditions that others have set, such as readiness gates, stay. */
export function withConditions(status: PodStatus, wanted: readonly Condition[], now: number): PodStatus {
  const conditions = new Map(status.conditions?.map((condition) => [condition.type, condition]));
  for (const { type, holds, reason, message } of wanted) {
    const before = conditions.get(type);
    const value = holds ? 'True' : 'False';
    const lastTransitionTime = before?.status === value ? before.lastTransitionTime : timestamp(now);
    const why = holds ? {} : { reason, ...(message && { message }) };
    conditions.set(type, { type, status: value, lastProbeTime: null, lastTransitionTime, ...why });
  }
  return { ...status, conditions: [...conditions.values()] };
}

/** What a kubelet would report. Given its own result it changes nothing, until the next crash is due. */
export function statusOf(
  { spec, status }: Pod,
  outcome: Outcome,
  placement: Placement,
  now: number,
): PodStatus {
  const { address, nodeAddress, processes } = placement;
  const hasEnded = outcome === 'succeed' || outcome === 'fail';
  const earlier = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  function report(container: Container, fate: Outcome) {
    const before = earlier.find(({ name }) => name === container.name);
    const simulated = containerStatus(container, before, fate, now);
    const real = processes.get(container.name);
    if (!real || (hasEnded && !real.state.terminated)) return simulated;
    return { ...simulated, ...real, started: !!real.state.running, ready: real.ready && fate === 'ready' };
  }
  const containerStatuses = spec.containers.map((container) => report(container, outcome));
  const initContainerStatuses = spec.initContainers?.map((container) =>
    isSidecar(container) && !hasEnded
      ? report(container, 'ready')
      : { ...report(container, 'succeed'), ready: true },
  );

  const isReady = [...containerStatuses, ...(initContainerStatuses ?? [])].every(({ ready }) => ready);
  const areGatesOpen = (spec.readinessGates ?? []).every(({ conditionType }) =>
    status.conditions?.some((condition) => condition.type === conditionType && condition.status === 'True'),
  );
  const reason = !hasEnded ? 'ContainersNotReady' : outcome === 'fail' ? 'PodFailed' : 'PodCompleted';
  const conditions = [
    { type: 'PodScheduled', holds: true },
    { type: 'Initialized', holds: true },
    { type: 'ContainersReady', holds: isReady, reason },
    { type: 'Ready', holds: isReady && areGatesOpen, reason: isReady ? 'ReadinessGatesNotReady' : reason },
  ];
  return {
    ...withConditions(status, conditions, now),
    phase: PHASES[outcome],
    startTime: status.startTime ?? timestamp(now),
    hostIP: nodeAddress,
    hostIPs: [{ ip: nodeAddress }],
    podIP: address,
    podIPs: [{ ip: address }],
    containerStatuses,
    ...(initContainerStatuses && { initContainerStatuses }),
  };
}
