import { createServer } from 'node:http';
import { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import * as fc from 'fast-check';
import { RequestParser } from '../../../src/http/listener/request-parser.js';
import { anyBody, anyHeaderLines, itReadsAsNodeDoes } from '../../support/beside-node.js';

function readByUs(pieces: Buffer[]) {
  let head = {};
  const body: Buffer[] = [];
  const parser = new RequestParser({
    onHead: ({ method, target, headers }) => (head = { method, target, headers }),
    onBody: (chunk) => body.push(chunk),
  });
  try {
    return pieces.some((piece) => parser.read(piece)) ? { ...head, body: Buffer.concat(body) } : undefined;
  } catch {
    return undefined;
  }
}

/** The first request, or nothing if Node refuses it or it is not whole. */
function readByNode(bytes: Buffer) {
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  return new Promise((resolve) => {
    const server = createServer({ requireHostHeader: false }, (incoming) => {
      const { method, url: target, rawHeaders: headers } = incoming;
      resolve(
        buffer(incoming).then(
          (body) => ({ method, target, headers, body }),
          () => undefined,
        ),
      );
    });
    server.on('clientError', () => {}).emit('connection', socket);
    socket.on('close', () => resolve(undefined)).push(bytes);
    // Node drops a body that has not been read when the connection ends.
    setImmediate(() => socket.destroy());
  });
}

describe("the parser of requests, beside Node's", () => {
  const framed = fc.oneof(
    fc.constant('\r\n'),
    anyBody.map((text) => `content-LENGTH: ${text.length}\r\n\r\n${text}`),
    fc
      .array(anyBody.map((text) => `${text.length.toString(16)};x=y\r\n${text}\r\n`))
      .map((chunks) => `Transfer-Encoding: chunked\r\n\r\n${chunks.join('')}0\r\nLast: 1\r\n\r\n`),
  );
  const request = fc
    .tuple(
      fc.constantFrom('', '\n', '\r\n', '\r\n\r\n'),
      fc.constantFrom('GET ', 'PATCH ', 'DELETE  ', 'M-SEARCH '),
      fc.constantFrom('/', '/api//v1?a=%zz&b={"c"}', 'http://localhost/a'),
      fc.constantFrom(' HTTP/1.1\r\n', ' HTTP/1.0\r\n'),
      anyHeaderLines,
      framed,
    )
    .map((parts) => Buffer.from(parts.join(''), 'latin1'));

  itReadsAsNodeDoes({ messages: request, readByUs, readByNode, headField: 'method' });
});
