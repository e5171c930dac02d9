import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { printable } from '../../base/logger.js';
import { DEFAULT_IMAGE, REPLICAS } from './relay-objects.js';

/** With the pull of the image. */
export const START_MS = 180_000;
const NO_CONTROLLER_MS = 20_000;

const Text = v.optional(v.string(), '');
const Texts = v.optional(v.record(v.string(), v.string()), {});
const Conditions = v.optional(v.array(v.object({ type: Text, status: Text, message: Text })), []);
const Metadata = v.object({
  name: v.string(),
  namespace: v.string(),
  uid: v.string(),
  creationTimestamp: v.string(),
  deletionTimestamp: v.optional(v.string()),
  labels: Texts,
  annotations: Texts,
});

export const RelayDeployment = v.object({
  metadata: Metadata,
  status: v.optional(v.object({ observedGeneration: v.optional(v.number()), conditions: Conditions }), {}),
});
export type RelayDeployment = v.InferOutput<typeof RelayDeployment>;

const Container = v.object({
  image: Text,
  state: v.object({
    running: v.optional(v.unknown()),
    waiting: v.optional(v.object({ reason: Text, message: Text })),
  }),
});
export const RelayPod = v.object({
  metadata: Metadata,
  status: v.optional(
    v.object({ conditions: Conditions, containerStatuses: v.optional(v.array(Container), []) }),
    {},
  ),
});
export type RelayPod = v.InferOutput<typeof RelayPod>;

export const isRunning = ({ status }: RelayPod): boolean =>
  status.containerStatuses.some(({ state }) => state.running);

export const isReady = ({ metadata, status }: RelayPod): boolean =>
  !metadata.deletionTimestamp &&
  status.conditions.some(({ type, status: is }) => type === 'Ready' && is === 'True');

/** Refusals that end when the controllers have caught up with a new namespace or quota. */
const TOO_EARLY = /serviceaccount "default" not found|status unknown for quota/;

const failure = (what: string, hint: string) =>
  new KdevproxyError('API_ERROR', printable(`the relay cannot start, so nothing is intercepted: ${what}`), {
    hint,
  });

/** Nothing when all its Pods are ready. Throws if more waiting would not help. */
export function whyNotReady(
  relay: RelayDeployment | undefined,
  pods: readonly RelayPod[],
  waitedMs: number,
): string | undefined {
  if (!relay) throw failure('its Deployment was deleted', 'If GitOps prunes this namespace, pause it.');
  if (pods.filter(isReady).length >= REPLICAS) return undefined;
  for (const { image, state } of pods.flatMap(({ status }) => status.containerStatuses)) {
    const { reason = '', message = '' } = state.waiting ?? {};
    const said = message ? `${reason}: ${message}` : reason;
    if (/Image|Registry/.test(reason))
      throw failure(
        `the cluster cannot pull ${image} (${said})`,
        `Copy ${DEFAULT_IMAGE.replace(/@.*/, '')} to a registry that it can use, and give that to --relay-image.`,
      );
    if (/CrashLoop|Error/.test(reason))
      throw failure(
        `${image} does not run (${said})`,
        'The image needs Node.js 20 or later, as `node` on its PATH.',
      );
  }
  const { conditions, observedGeneration } = relay.status;
  const refusal = conditions.find(
    ({ type, status }) => type === 'ReplicaFailure' && status === 'True',
  )?.message;
  if (refusal && !TOO_EARLY.test(refusal))
    throw failure(
      refusal,
      `The namespace has to admit ${REPLICAS} small Pods. If it is their image, give --relay-image.`,
    );
  if (observedGeneration === undefined && waitedMs > NO_CONTROLLER_MS)
    throw failure('no controller makes its Pods', 'A sandbox needs --controllers.');
  const lacking = pods
    .flatMap(({ status }) => status.conditions)
    .find((each) => each.status === 'False' && each.message);
  const reason = refusal ?? lacking?.message ?? 'its Pods are not ready';
  if (waitedMs > START_MS)
    throw failure(reason, `\`kubectl -n ${relay.metadata.namespace} get events\` may say more.`);
  return reason;
}
