import { type ErrorCode, explain, KdevproxyError } from '../base/errors.js';
import type { ApiResponse } from './handler.js';
import type { RawHeaders } from './headers.js';

const REASONS: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  406: 'NotAcceptable',
  409: 'Conflict',
  410: 'Expired',
  413: 'RequestEntityTooLarge',
  415: 'UnsupportedMediaType',
  422: 'Invalid',
  429: 'TooManyRequests',
  500: 'InternalError',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};

export interface StatusExtras {
  readonly reason?: string | undefined;
  readonly details?: object | undefined;
  readonly headers?: RawHeaders | undefined;
}

export function statusObject(code: number, message: string, { reason, details }: StatusExtras = {}): object {
  return {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: `kdevproxy: ${message}`,
    reason: reason ?? REASONS[code],
    details,
    code,
  };
}

/** An answer of our own. `message` says what failed and what to do. */
export function statusResponse(code: number, message: string, extras: StatusExtras = {}): ApiResponse {
  const body = Buffer.from(`${JSON.stringify(statusObject(code, message, extras))}\n`);
  const headers = ['Content-Type', 'application/json', 'X-Content-Type-Options', 'nosniff'];
  return {
    status: code,
    headers: [...headers, 'Content-Length', String(body.length), ...(extras.headers ?? [])],
    body,
  };
}

/** The answer to a target that `whyUnsafe` objects to. */
export function unsafeTargetResponse(reason: string): ApiResponse {
  return statusResponse(
    400,
    `refused the request target because ${reason}, so it could leave the cluster's prefix. Send a plain path.`,
  );
}

const FAILURE_STATUS: Partial<Record<ErrorCode, number>> = {
  LOGIN_FAILED: 401,
  WRONG_CLUSTER: 403,
  WRONG_IDENTITY: 403,
  GUARD_REFUSED: 403,
  BODY_TOO_LARGE: 413,
};

/** What the caller is told when a handler has no answer to give. */
export function failureResponse(error: unknown): ApiResponse {
  const status = error instanceof KdevproxyError ? FAILURE_STATUS[error.code] : undefined;
  return statusResponse(status ?? 502, explain(error));
}
