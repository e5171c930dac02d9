import { type IncomingMessage, STATUS_CODES } from 'node:http';
import { type Duplex, Writable } from 'node:stream';
import { headerValue, type RawHeaders } from '../../kube/headers.js';
import { closeGently } from './tunnel.js';

export const answerHasBody = (method: string | undefined, status: number): boolean =>
  method !== 'HEAD' && status !== 101 && status !== 204 && status !== 304;

export function headOf(firstLine: string, headers: RawHeaders): Buffer {
  const lines = headers.map((part, index) => (index % 2 === 0 ? `${part}: ` : `${part}\r\n`));
  return Buffer.from(`${firstLine}\r\n${lines.join('')}\r\n`, 'latin1');
}

/** Node hands over a bare socket for an upgrade. Any status but 101 is an ordinary response on it, and the last. */
export function respondOnSocket(
  { socket, method }: Pick<IncomingMessage, 'method'> & { readonly socket: Duplex },
  status: number,
  headers: RawHeaders,
): Writable {
  const hasBody = answerHasBody(method, status);
  const isChunked = hasBody && !headerValue(headers, 'content-length');
  const date = headerValue(headers, 'date') ? [] : ['Date', new Date().toUTCString()];
  const own = [...date, 'Connection', 'close', ...(isChunked ? ['Transfer-Encoding', 'chunked'] : [])];
  const statusLine = `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'unknown'}`;
  socket.write(headOf(statusLine, status === 101 ? headers : [...headers, ...own]));
  if (status === 101) return socket;

  const outgoing = new Writable({
    write(chunk: Buffer, _, done) {
      if (!hasBody || chunk.length === 0) return done();
      const size = chunk.length.toString(16);
      const framed = isChunked ? `${size}\r\n${chunk.toString('latin1')}\r\n` : chunk;
      socket.write(framed, 'latin1', () => done());
    },
    final: (done) => socket.write(isChunked ? '0\r\n\r\n' : '', () => done()),
  });
  socket.once('close', () => outgoing.destroy());
  return outgoing.on('close', () => closeGently(socket));
}
