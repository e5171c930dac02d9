import { bufferIfSmall, copyBody } from '../../kube/body.js';
import { isEviction } from '../../kube/dry-run.js';
import { type ApiRequest, type ApiResponse, goesUnanswered, type Layer } from '../../kube/handler.js';
import { isWrite } from '../../kube/request-info.js';
import { failureResponse } from '../../kube/status.js';
import { isConnection, isPodStream, isSecret } from '../hiding/redact.js';
import { type Exchange, isFailure, isNamedInBody, writesObject } from './observation.js';

/** A body up to this size is read first: for a create's name, a delete's options, or the values that a Secret's refusal must not show. */
const MAX_REQUEST_BYTES = 64 * 1024;

/** etcd stores 1.5 MiB at most, which is more as JSON. */
const MAX_RESPONSE_BYTES = 4 * 1024 * 1024;

export interface TapListener {
  /** Exactly one `finished` follows. */
  started(): void;
  /** The call waits for this. */
  lookFirst: ((request: ApiRequest) => Promise<Exchange['before']>) | undefined;
  finished(exchange: Exchange): void;
}

function hasTellingRequest(request: ApiRequest): boolean {
  const { method, info, streamLength = Infinity } = request;
  if (method === 'DELETE') return isWrite(info) && !isConnection(info);
  return streamLength <= MAX_REQUEST_BYTES && (isNamedInBody(info) || isEviction(request) || isSecret(info));
}

function hasTellingBody({ info }: ApiRequest, { status }: ApiResponse): boolean {
  return isFailure(status) ? !isConnection(info) || isPodStream(info) : writesObject(info);
}

/** Reports each call and holds no answer back. It goes first in the chain, next to the listener. */
export function tap(context: string, listener: TapListener): Layer {
  return (next) => async (request) => {
    listener.started();
    const before = listener.lookFirst && (await listener.lookFirst(request));
    const startedAt = performance.now();
    let response: ApiResponse;
    try {
      if (request.body && hasTellingRequest(request))
        request = { ...request, body: await bufferIfSmall(request.body, MAX_REQUEST_BYTES) };
      response = await next(request);
    } catch (error) {
      const told = goesUnanswered(request, error) ? undefined : failureResponse(error);
      const bytes = Buffer.isBuffer(told?.body) ? told.body : undefined;
      const durationMs = performance.now() - startedAt;
      listener.finished({
        context,
        request,
        response: told,
        bytes,
        startedAt,
        durationMs,
        isUnanswered: true,
      });
      throw error;
    }

    const durationMs = performance.now() - startedAt;
    const finish = (bytes?: Buffer) =>
      listener.finished({ context, request, response, bytes, before, startedAt, durationMs });
    if (Buffer.isBuffer(response.body)) finish(response.body);
    else if (hasTellingBody(request, response)) copyBody(response.body, MAX_RESPONSE_BYTES, finish);
    else finish();
    return response;
  };
}
