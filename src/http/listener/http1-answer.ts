import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { discard, EMPTY_BODY } from '../../kube/body.js';
import type { ApiResponse } from '../../kube/handler.js';
import { headerValue } from '../../kube/headers.js';
import { answerHasBody, asChunk, checkHeaders, headerLines, LAST_CHUNK } from '../http1.js';
import { unsendable } from './call.js';
import { relay } from './relay.js';
import type { RequestHead } from './request-parser.js';
import { closeGently } from './tunnel.js';

export function headOf({ status, headers }: ApiResponse, ownLines = ''): Buffer {
  const statusLine = `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'Unknown'}\r\n`;
  return Buffer.from(`${statusLine}${headerLines(headers)}${ownLines}\r\n`, 'latin1');
}

/**
 * Writes one answer, and closes the connection if it can carry no other. A body that was cut never gets its end
 * marker. Gives a promise if the writing goes on.
 */
export function answerOnSocket(
  socket: Duplex,
  request: Pick<RequestHead, 'method' | 'isHttp10' | 'isLast'>,
  response: ApiResponse,
): Promise<void> | void {
  const { status, headers, body } = response;
  if (!socket.writable) return discard(response.tunnel ?? body);
  try {
    checkHeaders(headers);
  } catch (error) {
    return answerOnSocket(socket, request, unsendable(response, error));
  }
  const hasBody = answerHasBody(request.method, status);
  const lacksLength = hasBody && headerValue(headers, 'content-length') === undefined;
  const isOpenEnded = lacksLength && !Buffer.isBuffer(body);
  const isChunked = isOpenEnded && !request.isHttp10;
  const isLast = request.isLast || (isOpenEnded && !isChunked);

  let ownLines = isLast ? 'Connection: close\r\n' : 'Connection: keep-alive\r\n';
  if (headerValue(headers, 'date') === undefined) ownLines += `Date: ${new Date().toUTCString()}\r\n`;
  if (isChunked) ownLines += 'Transfer-Encoding: chunked\r\n';
  if (lacksLength && Buffer.isBuffer(body)) ownLines += `Content-Length: ${body.length}\r\n`;
  const head = headOf(response, ownLines);

  if (!hasBody) discard(body);
  const content = hasBody ? body : EMPTY_BODY;
  if (Buffer.isBuffer(content)) {
    socket.write(Buffer.concat([head, content]));
    return isLast ? closeGently(socket) : undefined;
  }
  // A quiet watch has no first chunk to carry its head.
  socket.write(head);
  return new Promise((resolve) => {
    const done = (isWhole: boolean) => {
      if (isWhole && isChunked) socket.write(LAST_CHUNK);
      if (isLast || !isWhole) closeGently(socket);
      resolve();
    };
    relay(content, socket, { frame: isChunked ? asChunk : undefined, done });
  });
}
