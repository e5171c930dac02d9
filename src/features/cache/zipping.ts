import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { ignore } from '../../base/ignore.js';
import { isGzipped } from '../../kube/codec/watch.js';
import type { Layer } from '../../kube/handler.js';
import { headerValue, withoutHeaders } from '../../kube/headers.js';

/** Nearer than this, zipping costs the server more time than it saves. */
const FAR_MS = 20;

/** Has a far cluster's lists cross the link zipped, also for a client that does not ask for that. */
export const zipFarLists: Layer = (next) => {
  let quickestMs: number | undefined;
  return async (request) => {
    const { info, headers } = request;
    const zips =
      info.verb === 'list' && (quickestMs ?? 0) > FAR_MS && !headerValue(headers, 'accept-encoding');
    const startedAt = performance.now();
    const response = await next(
      zips ? { ...request, headers: [...headers, 'Accept-Encoding', 'gzip'] } : request,
    );
    quickestMs = Math.min(quickestMs ?? Infinity, performance.now() - startedAt);
    if (!zips || !isGzipped(response.headers)) return response;
    const zipped = Buffer.isBuffer(response.body) ? Readable.from([response.body]) : response.body;
    return {
      ...response,
      headers: withoutHeaders(response.headers, (name) => /^content-(length|encoding)$/.test(name)),
      body: pipeline(zipped, createGunzip({ chunkSize: 256 * 1024 }), ignore),
    };
  };
};
