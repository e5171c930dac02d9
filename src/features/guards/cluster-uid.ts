import * as v from 'valibot';
import { explain, KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import type { RemoteAccess } from '../../cluster/access.js';
import type { ChoiceOptions } from '../../cluster/kubeconfig/options.js';
import type { Remote } from '../../cluster/kubeconfig/remote.js';
import type { KubeClient } from '../../kube/client.js';
import { serverOf } from '../../kube/server-url.js';
import type { GuardOptions } from './options.js';

export interface Expectation {
  /** Gives what was expected instead, for a UID that is not. */
  readonly objection: (uid: string) => string | undefined;
  readonly remedy: string;
}

const Namespace = v.object({ metadata: v.object({ uid: v.pipe(v.string(), v.nonEmpty()) }) });

export async function readClusterUid(client: KubeClient): Promise<string> {
  return (await client.json('GET', '/api/v1/namespaces/kube-system', Namespace)).metadata.uid;
}

/** A pin holds for its context's name and for its server. `--expect-uid` overrides the pins. */
export function expectationFor(
  remote: Remote,
  options: GuardOptions & ChoiceOptions,
): Expectation | undefined {
  const { expectUid, pins = {}, sandbox } = options;
  if (expectUid) {
    return {
      objection: (uid) => (uid === expectUid ? undefined : `--expect-uid is ${expectUid}`),
      remedy: 'Check your kubeconfig and --context.',
    };
  }
  const all = sandbox ? [] : Object.entries(pins);
  const own = all.filter(
    ([context, { server }]) => context === remote.context || server === serverOf(remote),
  );
  const remedy = 'Check your kubeconfig and --context. If this is the right cluster, run `kdevproxy pin`.';
  if (own.length > 0) {
    const differing = (uid: string) => own.find(([, pin]) => pin.uid !== uid)?.[1].uid;
    return { objection: (uid) => differing(uid) && `its pin (as --expect-uid) is ${differing(uid)}`, remedy };
  }
  // A switched current-context must not lead away from the pinned clusters unnoticed.
  const wasNamed = listOf(options.contexts).length + listOf(options.rancherCluster).length > 0;
  if (all.length === 0 || wasNamed) return undefined;
  const pinned = `the pinned clusters are ${all.map(([context]) => context).join(', ')}`;
  return { objection: (uid) => (all.some(([, pin]) => pin.uid === uid) ? undefined : pinned), remedy };
}

export async function verifyUid(
  remote: Remote,
  client: KubeClient,
  { objection, remedy }: Expectation,
): Promise<void> {
  const where = `${remote.context} (${serverOf(remote)})`;
  const uid = await readClusterUid(client).catch((cause: unknown) => {
    throw new KdevproxyError(
      'WRONG_CLUSTER',
      `cannot read the UID of ${where}, which --expect-uid or a pin needs: ${explain(cause)}`,
      {
        hint: 'The cluster must be reachable, and you need the right to get the namespace kube-system.',
        cause,
      },
    );
  });
  const expected = objection(uid);
  if (!expected) return;
  throw new KdevproxyError(
    'WRONG_CLUSTER',
    `${where} is not the expected cluster: its kube-system UID is ${uid}, but ${expected}`,
    {
      hint: remedy,
    },
  );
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
