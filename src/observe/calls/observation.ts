import { isFromApiServer } from '../../cluster/rancher/answers.js';
import type { Call, CallKind } from '../../kube/call.js';
import { asksForDryRun } from '../../kube/dry-run.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { headerValue, mediaType } from '../../kube/headers.js';
import { objectName } from '../../kube/object-name.js';
import { isLease, isWrite, type RequestInfo, sendsInitialEvents } from '../../kube/request-info.js';
import type { Stored } from '../diffs/written-object.js';
import { failureText, isOurOwn, parseStatus, type Status } from '../hiding/failure.js';
import { isConnection, isPodStream, redactInfo, redactQuery } from '../hiding/redact.js';

const LONG_TARGET = 1000;

/** A call as it happened, secrets included. */
export interface Exchange {
  readonly context: string;
  readonly request: ApiRequest;
  /** Nothing if the caller got no answer. */
  readonly response: ApiResponse | undefined;
  /** The response's body, where it was of interest and small enough to keep. */
  readonly bytes: Buffer | undefined;
  /** The response is ours, in place of one that never came. */
  readonly isUnanswered?: boolean;
  /** The object before a write, if it was looked at. */
  readonly before?: Stored | undefined;
  /** By `performance.now()`. */
  readonly startedAt: number;
  /** Until the answer began. */
  readonly durationMs: number;
}

/** A call as it may be shown. */
export interface Observation {
  readonly call: Call;
  /** The call's own fields, in the shape that the vocabulary of `kube/` takes. */
  readonly info: RequestInfo;
  readonly kind: CallKind;
  readonly failed: boolean;
  /** A failure whose reason is worth reading. */
  readonly isAlarming: boolean;
  /** A 404 that is about the kind, and not about one object or namespace. */
  readonly isUnserved: boolean;
  /** What the call tells of its cluster. */
  readonly cluster: 'answered' | 'away' | 'unknown';
}

export const isFailure = (status: number): boolean => status === 0 || status >= 400;

/** Operators provoke these all the time, and their messages add nothing. 0 is a caller that left. */
function isRoutine(status: number, { headers, info }: ApiRequest, isUnserved: boolean): boolean {
  if (status === 409) return !mediaType(headers).startsWith('application/apply-patch');
  return status === 404 ? isUnserved || info.verb !== 'create' : status === 0;
}

/** The server lacks WatchList, and the client goes on to list by itself. */
export const isFeatureProbe = ({ request, response }: Exchange): boolean =>
  response?.status === 422 && sendsInitialEvents(request);

const PARTS_OF_AN_OBJECT = new Set([
  '',
  'status',
  'scale',
  'finalize',
  'approval',
  'resize',
  'ephemeralcontainers',
]);

/** Changes one object. A token request or an eviction is a write that does not. */
export function writesObject(info: RequestInfo): boolean {
  const isPlain = !info.ambiguous && PARTS_OF_AN_OBJECT.has(info.subresource);
  return isPlain && isWrite(info) && info.verb !== 'deletecollection';
}

export function kindOf({ info, upgrade }: ApiRequest): CallKind {
  // Over WebSocket, an exec is a GET.
  if (!isWrite(info)) return upgrade && isConnection(info) ? 'write' : 'read';
  return isLease(info) && (info.verb === 'update' || info.verb === 'patch') ? 'renewal' : 'write';
}

/** A create has its name in a body, not in the path. */
export const isNamedInBody = (info: RequestInfo): boolean =>
  info.verb === 'create' && !info.name && writesObject(info);

function createdName({ request, response, bytes }: Exchange): string {
  const stored = response && bytes && response.status < 300 ? objectName(response, bytes) : '';
  return stored || (Buffer.isBuffer(request.body) ? objectName(request, request.body) : '');
}

function stateOfCluster(
  { response, isUnanswered }: Exchange,
  status: Status | undefined,
): Observation['cluster'] {
  if (!response) return 'unknown';
  if (isUnanswered) return response.status >= 500 || response.status === 401 ? 'away' : 'unknown';
  if (isOurOwn(status)) return 'unknown';
  return response.status >= 500 && !isFromApiServer(response.headers) ? 'away' : 'answered';
}

function callerOf({ headers }: ApiRequest): string {
  return /\S{1,100}/.exec(headerValue(headers, 'user-agent') ?? '')?.[0] ?? '';
}

/** The one place where a call is redacted. `forcedDryRun` tells that a guard keeps writes from being stored. */
export function observe(exchange: Exchange, id: number, forcedDryRun: boolean): Observation {
  const { context, request, response, bytes, startedAt, durationMs } = exchange;
  const code = response?.status ?? 0;
  const failed = isFailure(code);
  const status =
    failed && response && bytes ? parseStatus(response, bytes, isPodStream(request.info)) : undefined;
  const name = isNamedInBody(request.info)
    ? createdName(exchange) || (status?.details.name ?? '')
    : request.info.name;
  const info = redactInfo(request.info, name);
  const call: Call = {
    id,
    time: new Date(Date.now() - (performance.now() - startedAt)).toISOString(),
    context,
    verb: info.verb,
    group: info.group,
    version: info.version,
    resource: info.resource,
    subresource: info.subresource,
    namespace: info.namespace,
    name: info.name,
    method: request.method,
    path: info.path,
    query: redactQuery(request.info, request.target),
    dryRun: isWrite(info) && (forcedDryRun || asksForDryRun(request)),
    status: code,
    durationMs: Math.round(durationMs * 10) / 10,
    error: failed ? failureText(request, info.path, code, status) : '',
    caller: callerOf(request),
    cached: response?.cached ?? false,
  };
  // A part of a string keeps the whole alive, and calls are kept by the thousand.
  const kept = failed || request.target.length > LONG_TARGET ? structuredClone(call) : call;
  const isUnserved = code === 404 && !status?.details.name && !isOurOwn(status);
  const isAlarming = failed && !isRoutine(code, request, isUnserved) && !isFeatureProbe(exchange);
  return {
    call: Object.freeze(kept),
    info,
    kind: kindOf(request),
    failed,
    isAlarming,
    isUnserved,
    cluster: stateOfCluster(exchange, status),
  };
}
