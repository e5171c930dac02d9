import type { ApiRequest } from '../../kube/handler.js';
import { isPlainRead } from './connection.js';
import { isLongRunning } from './deadlines.js';

/**
 * `http2` falls back to HTTP/1.1 where the server has nothing else. `idle http1` is `http2` too, unless an
 * HTTP/1.1 connection happens to be free.
 */
export type Protocol = 'http1' | 'http2' | 'idle http1';

/** Servers close a whole HTTP/2 connection over a head that is too large for them. */
const MAX_HTTP2_HEAD_BYTES = 8 * 1024;

/** Past this rate our processor is the limit, not the link, and Node's HTTP/2 carries a third fewer calls. */
const FLOOD_PER_SECOND = 500;

/** Gives the protocol for each call to one server. */
export function protocolChooser(clock = () => performance.now()): (request: ApiRequest) => Protocol {
  let [reads, countedSince, floodUntil] = [0, 0, 0];
  return (request) => {
    const headBytes = request.headers.reduce((sum, { length }) => sum + length, request.target.length);
    if (request.upgrade || headBytes > MAX_HTTP2_HEAD_BYTES) return 'http1';
    if (!isPlainRead(request) || isLongRunning(request)) return 'http2';

    const now = clock();
    if (now - countedSince >= 1000) [reads, countedSince] = [0, now];
    if (++reads > FLOOD_PER_SECOND) floodUntil = now + 1000;
    return now < floodUntil ? 'idle http1' : 'http2';
  };
}
