import * as v from 'valibot';
import { explain, KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import type { RemoteAccess } from '../../cluster/access.js';
import type { ChoiceOptions } from '../../cluster/kubeconfig/options.js';
import type { Remote } from '../../cluster/kubeconfig/remote.js';
import type { KubeClient } from '../../kube/client.js';
import { unlessStatus } from '../../kube/refusals.js';
import { serverOf } from '../../kube/server-url.js';
import type { GuardOptions, Pin } from './options.js';

export interface Expectation {
  readonly pins: readonly Pin[];
  /** One of them is enough, since they are other clusters' and this may be one of those. */
  readonly isChoice?: boolean;
  readonly inWords: (pin: Pin) => string;
  readonly remedy: string;
}

const SYSTEM = 'kube-system';
const Namespace = v.object({ metadata: v.object({ uid: v.pipe(v.string(), v.nonEmpty()) }) });
const Names = v.nullish(v.array(v.string()), []);
const Rules = v.object({
  status: v.object({
    resourceRules: v.nullish(v.array(v.object({ resources: Names, resourceNames: Names })), []),
  }),
});

export async function readClusterUid(client: KubeClient, namespace = SYSTEM): Promise<string> {
  return (await client.json('GET', `/api/v1/namespaces/${encodeURIComponent(namespace)}`, Namespace)).metadata
    .uid;
}

/** The members of a Rancher project may not list namespaces, but their role names the project's. */
async function grantedNamespaces(client: KubeClient, namespace: string): Promise<string[]> {
  const body = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectRulesReview', spec: { namespace } };
  const { status } = await client.json('POST', `/apis/${body.apiVersion}/selfsubjectrulesreviews`, Rules, {
    body,
  });
  return status.resourceRules
    .flatMap(({ resources, resourceNames }) => (resources.includes('namespaces') ? resourceNames : []))
    .toSorted();
}

const ownPins = (remote: Remote, { pins = {} }: GuardOptions) =>
  Object.entries(pins).flatMap(([context, pin]) =>
    context === remote.context || pin.server === serverOf(remote) ? [pin] : [],
  );

/** A pin for this cluster, by `kube-system` or else by a namespace that the user may read. */
export async function identifyCluster(
  { remote, unguardedClient: client }: RemoteAccess,
  options: GuardOptions,
): Promise<Pin> {
  async function firstOf(namespaces: readonly string[]): Promise<Pin | undefined> {
    for (const namespace of namespaces) {
      const uid = await readClusterUid(client, namespace).catch(unlessStatus(403, 404));
      if (uid) return namespace === SYSTEM ? { uid } : { namespace, uid };
    }
    return undefined;
  }
  // A colleague with fewer rights may have chosen the earlier one.
  const earlier = ownPins(remote, options).flatMap(({ namespace }) => namespace ?? []);
  const pin =
    (await firstOf([...earlier, SYSTEM, remote.namespace])) ??
    (await firstOf(await grantedNamespaces(client, remote.namespace)));
  if (pin) return pin;
  throw new KdevproxyError(
    'API_ERROR',
    `you may read neither ${SYSTEM} nor the namespace ${remote.namespace} of ${remote.context}, whose UID would identify it`,
    {
      hint: 'Name a namespace of yours with -n, one that will last.',
      status: 403,
    },
  );
}

/** A pin holds for its context's name and for its server. `--expect-uid` overrides the pins. */
export function expectationFor(
  remote: Remote,
  options: GuardOptions & ChoiceOptions,
): Expectation | undefined {
  const { expectUid, pins = {}, sandbox } = options;
  const check = 'Check your kubeconfig and --context.';
  if (expectUid)
    return { pins: [{ uid: expectUid }], inWords: ({ uid }) => `--expect-uid is ${uid}`, remedy: check };
  if (sandbox || Object.keys(pins).length === 0) return undefined;
  const remedy = `${check} If this is the right cluster, run \`kdevproxy pin\`.`;
  const own = ownPins(remote, options);
  if (own.length > 0)
    return { pins: own, inWords: ({ uid }) => `its pin (as --expect-uid) is ${uid}`, remedy };
  // A switched current-context must not lead away from the pinned clusters unnoticed.
  if (listOf(options.contexts).length + listOf(options.rancherCluster).length > 0) return undefined;
  const inWords = () => `the pinned clusters are ${Object.keys(pins).join(', ')}`;
  return { pins: Object.values(pins), isChoice: true, inWords, remedy };
}

export async function verifyUid(
  remote: Remote,
  client: KubeClient,
  { pins, isChoice, inWords, remedy }: Expectation,
): Promise<void> {
  const where = `${remote.context} (${serverOf(remote)})`;
  const reads = new Map<string, Promise<string>>();
  async function verify(pin: Pin): Promise<void> {
    const { namespace = SYSTEM } = pin;
    reads.set(namespace, reads.get(namespace) ?? readClusterUid(client, namespace));
    const uid = await reads.get(namespace)!.catch((cause: unknown) => {
      const hint = `The cluster must be reachable, and you need the right to get the namespace ${namespace}. If it is the right cluster, \`kdevproxy pin\` chooses a namespace that you may read.`;
      throw new KdevproxyError(
        'WRONG_CLUSTER',
        `cannot read the UID of ${where}, which --expect-uid or a pin needs: ${explain(cause)}`,
        { hint, cause },
      );
    });
    if (uid === pin.uid) return;
    const message = `${where} is not the expected cluster: its ${namespace} UID is ${uid}, but ${inWords(pin)}`;
    throw new KdevproxyError('WRONG_CLUSTER', message, { hint: remedy });
  }
  const outcomes = await Promise.allSettled(pins.map(verify));
  const failures = outcomes.filter((outcome) => outcome.status === 'rejected');
  if (failures[0] && (!isChoice || failures.length === pins.length)) throw failures[0].reason;
}

/** Checks the UID now, and again on each connection before that carries a call. */
export async function holdToCluster(
  access: RemoteAccess,
  expectation: Expectation,
  logger: Logger,
): Promise<void> {
  await verifyUid(access.remote, access.unguardedClient, expectation);
  let lastFailure = '';
  access.checkConnections(async (client) => {
    try {
      await verifyUid(access.remote, client, expectation);
      lastFailure = '';
    } catch (error) {
      // An outage is no verdict. The call fails as it would without this guard, and clients try again.
      const { cause } = error instanceof KdevproxyError ? error : {};
      if (cause instanceof KdevproxyError && (cause.status ?? 500) >= 500) throw cause;
      if (explain(error) !== lastFailure)
        logger.error(`refusing every call: ${(lastFailure = explain(error))}`);
      throw error;
    }
  });
}
