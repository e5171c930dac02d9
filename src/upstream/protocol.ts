import type { ApiRequest } from '../kube/handler.js';
import { isLongRunning } from './deadlines.js';

/**
 * `http2` falls back to HTTP/1.1 where the server has nothing else. `idle http1` is `http2` too, unless an
 * HTTP/1.1 connection happens to be free.
 */
export type Protocol = 'http1' | 'http2' | 'idle http1';

/** Servers close a whole HTTP/2 connection over a head that is too large for them. */
const MAX_HTTP2_HEAD_BYTES = 8 * 1024;

/** From here on our own processor is the limit, not the link, and HTTP/1.1 costs it less. */
const BUSY_READS_PER_SECOND = 500;

export const isPlainRead = ({ method, body, upgrade }: ApiRequest): boolean =>
  (method === 'GET' || method === 'HEAD') && !body && !upgrade;

/** Gives the protocol for each call to one server. docs/performance.md has the figures behind it. */
export function protocolChooser(clock = () => performance.now()): (request: ApiRequest) => Protocol {
  let [second, reads, readsBefore] = [0, 0, 0];
  return (request) => {
    const headBytes = request.headers.reduce((sum, { length }) => sum + length, request.target.length);
    if (request.upgrade || headBytes > MAX_HTTP2_HEAD_BYTES) return 'http1';
    if (!isPlainRead(request) || isLongRunning(request)) return 'http2';

    const now = Math.floor(clock() / 1000);
    if (now !== second) [second, reads, readsBefore] = [now, 0, now === second + 1 ? reads : 0];
    return Math.max(++reads, readsBefore) > BUSY_READS_PER_SECOND ? 'idle http1' : 'http2';
  };
}
