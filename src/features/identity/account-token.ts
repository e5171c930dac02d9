import * as v from 'valibot';
import { explain, KdevproxyError } from '../../base/errors.js';
import { bearer, type Credential } from '../../cluster/credentials/credential.js';
import { CredentialKeeper } from '../../cluster/credentials/keeper.js';
import { judgeAnswer } from '../../cluster/rancher/answers.js';
import { bufferIfSmall, discard, MAX_OBJECT_BYTES } from '../../kube/body.js';
import type { KubeClient } from '../../kube/client.js';
import type { ApiRequest, Layer } from '../../kube/handler.js';
import type { ServiceAccount } from './wanted.js';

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

function withToken(request: ApiRequest, { authorization }: Credential): ApiRequest {
  return { ...request, headers: [...request.headers, 'Authorization', authorization?.reveal() ?? ''] };
}

const routeOf = ({ info }: ApiRequest) => info.group;

/** Holds an object's body, so that it can be sent twice. What is proxied to a pod may have no end. */
async function repeatable(request: ApiRequest): Promise<ApiRequest> {
  if (!request.body || request.info.subresource === 'proxy') return request;
  return { ...request, body: await bufferIfSmall(request.body, MAX_OBJECT_BYTES) };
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

  return (next) => async (incoming) => {
    const request = await repeatable(incoming);
    const credential = keeper.atHand() ?? (await keeper.get());
    const { response, isRejection } = await judgeAnswer(await next(withToken(request, credential)));
    if (!isRejection) {
      keeper.accepted(request, routeOf);
      return response;
    }
    // A token dies early when its account is made anew, as a redeployment does.
    const renewed = await keeper.rejected(credential, routeOf(request)).catch(() => undefined);
    const isBodySpent = request.body !== undefined && !Buffer.isBuffer(request.body);
    if (!renewed || isBodySpent) return response;
    discard(response.body);
    return next(withToken(request, renewed));
  };
}
