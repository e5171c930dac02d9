import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { expect } from 'chai';
import { poll } from '../../../src/base/waiting.js';
import { createTransport } from '../../../src/http/upstream/transport.js';
import { readBody } from '../../../src/kube/body.js';
import type { ApiRequest } from '../../../src/kube/handler.js';
import { closeAfterTest } from '../../support/cleanup.js';
import { failureOf, listenForTest, send } from '../../support/far-end.js';

const OK = 'HTTP/1.1 200 OK\r\n';
const HELLO = `${OK}Content-Length: 5\r\n\r\nhello`;
const UPGRADED = 'HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n';
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nA-Trailer: 1\r\n\r\n`;

/** `answer` gets the connection once for each request on it. */
async function serving(answer: (socket: Socket) => unknown) {
  const sockets: Socket[] = [];
  const port = await listenForTest(
    createServer({ noDelay: true }, (socket) => sockets.push(socket.on('data', () => answer(socket)))),
  );
  const dialled: Socket[] = [];
  const open = async () => {
    const socket = connect(port, '127.0.0.1');
    dialled.push(socket);
    return once(socket, 'connect').then(() => socket);
  };
  const transport = closeAfterTest(createTransport({ origin: 'http://server', basePath: '' }, open));
  const call = (method = 'GET', rest: Partial<ApiRequest> = {}) => send(transport.handler, method, '/', rest);
  const outcome = (...what: Parameters<typeof call>) =>
    call(...what)
      .then(async ({ status, body }) => `${status} ${String(await readBody(body))}`)
      .catch(() => 'failed');
  return { call, outcome, sockets, dialled, transport };
}

describe('an HTTP/1.1 connection', () => {
  it('stands ready for each of four upgrades at once, when those are expected', async () => {
    const { call, sockets, transport } = await serving((socket) => socket.write(UPGRADED));
    let checked = 0;
    transport.checkConnections(async () => void (checked += 1));
    transport.expectUpgrades();
    for (const count of [4, 8]) {
      await poll(() => checked === count && sockets.length === count, { pauseMs: 5 });
      const ready = sockets.slice(-4);
      expect(ready.map(({ bytesRead }) => bytesRead)).to.eql([0, 0, 0, 0]);
      await Promise.all(ready.map(async () => (await call('POST', { upgrade: 'x' })).tunnel!.destroy()));
      expect(ready.map(({ bytesRead }) => bytesRead)).not.to.include(0);
    }
  });

  it('that is still being opened for an upgrade is taken by the next one', async () => {
    const { call, dialled, transport } = await serving((socket) => socket.write(UPGRADED));
    transport.expectUpgrades();
    (await call('POST', { upgrade: 'x' })).tunnel!.destroy();
    // The four spares, and one in the place of that.
    expect(dialled).to.have.length(5);
  });

  for (const [what, bytes, expected] of [
    ['a body that ends with the connection', `${OK}\r\nhello`, '200 hello'],
    ['early hints', `HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n${HELLO}`, '200 hello'],
    ['an unasked 100 Continue', `HTTP/1.1 100 Continue\r\n\r\n${HELLO}`, '200 hello'],
    ['no content', 'HTTP/1.1 204 No Content\r\n\r\n', '204 '],
    ['a short body', HELLO.slice(0, -1), 'failed'],
    ['chunks with no end', CHUNKED.slice(0, CHUNKED.indexOf('0\r\nA')), 'failed'],
    ['two framings', CHUNKED.replace(OK, `${OK}Content-Length: 5\r\n`), 'failed'],
    ['half a head', OK, 'failed'],
    ['another protocol', 'SSH-2.0\r\n', 'failed'],
    ['an unasked upgrade', 'HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n', 'failed'],
    ['a head past the limit', `${OK}X: ${'x'.repeat(2 ** 21)}\r\n\r\n`, 'failed'],
  ] as const) {
    it(`gives "${expected}" for ${what}, to a read and to a write`, async () => {
      const { outcome } = await serving((socket) =>
        socket.end(bytes.replace(/^(HTTP.* 20\d .*\r\n)/m, '$1Connection: close\r\n')),
      );
      const write = { body: Buffer.from('{}') };
      expect([await outcome(), await outcome('POST', write)]).to.deep.equal([expected, expected]);
    });
  }

  it('is used again, unless the server is about to close it', async () => {
    let head = OK;
    const { outcome, sockets } = await serving((socket) => socket.write(CHUNKED.replace(OK, head)));
    const opened: number[] = [];
    for (head of [
      OK,
      `${OK}Keep-Alive: timeout=1\r\n`,
      `${OK}Connection: Close\r\n`,
      'HTTP/1.0 200 OK\r\n',
      OK,
    ]) {
      expect(await outcome()).to.equal('200 hello');
      opened.push(sockets.length);
    }
    expect(opened).to.deep.equal([1, 1, 2, 3, 4]);
  });

  it('is used again when the answer comes before the request is reported as written', async () => {
    let opened = 0;
    const open = async () => {
      opened++;
      return new Duplex({
        read() {},
        write(_chunk, _encoding, done) {
          this.push(HELLO);
          setImmediate(done);
        },
      }) as Socket;
    };
    const { handler } = closeAfterTest(createTransport({ origin: 'http://server', basePath: '' }, open));
    for (let calls = 0; calls < 3; calls++) await send(handler, 'GET', '/');
    expect(opened).to.equal(1);
  });

  it('never gives a surplus answer to the next caller', async () => {
    const { outcome, sockets } = await serving((socket) =>
      socket.write(`${HELLO}${HELLO.replace('hello', 'wrong')}`),
    );
    expect([await outcome(), await outcome(), sockets.length]).to.deep.equal(['200 hello', '200 hello', 2]);
  });

  it('sends no header with a line break in it, and does not quote it', async () => {
    const { call, sockets } = await serving((socket) => socket.write(HELLO));
    const { message } = await failureOf(call('GET', { headers: ['Authorization', 'secret\r\nX: y'] }));
    expect(message)
      .to.match(/authorization/i)
      .and.not.include('secret');
    expect(sockets).to.have.length(0);
  });
});
