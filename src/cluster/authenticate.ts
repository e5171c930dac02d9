import { explain } from '../base/errors.js';
import { keepForReplay } from '../http/upstream/replay.js';
import { discard } from '../kube/body.js';
import type { ApiRequest, ApiResponse, Body, Handler, Layer } from '../kube/handler.js';
import { splitTarget } from '../kube/request-target.js';
import { statusResponse } from '../kube/status.js';
import type { Credential } from './credentials/credential.js';
import type { LoginSession } from './credentials/session.js';
import { judgeAnswer } from './rancher/answers.js';

function withCredential(
  request: ApiRequest,
  body: Body | undefined,
  { authorization }: Credential,
): ApiRequest {
  const headers = authorization
    ? [...request.headers, 'Authorization', authorization.reveal()]
    : request.headers;
  return { ...request, headers, body };
}

/** Requests that the same backend judges. */
function routeOf({ info, target }: ApiRequest): string {
  return info.resource ? `${info.group}/${info.resource}/${info.subresource}` : splitTarget(target).path;
}

const mayBeRejection = ({ status }: ApiResponse) => status === 401 || status === 403;

/** For a call whose rejection says nothing about the credential. */
export function addCredential({ keeper }: LoginSession): Layer {
  return (next) => async (request) => next(withCredential(request, request.body, await keeper.get()));
}

/** Adds the credential. When that is rejected, it gets another and sends the request once more. */
export function authenticate(session: LoginSession): Layer {
  const { keeper } = session;

  async function retry(next: Handler, request: ApiRequest, body: Buffer | undefined, credential: Credential) {
    const answer = await next(withCredential(request, body, credential));
    const { response, isRejection } = mayBeRejection(answer)
      ? await judgeAnswer(answer)
      : { response: answer };
    if (!isRejection) keeper.accepted(request, routeOf);
    return response;
  }

  return (next) => async (request) => {
    const credential = keeper.atHand() ?? (await keeper.get());
    const { body } = request;
    const kept = body && !Buffer.isBuffer(body) ? keepForReplay(body, request.streamLength) : undefined;
    const answer = await next(withCredential(request, kept?.body ?? body, credential));
    const { response, isRejection } = mayBeRejection(answer)
      ? await judgeAnswer(answer)
      : { response: answer };
    if (!isRejection) {
      keeper.accepted(request, routeOf);
      kept?.release();
      return response;
    }

    let renewed: Credential | undefined;
    try {
      await session.reread();
      renewed = await keeper.rejected(credential, routeOf(request));
    } catch (error) {
      kept?.release();
      discard(response.body);
      return statusResponse(response.status, `the cluster rejected the login, and ${explain(error)}`);
    }
    const again = Buffer.isBuffer(body) ? body : renewed && (await kept?.whole());
    kept?.release();
    if (!renewed || (body && !again) || request.signal.aborted) return response;
    discard(response.body);
    return retry(next, request, again, renewed);
  };
}
