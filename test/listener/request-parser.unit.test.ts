import { createServer } from 'node:http';
import { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { RequestParser } from '../../src/listener/request-parser.js';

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
  const value = fc.string({
    unit: fc.constantFrom('a', ' ', '\t', ':', ',', '"', '\xc3', '\xa0', '\x85', '\xff'),
  });
  const data = fc.string({
    unit: fc.constantFrom('x', '0', '\r', '\n', '\xe9'),
    minLength: 1,
    maxLength: 40,
  });
  const framed = fc.oneof(
    fc.constant('\r\n'),
    data.map((text) => `content-LENGTH: ${text.length}\r\n\r\n${text}`),
    fc
      .array(data.map((text) => `${text.length.toString(16)};x=y\r\n${text}\r\n`))
      .map((chunks) => `Transfer-Encoding: chunked\r\n\r\n${chunks.join('')}0\r\nLast: 1\r\n\r\n`),
  );
  const request = fc
    .tuple(
      fc.constantFrom('', '\n', '\r\n', '\r\n\r\n'),
      fc.constantFrom('GET ', 'PATCH ', 'DELETE  ', 'M-SEARCH '),
      fc.constantFrom('/', '/api//v1?a=%zz&b={"c"}', 'http://localhost/a'),
      fc.constantFrom(' HTTP/1.1\r\n', ' HTTP/1.0\r\n'),
      fc.array(value.map((text) => `X-Name:${text}\r\n`)).map((lines) => lines.join('')),
      framed,
    )
    .map((parts) => Buffer.from(parts.join(''), 'latin1'));

  it('reads the same, however the bytes are split', async () => {
    const property = fc.asyncProperty(request, fc.array(fc.nat()), async (bytes, cuts) => {
      const starts = [0, ...cuts.map((cut) => cut % bytes.length).toSorted((a, b) => a - b)];
      const expected = await readByNode(bytes);
      expect(expected).to.have.property('method');
      expect(readByUs(starts.map((from, index) => bytes.subarray(from, starts[index + 1])))).to.deep.equal(
        expected,
      );
    });
    await fc.assert(property, { seed: 5, numRuns: 300 });
  });

  it('frames no damaged request in another way', async () => {
    const damage = fc.constantFrom(...Buffer.from('\r\n\0 :;1f-'));
    let compared = 0;
    const property = fc.asyncProperty(request, fc.nat(), damage, async (bytes, at, byte) => {
      bytes[at % bytes.length] = byte;
      const [ours, nodes] = [readByUs([bytes]), await readByNode(bytes)];
      if (!ours || !nodes) return;
      compared++;
      expect(ours).to.deep.equal(nodes);
    });
    await fc.assert(property, { seed: 5, numRuns: 600 });
    expect(compared).to.be.within(100, 500);
  });
});
