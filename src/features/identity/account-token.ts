import * as v from 'valibot';
import { explain, KdevproxyError } from '../../base/errors.js';
import type { ServiceAccount } from '../../cluster/accounts.js';
import { authenticate } from '../../cluster/authenticate.js';
import { bearer, type Credential } from '../../cluster/credentials/credential.js';
import { CredentialKeeper } from '../../cluster/credentials/keeper.js';
import type { KubeClient } from '../../kube/client.js';
import type { Layer } from '../../kube/handler.js';

const LIFETIME_SECONDS = 3600;

const TokenRequest = v.object({
  status: v.object({
    token: v.string(),
    expirationTimestamp: v.pipe(v.string(), v.transform(Date.parse), v.number()),
  }),
});

export const accountPath = ({ namespace, name }: ServiceAccount) =>
  `/api/v1/namespaces/${namespace}/serviceaccounts/${name}`;

async function requestToken(client: KubeClient, account: ServiceAccount): Promise<Credential> {
  const spec = { expirationSeconds: LIFETIME_SECONDS };
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec };
  const latest = Date.now() + LIFETIME_SECONDS * 1000;
  const { status } = await client.json('POST', `${accountPath(account)}/token`, TokenRequest, { body });
  // The server may shorten the life. Its date alone would be too late on a machine whose clock is behind.
  return { authorization: bearer(status.token), expiresAt: Math.min(status.expirationTimestamp, latest) };
}

/** Gets a token for the account through `client`, and gives a layer that adds it and keeps it fresh. */
export async function accountToken(
  client: KubeClient,
  account: ServiceAccount,
  warn: (message: string) => void,
): Promise<Layer> {
  const first = await requestToken(client, account);
  const renew = () =>
    requestToken(client, account).catch((cause: unknown) => {
      const message = `cannot renew the token of ${account.namespace}/${account.name}: ${explain(cause)}`;
      const hint = 'Check that the service account still exists and that your own login is valid.';
      throw new KdevproxyError('LOGIN_FAILED', message, { hint, cause });
    });
  const keeper = new CredentialKeeper(async (previous) => (previous ? renew() : first), {
    changed() {},
    failed: (error) => warn(explain(error)),
  });
  await keeper.get();
  // A token also dies early, when its account is made anew, as a redeployment does.
  return authenticate({ keeper, reread: async () => {} });
}
