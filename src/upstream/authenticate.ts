import type { Credential } from '../credentials/credential.js';
import type { CredentialKeeper } from '../credentials/keeper.js';
import type { ApiRequest, Layer } from '../kube/handler.js';

function withCredential(request: ApiRequest, { authorization }: Credential): ApiRequest {
  if (!authorization) return request;
  return { ...request, headers: [...request.headers, 'Authorization', authorization.reveal()] };
}

export function authenticate(keeper: CredentialKeeper): Layer {
  return (next) => async (request) => next(withCredential(request, keeper.atHand() ?? (await keeper.get())));
}
