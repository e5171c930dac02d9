import { explain } from '../base/errors.js';
import { keepForReplay } from '../http/upstream/replay.js';
import { discard } from '../kube/body.js';
import type { ApiRequest, Body, Handler, Layer } from '../kube/handler.js';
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

/** For a call whose rejection says nothing about the credential. */
export function addCredential({ keeper }: LoginSession): Layer {
  return (next) => async (request) => next(withCredential(request, request.body, await keeper.get()));
}

/** Adds the credential. When that is rejected, it gets another and sends the request once more. */
export function authenticate(session: Pick<LoginSession, 'keeper' | 'reread'>): Layer {
  const { keeper } = session;

  async function send(next: Handler, request: ApiRequest, body: Body | undefined, credential: Credential) {
    const judged = await judgeAnswer(await next(withCredential(request, body, credential)));
    if (!judged.isRejection) keeper.accepted(request, routeOf);
    return judged;
  }

  return (next) => async (request) => {
    const credential = keeper.atHand() ?? (await keeper.get());
    const { body } = request;
    const kept = body && !Buffer.isBuffer(body) ? keepForReplay(body, request.streamLength) : undefined;
    const { response, isRejection } = await send(next, request, kept?.body ?? body, credential);
    if (!isRejection) {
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
    return (await send(next, request, again, renewed)).response;
  };
}
