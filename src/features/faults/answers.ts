import { json } from '../../kube/codec/json.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import type { RequestInfo } from '../../kube/request-info.js';
import { type StatusExtras, statusObject, statusResponse } from '../../kube/status.js';
import type { CheckedRule } from './rule.js';
import { webSocketAnswer } from './websocket.js';

/** The server's own words, which some clients match on. */
function failure(status: number, { verb, group, resource, name }: RequestInfo): [string, StatusExtras] {
  const subject = `${resource}${group && `.${group}`}${name && ` "${name}"`}`;
  const details = { name: name || undefined, group: group || undefined, kind: resource };
  switch (status) {
    case 401:
      return ['Unauthorized', {}];
    case 403:
      return [`${subject} is forbidden`, { details }];
    case 404:
      if (!name) return ['the server could not find the requested resource', { details: {} }];
      return [`${subject} not found`, { details }];
    case 409:
      if (verb === 'create') return [`${subject} already exists`, { reason: 'AlreadyExists', details }];
      return [
        `Operation cannot be fulfilled on ${subject}: the object has been modified; please apply your changes to the latest version and try again`,
        { details },
      ];
    case 410:
      return ['too old resource version', {}];
    case 429:
      return ['Too many requests, please try again later.', {}];
    case 500:
      return ['Internal error occurred', {}];
    case 503:
      return ['the server is currently unable to handle the request', {}];
    case 504:
      return ['Timeout: request did not complete within the allotted timeout', { details: {} }];
    default:
      return [`the call failed with status ${status}`, {}];
  }
}

export function injectedAnswer(request: ApiRequest, status: number, rule: CheckedRule): ApiResponse {
  const { info } = request;
  const [words, extras] = failure(status, info);
  const message = `injected by --fault: ${words}`;
  if (status === 410 && info.verb === 'watch') {
    // The server accepts a watch first, and then finds that its start has been compacted away.
    const object = Buffer.from(JSON.stringify(statusObject(status, message)));
    const body = Buffer.concat(json.writeEvent('ERROR', [object]));
    return webSocketAnswer(request, body) ?? { status: 200, headers: ['Content-Type', json.mediaType], body };
  }
  const retryAfterSeconds = rule.retryAfter ?? (status === 429 ? 1 : undefined);
  if (retryAfterSeconds === undefined) return statusResponse(status, message, extras);
  return statusResponse(status, message, {
    ...extras,
    details: { ...extras.details, retryAfterSeconds },
    headers: ['Retry-After', String(retryAfterSeconds)],
  });
}
