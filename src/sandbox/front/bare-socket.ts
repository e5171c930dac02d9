import { type IncomingMessage, STATUS_CODES } from 'node:http';
import { Writable } from 'node:stream';
import { headerValue, type RawHeaders } from '../../kube/headers.js';

/** Node hands over a bare socket for an upgrade. Any status but 101 is an ordinary response on it, and the last. */
export function respondOnSocket(request: IncomingMessage, status: number, headers: RawHeaders): Writable {
  const { socket, method } = request;
  const writeHead = (all: RawHeaders) => {
    const fields = all.map((text, index) => text + (index % 2 ? '\r\n' : ': '));
    socket.write(
      `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'unknown'}\r\n${fields.join('')}\r\n`,
      'latin1',
    );
  };
  if (status === 101) {
    writeHead(headers);
    return socket;
  }

  const hasBody = method !== 'HEAD' && status !== 204 && status !== 304;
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
      const text = chunk.toString('latin1');
      socket.write(isChunked ? `${chunk.length.toString(16)}\r\n${text}\r\n` : text, 'latin1', done);
    },
    final: (done) => socket.end(isChunked ? '0\r\n\r\n' : '', done),
    destroy(_, done) {
      socket.destroy();
      done(null);
    },
  });
}
