import { explain } from '../../base/errors.js';
import { discard } from '../../kube/body.js';
import { type ApiRequest, type ApiResponse, goesUnanswered, type Handler } from '../../kube/handler.js';
import { endToEndHeaders, headerValue, type RawHeaders } from '../../kube/headers.js';
import { parseRequestInfo } from '../../kube/request-info.js';
import { whyUnsafe } from '../../kube/request-target.js';
import { failureResponse, statusResponse, unsafeTargetResponse } from '../../kube/status.js';
import type { Admission } from './admission.js';

const LOCAL_HEADERS = new Set(['host', 'authorization', 'content-length', 'expect', 'http2-settings']);

/** What serves calls, in either version of HTTP. */
export interface Service {
  readonly handler: Handler;
  readonly admission: Admission;
}

function refusalOf(
  { admission }: Service,
  method: string,
  target: string,
  headers: RawHeaders,
): ApiResponse | undefined {
  if (method === 'CONNECT')
    return statusResponse(405, 'this is no forward proxy. Use its URL as the server in your kubeconfig.');
  const unsafe = whyUnsafe(target);
  return admission(headers) ?? (unsafe ? unsafeTargetResponse(unsafe) : undefined);
}

/** `arrived` has the headers as the caller sent them. Nothing after a hang-up, which is also how a fault drops a call. */
export async function ask(
  service: Service,
  arrived: Omit<ApiRequest, 'info' | 'streamLength'>,
): Promise<ApiResponse | undefined> {
  const { method, target, headers, body, upgrade, signal, socket } = arrived;
  const refusal = refusalOf(service, method, target, headers);
  if (refusal) return refusal;
  const length = body && headerValue(headers, 'content-length');
  try {
    return await service.handler({
      method,
      target,
      headers: endToEndHeaders(headers, LOCAL_HEADERS),
      body,
      streamLength: length ? Number(length) : undefined,
      upgrade,
      info: parseRequestInfo(method, target),
      signal,
      socket,
    });
  } catch (error) {
    return goesUnanswered(arrived, error) ? undefined : failureResponse(error);
  }
}

/** Stands in for an answer whose head cannot be written. */
export function unsendable({ body }: ApiResponse, error: unknown): ApiResponse {
  discard(body);
  return statusResponse(
    502,
    `the server's answer is not valid HTTP: ${explain(error)}. Check what stands in front of the cluster.`,
  );
}
