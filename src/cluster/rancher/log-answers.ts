import type { Logger } from '../../base/logger.js';
import { overhear } from '../../kube/body.js';
import type { Answer } from '../../kube/client.js';
import type { ApiRequest, Layer } from '../../kube/handler.js';
import { headerValue } from '../../kube/headers.js';
import type { Remote } from '../kubeconfig/remote.js';
import { explainRancherAnswer, isExpiredToken, mayBeFromRancher, TELLING_BYTES } from './answers.js';

/** An operator meets the same outage with every call. */
const REPEAT_AFTER_MS = 60_000;

/** Logs what Rancher's own errors mean, each at most once a minute. The caller gets them unchanged. */
export function logRancherAnswers(remote: Remote, logger: Logger): Layer {
  const { context } = remote;
  const loggedAt = new Map<string, number>();
  function log(request: ApiRequest, answer: Answer): void {
    // A call that brings its own token is a service account's, and whoever added that token renews it.
    if (headerValue(request.headers, 'authorization') && isExpiredToken(answer)) return;
    const impersonated = headerValue(request.headers, 'impersonate-user');
    const { message, hint } = explainRancherAnswer(answer, remote, impersonated) ?? {};
    if (!message || Date.now() - (loggedAt.get(message) ?? 0) < REPEAT_AFTER_MS) return;
    loggedAt.set(message, Date.now());
    logger.warn(`${context}: ${message}. ${hint}`, { context, status: answer.status });
  }
  return (next) => async (request) => {
    const response = await next(request);
    if (!mayBeFromRancher(response)) return response;
    let start = Buffer.alloc(0);
    overhear(response.body, (chunk) => {
      if (start.length >= TELLING_BYTES) return;
      start = Buffer.concat([start, chunk.subarray(0, TELLING_BYTES)]);
      log(request, { ...response, body: start });
    });
    return response;
  };
}
