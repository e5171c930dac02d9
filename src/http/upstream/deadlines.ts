import { onAbort } from '../../base/abort.js';
import { KdevproxyError } from '../../base/errors.js';
import { MAX_TIMER_MS } from '../../base/waiting.js';
import { whenOver } from '../../kube/body.js';
import type { ApiRequest, ApiResponse, Handler, Layer } from '../../kube/handler.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';

const WATCH_GRACE_MS = 5000;

/** The API server gives up on an ordinary call after 60 s, and says so. */
const PLAIN_HEAD_MS = 70_000;
const LONG_RUNNING = new Set(['attach', 'exec', 'log', 'portforward', 'proxy']);

export const isLongRunning = ({ info }: ApiRequest): boolean =>
  info.verb === 'watch' || LONG_RUNNING.has(info.subresource);

/**
 * How long to wait for the head of an answer; 0 is for ever. TCP keep-alive does not probe a connection
 * that has unacknowledged data, so a call sent into a dead link would otherwise hang for many minutes.
 * An upload may take longer: the clock starts again as it goes on.
 */
export function headTimeoutMs(request: ApiRequest): number {
  return isLongRunning(request) || request.target.includes('timeout=') ? 0 : PLAIN_HEAD_MS;
}

async function withDeadline(next: Handler, request: ApiRequest, limitMs: number): Promise<ApiResponse> {
  const hangup = new AbortController();
  const timer = setTimeout(() => hangup.abort(), limitMs).unref();
  onAbort(request.signal, () => hangup.abort());
  try {
    const response = await next({ ...request, signal: hangup.signal });
    whenOver(response, () => clearTimeout(timer));
    if (response.tunnel) onAbort(hangup.signal, () => response.tunnel?.destroy());
    return response;
  } catch (error) {
    clearTimeout(timer);
    if (!hangup.signal.aborted || request.signal.aborted) throw error;
    throw new KdevproxyError('UNREACHABLE', 'the watch got no answer within its timeoutSeconds', {
      hint: 'Check your network or VPN.',
    });
  }
}

/** Cuts a watch that the server should have ended by now: a load balancer may have dropped it silently. */
export const cutOverdueWatches: Layer = (next) => (request) => {
  if (request.info.verb !== 'watch') return next(request);
  const seconds = Number(queryValues(splitTarget(request.target).query, 'timeoutSeconds')[0]);
  const limitMs = seconds * 1000 + WATCH_GRACE_MS;
  return seconds > 0 && limitMs <= MAX_TIMER_MS ? withDeadline(next, request, limitMs) : next(request);
};
