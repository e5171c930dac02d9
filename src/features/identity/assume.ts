import { hasCode, KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { RemoteAccess } from '../../cluster/access.js';
import { accountOf, type ServiceAccount } from '../../cluster/accounts.js';
import type { Impersonation } from '../../cluster/kubeconfig/remote.js';
import { probe } from '../../cluster/probe.js';
import { rancherRootOf } from '../../cluster/rancher/cluster-id.js';
import { KubeClient } from '../../kube/client.js';
import type { Handler } from '../../kube/handler.js';
import { accountPath, accountToken } from './account-token.js';
import { dropImpersonation, impersonate } from './impersonate.js';
import { NO_SUCH_ACCOUNT, whyNotIdentity } from './review.js';

interface Means {
  readonly access: RemoteAccess;
  readonly signal: AbortSignal | undefined;
  readonly logger: Logger;
}

const ACCOUNT_ADVICE = 'An administrator can let you impersonate it, or create its token.';
const RANCHER_ADVICE =
  'A Rancher administrator can allow that by enabling JWT Authentication for this cluster.';
const USER_ADVICE =
  "Check that you may impersonate it. Rancher impersonates only its own users, by ids such as u-abc12, and nobody on the management cluster: use --service-account, or an Authorized Cluster Endpoint's context.";

/** A way to be the wanted user, and why it does not work, if it does not. */
type Attempt = { readonly handler: Handler } | { readonly failure: string };

async function verify(handler: Handler, wanted: Impersonation, { access, signal }: Means): Promise<Attempt> {
  const login = () => access.login();
  const failure = await whyNotIdentity(new KubeClient(handler, { login, signal }), wanted);
  return failure === undefined ? { handler } : { failure };
}

async function tryToken(account: ServiceAccount, wanted: Impersonation, means: Means) {
  const { access, logger } = means;
  const { context } = access.remote;
  try {
    const token = await accountToken(access.unguardedClient, account, (text) =>
      logger.warn(`${context}: ${text}`, { context }),
    );
    return await verify(token(access.anonymous()), wanted, means);
  } catch (error) {
    if (hasCode(error, 'API_ERROR')) return { failure: error.message };
    throw error;
  }
}

/** The server impersonates any name, so a typing mistake would show only as a 403 for everything. */
async function warnIfMissing(account: ServiceAccount, { access, logger }: Means) {
  const { context } = access.remote;
  if ((await access.unguardedClient.send('GET', accountPath(account))).status !== 404) return;
  const name = `${account.namespace}/${account.name}`;
  logger.warn(`${context}: there is no service account ${name}; bindings to that name still apply`, {
    context,
  });
}

async function findWay(wanted: Impersonation, means: Means) {
  const { access } = means;
  const account = accountOf(wanted.user);
  const byHeaders = await verify(impersonate(wanted)(access.handler), wanted, means);
  if ('handler' in byHeaders) {
    if (account) await warnIfMissing(account, means);
    return { ...byHeaders, how: 'by impersonation' };
  }
  const refusal = (reason: string, hint: string) =>
    new KdevproxyError(
      'WRONG_IDENTITY',
      `cannot run as ${wanted.user} on ${access.remote.context}: ${reason}`,
      { hint },
    );
  if (account && byHeaders.failure === NO_SUCH_ACCOUNT) {
    const { namespace, name } = account;
    throw refusal(
      `the service account ${namespace}/${name} does not exist`,
      `Check the name, or create it: kubectl create serviceaccount ${name} -n ${namespace}`,
    );
  }
  const byToken = account && (await tryToken(account, wanted, means));
  if (byToken && 'handler' in byToken) {
    return { ...byToken, how: `with its own token, because with impersonation ${byHeaders.failure}` };
  }
  // A login that the cluster refuses altogether is the better explanation.
  await probe(access);
  // Rancher's two refusals are long, and each suggests a cause that is not the real one.
  if (
    byToken &&
    /not allowed to impersonate service account/i.test(byHeaders.failure) &&
    !/serviceaccounts\/token/.test(byToken.failure)
  )
    throw refusal(
      "Rancher lets only its administrators impersonate a service account, and does not accept the account's own token",
      RANCHER_ADVICE,
    );
  const isBehindRancher = rancherRootOf(access.remote.basePath).id !== undefined;
  const reasons = `with impersonation, ${byHeaders.failure}${byToken ? `; with a token, ${byToken.failure}` : ''}`;
  throw refusal(
    reasons,
    account
      ? isBehindRancher
        ? `${RANCHER_ADVICE} You also need the right to create its token.`
        : ACCOUNT_ADVICE
      : USER_ADVICE,
  );
}

/** A handler whose calls the server has confirmed to be `wanted`'s. It never falls back to the developer. */
export async function assumeIdentity(wanted: Impersonation, means: Means): Promise<Handler> {
  const { logger } = means;
  const { context } = means.access.remote;
  const { user, groups } = wanted;
  const { handler, how } = await findWay(wanted, means);
  const who = groups.length > 0 ? `${user} (groups: ${groups.join(', ')})` : user;
  logger.info(`${context}: running as ${who} ${how}`, { context, user });
  const warn = () =>
    logger.warn(`${context}: a caller's own Impersonate-* headers are ignored; it stays ${user}`, {
      context,
    });
  return dropImpersonation(warn)(handler);
}
