import { bufferIfSmall, overhear } from '../kube/body.js';
import { isEviction } from '../kube/dry-run.js';
import { type ApiRequest, type ApiResponse, type Body, goesUnanswered, type Layer } from '../kube/handler.js';
import { isWrite } from '../kube/request-info.js';
import { failureResponse } from '../kube/status.js';
import { type Exchange, isFailure, isNamedInBody, writesObject } from './observation.js';
import { isConnection } from './redact.js';

/** A create or a delete up to this size is read first: one has its name there, and the other its options. */
const MAX_REQUEST_BYTES = 64 * 1024;

/** etcd stores 1.5 MiB at most, which is more as JSON. */
const MAX_RESPONSE_BYTES = 4 * 1024 * 1024;

export interface TapListener {
  /** Exactly one `finished` follows. */
  started(): void;
  finished(exchange: Exchange): void;
}

/** Copies a body while the listener relays it. `done` gets nothing if it is cut, or as soon as it passes the limit. */
export function copyBody(body: Body, limit: number, done: (bytes: Buffer | undefined) => void): void {
  const chunks: Buffer[] = [];
  let length = 0;
  const keep = (chunk: Buffer) => {
    if (length > limit) return;
    chunks.push(chunk);
    if ((length += chunk.length) <= limit) return;
    chunks.length = 0;
    done(undefined);
  };
  overhear(body, keep, (isWhole) => length > limit || done(isWhole ? Buffer.concat(chunks) : undefined));
}

function hasTellingRequest(request: ApiRequest): boolean {
  const { method, info, streamLength = Infinity } = request;
  if (method === 'DELETE') return isWrite(info) && !isConnection(info);
  return streamLength <= MAX_REQUEST_BYTES && (isNamedInBody(info) || isEviction(request));
}

function hasTellingBody({ info }: ApiRequest, { status }: ApiResponse): boolean {
  return isFailure(status) ? !isConnection(info) : writesObject(info);
}

/** Reports each call and holds no answer back. It goes first in the chain, next to the listener. */
export function tap(context: string, listener: TapListener): Layer {
  return (next) => async (request) => {
    const startedAt = performance.now();
    listener.started();
    let response: ApiResponse;
    try {
      if (request.body && hasTellingRequest(request))
        request = { ...request, body: await bufferIfSmall(request.body, MAX_REQUEST_BYTES) };
      response = await next(request);
    } catch (error) {
      const told = goesUnanswered(request, error) ? undefined : failureResponse(error);
      const bytes = Buffer.isBuffer(told?.body) ? told.body : undefined;
      const durationMs = performance.now() - startedAt;
      listener.finished({ context, request, response: told, bytes, startedAt, durationMs });
      throw error;
    }

    const durationMs = performance.now() - startedAt;
    const finish = (bytes?: Buffer) =>
      listener.finished({ context, request, response, bytes, startedAt, durationMs });
    if (Buffer.isBuffer(response.body)) finish(response.body);
    else if (hasTellingBody(request, response)) copyBody(response.body, MAX_RESPONSE_BYTES, finish);
    else finish();
    return response;
  };
}
