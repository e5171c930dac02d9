import type { ApiRequest } from '../../kube/handler.js';
import { isLongRunning } from './deadlines.js';

/**
 * `http2` falls back to HTTP/1.1 where the server has nothing else. `idle http1` is `http2` too, unless an
 * HTTP/1.1 connection happens to be free.
 */
export type Protocol = 'http1' | 'http2' | 'idle http1';

/** Servers close a whole HTTP/2 connection over a head that is too large for them. */
const MAX_HTTP2_HEAD_BYTES = 8 * 1024;

/** Past either rate our own processor is the limit, not the link, and HTTP/1.1 costs it less. */
const BUSY_PER_SECOND = { reads: 500, bytes: 50_000_000 };
const SAMPLE_SECONDS = 0.5;

export const isPlainRead = ({ method, body, upgrade }: ApiRequest): boolean =>
  (method === 'GET' || method === 'HEAD') && !body && !upgrade;

/** Gives the protocol for each call to one server. docs/performance.md has the figures behind it. */
export function protocolChooser(
  bytesReceived: () => number,
  clock = () => performance.now(),
): (request: ApiRequest) => Protocol {
  let sample = { since: clock(), bytesBefore: 0, reads: 0 };
  let isBusy = false;
  return (request) => {
    const headBytes = request.headers.reduce((sum, { length }) => sum + length, request.target.length);
    if (request.upgrade || headBytes > MAX_HTTP2_HEAD_BYTES) return 'http1';
    if (!isPlainRead(request) || isLongRunning(request)) return 'http2';

    sample.reads++;
    const seconds = (clock() - sample.since) / 1000;
    const exceeds = (span: number) =>
      sample.reads > BUSY_PER_SECOND.reads * span ||
      bytesReceived() - sample.bytesBefore > BUSY_PER_SECOND.bytes * span;
    if (seconds >= SAMPLE_SECONDS) {
      isBusy = exceeds(seconds);
      sample = { since: clock(), bytesBefore: bytesReceived(), reads: 0 };
    } else isBusy ||= exceeds(SAMPLE_SECONDS);
    return isBusy ? 'idle http1' : 'http2';
  };
}
