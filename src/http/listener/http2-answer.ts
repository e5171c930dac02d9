import type { ServerHttp2Stream } from 'node:http2';
import { discard, EMPTY_BODY } from '../../kube/body.js';
import type { ApiResponse } from '../../kube/handler.js';
import { toHttp2Headers } from '../http2.js';
import { unsendable } from './call.js';
import { relay } from './relay.js';

/** close() would first mark the answer as complete. */
export const cutStream = (stream: ServerHttp2Stream): void => void stream.destroy(new Error('cut'));

export function answerOnStream(stream: ServerHttp2Stream, response: ApiResponse): void {
  const { status, headers, body } = response;
  if (stream.closed || stream.destroyed) return discard(body);
  try {
    stream.respond({ ':status': status, ...toHttp2Headers(headers) });
  } catch (error) {
    return answerOnStream(stream, unsendable(response, error));
  }
  // Node has ended an answer that can have no body.
  if (stream.writableEnded) return discard(body);
  if (Buffer.isBuffer(body)) return void stream.end(body);
  relay(body, stream, {
    done: (isWhole) => (isWhole ? stream.end() : stream.write(EMPTY_BODY, () => cutStream(stream))),
  });
}
