import { pipeline, Transform } from 'node:stream';
import type { Logger } from '../base/logger.js';
import type { ApiResponse, Layer } from '../kube/handler.js';
import { explainRancherAnswer, mayBeFromRancher, TELLING_BYTES } from './answers.js';

/** An operator meets the same outage with every call. */
const REPEAT_AFTER_MS = 60_000;

/** Shows `look` the first bytes of the body without holding the response up. */
function tap(response: ApiResponse, look: (start: Buffer) => void): ApiResponse {
  const { body } = response;
  if (Buffer.isBuffer(body)) {
    look(body);
    return response;
  }
  let start = Buffer.alloc(0);
  const copy = new Transform({
    transform(chunk: Buffer, _, done) {
      if (start.length < TELLING_BYTES)
        look((start = Buffer.concat([start, chunk.subarray(0, TELLING_BYTES)])));
      done(null, chunk);
    },
  });
  return { ...response, body: pipeline(body, copy, () => {}) };
}

/** Logs what Rancher's own errors mean, each at most once a minute. The caller gets them unchanged. */
export function logRancherAnswers(context: string, logger: Logger): Layer {
  const loggedAt = new Map<string, number>();
  function log(response: ApiResponse, body: Buffer): void {
    const { message, hint } = explainRancherAnswer({ ...response, body }) ?? {};
    if (!message || Date.now() - (loggedAt.get(message) ?? 0) < REPEAT_AFTER_MS) return;
    loggedAt.set(message, Date.now());
    logger.warn(`${context}: ${message}. ${hint}`, { context, status: response.status });
  }
  const inspect = (response: ApiResponse) =>
    mayBeFromRancher(response) ? tap(response, (start) => log(response, start)) : response;
  return (next) => (request) => next(request).then(inspect);
}
