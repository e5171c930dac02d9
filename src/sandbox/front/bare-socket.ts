import { type IncomingMessage, STATUS_CODES } from 'node:http';
import { Writable } from 'node:stream';
import { answerHasBody, asChunk, headerLines, LAST_CHUNK } from '../../http/http1.js';
import { headerValue, type RawHeaders } from '../../kube/headers.js';

/** Node hands over a bare socket for an upgrade. Any status but 101 is an ordinary response on it, and the last. */
export function respondOnSocket(request: IncomingMessage, status: number, headers: RawHeaders): Writable {
  const { socket, method = '' } = request;
  const writeHead = (all: RawHeaders) => {
    socket.write(
      `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'unknown'}\r\n${headerLines(all)}\r\n`,
      'latin1',
    );
  };
  if (status === 101) {
    writeHead(headers);
    return socket;
  }

  const hasBody = answerHasBody(method, status);
  const isChunked = hasBody && !headerValue(headers, 'content-length');
  const date = headerValue(headers, 'date') ? [] : ['Date', new Date().toUTCString()];
  writeHead([
    ...headers,
    ...date,
    'Connection',
    'close',
    ...(isChunked ? ['Transfer-Encoding', 'chunked'] : []),
  ]);
  return new Writable({
    write(chunk: Buffer, _, done) {
      if (!hasBody || chunk.length === 0) return done();
      socket.write(isChunked ? Buffer.concat(asChunk([chunk])) : chunk, done);
    },
    final: (done) => socket.end(isChunked ? LAST_CHUNK : '', done),
    destroy(_, done) {
      socket.destroy();
      done(null);
    },
  });
}
