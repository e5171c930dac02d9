import { once } from 'node:events';
import { hasCode, KdevproxyError } from '../../base/errors.js';
import type { CommonOptions } from '../../base/options/options.js';
import { withinLimit } from '../../base/waiting.js';
import type { RemoteAccess } from '../../cluster/access.js';
import { reviewSelf } from '../../cluster/accounts.js';
import type { ChoiceOptions } from '../../cluster/kubeconfig/options.js';
import {
  expectationFor,
  type GuardOptions,
  identifyCluster,
  verifyUid,
} from '../../features/guards/feature.js';
import { type IdentityOptions, tryIdentity } from '../../features/identity/feature.js';
import { discard, readBody } from '../../kube/body.js';
import { apiError, KubeClient } from '../../kube/client.js';
import { type Finding, ok, warning } from './step.js';

const WATCH_PATIENCE_MS = 10_000;
const BUFFERING = 'Something on the way buffers responses. For nginx, set proxy_buffering off.';

/** The cluster is well, but it does not offer this or does not let this user do it. */
const isDeclined = (error: unknown): error is KdevproxyError =>
  hasCode(error, 'API_ERROR') && error.status !== 401 && (error.status ?? 500) < 500;

export async function checkIdentity(
  access: RemoteAccess,
  options: GuardOptions & ChoiceOptions,
): Promise<Finding> {
  const expectation = expectationFor(access.remote, options);
  if (expectation) await verifyUid(access.remote, access.unguardedClient, expectation);
  try {
    const { uid, namespace } = await identifyCluster(access, options);
    const whose = namespace ? `the UID of the namespace ${namespace}` : "the cluster's UID";
    return ok(`${whose} is ${uid}${expectation ? ', as expected' : ''}`);
  } catch (error) {
    if (!isDeclined(error)) throw error;
    return warning(
      `the cluster's UID cannot be read (status ${error.status})`,
      'Only `kdevproxy pin` needs one. Name a namespace of yours with -n.',
    );
  }
}

async function whoAmI({ unguardedClient: client }: RemoteAccess): Promise<Finding> {
  try {
    const { username, groups } = await reviewSelf(client);
    return ok(`you are ${username}${groups.length > 0 ? `, in ${groups.join(', ')}` : ''}`);
  } catch (error) {
    if (!isDeclined(error)) throw error;
    return error.message.includes('system:anonymous')
      ? warning('the cluster takes you for system:anonymous', "Check the context's user in the kubeconfig.")
      : warning(
          `the cluster does not say who you are (status ${error.status})`,
          'That needs Kubernetes 1.28 or later.',
        );
  }
}

export async function checkUser(
  access: RemoteAccess,
  options: IdentityOptions & CommonOptions,
): Promise<Finding> {
  const you = await whoAmI(access);
  const user = await tryIdentity(access, options, options.signal);
  return user ? { ...you, detail: `${you.detail}; the child will be ${user}` } : you;
}

/** Nothing if this user may not watch `collection`. With `hasObject`, an event has to arrive as well. */
function tryWatch(
  { handler }: RemoteAccess,
  collection: string,
  hasObject: boolean,
  timeoutMs: number,
): Promise<Finding | undefined> {
  const target = `${collection}?watch=true&timeoutSeconds=60&fieldSelector=metadata.name%3Ddefault`;
  const message = `a watch delivered nothing within ${timeoutMs / 1000} s`;
  const late = () => new KdevproxyError('UNREACHABLE', message, { hint: BUFFERING });
  return withinLimit({ timeoutMs }, late, async (signal) => {
    const response = await new KubeClient(handler).open('GET', target, {}, signal);
    const { status, body } = response;
    if (status !== 200) {
      const answer = { ...response, body: await readBody(body) };
      if (status === 403) return undefined;
      throw apiError(`watching ${collection}`, answer);
    }
    if (Buffer.isBuffer(body))
      return warning('a watch ended at once', 'Check for a proxy that cuts long responses.');
    if (hasObject) await once(body, 'readable');
    discard(body);
    return ok(
      hasObject ? 'a watch stays open and delivers events at once' : `a watch on ${collection} opens`,
    );
  });
}

/** A watch opens in any namespace, and so does not tell. A user who may not ask learns nothing. */
async function checkNamespace({ unguardedClient, remote }: RemoteAccess, path: string): Promise<void> {
  if ((await unguardedClient.send('GET', path)).status !== 404) return;
  throw new KdevproxyError('API_ERROR', `the namespace ${remote.namespace} does not exist in this cluster`, {
    hint: 'Create it, or name another with -n or in the context.',
  });
}

export async function checkWatch(access: RemoteAccess, patienceMs = WATCH_PATIENCE_MS): Promise<Finding> {
  const { namespace } = access.remote;
  const within = `/api/v1/namespaces/${encodeURIComponent(namespace)}`;
  await checkNamespace(access, within);
  return (
    (await tryWatch(access, '/api/v1/namespaces', true, patienceMs)) ??
    (await tryWatch(access, `${within}/configmaps`, false, patienceMs)) ??
    (await tryWatch(access, `${within}/pods`, false, patienceMs)) ??
    warning(
      `you may not watch namespaces, or ConfigMaps or Pods in ${namespace}`,
      'Name a namespace of yours with -n.',
    )
  );
}
