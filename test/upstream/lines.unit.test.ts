import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { readBody } from '../../src/kube/body.js';
import { Hangup } from '../../src/kube/hangup.js';
import { exchange } from '../../src/upstream/exchange.js';
import { getClient } from '../../src/upstream/get-line.js';
import type { MakeClient } from '../../src/upstream/line.js';
import { Pool } from '../../src/upstream/pool.js';
import { undiciClient } from '../../src/upstream/undici-line.js';
import { closeAfterTest } from '../support/cleanup.js';
import { listenForTest } from '../support/far-end.js';

const OK = 'HTTP/1.1 200 OK\r\n';
const HELLO = `${OK}Content-Length: 5\r\n\r\nhello`;
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nA-Trailer: 1\r\n\r\n`;

/** `answer` gets the connection once for each request on it. */
async function serving(kind: MakeClient, answer: (socket: Socket) => unknown) {
  const sockets: Socket[] = [];
  const port = await listenForTest(
    createServer({ noDelay: true }, (socket) => sockets.push(socket.on('data', () => answer(socket)))),
  );
  const open = async () => {
    const socket = connect(port, '127.0.0.1');
    return once(socket, 'connect').then(() => socket);
  };
  const pool = closeAfterTest(new Pool('http://server', open));
  async function get(changes = {}) {
    const request = {
      method: 'GET',
      path: '/',
      headers: [],
      body: undefined,
      upgrade: undefined,
      reset: undefined,
      headersTimeout: 0,
    };
    const { status, headers, body } = await exchange(
      pool,
      pool.take(kind),
      { ...request, ...changes },
      new Hangup(),
    );
    return { status, headers, text: (await readBody(body)).toString() };
  }
  const outcome = (changes?: object) =>
    get(changes).then(
      ({ status, text }) => `${status} ${text}`,
      () => 'failed',
    );
  return { get, outcome, sockets, pool };
}

// Both kinds of connection must behave alike.
for (const [name, kind] of Object.entries({ "Node's parser": getClient, undici: undiciClient })) {
  describe(`a connection with ${name}`, () => {
    for (const [what, bytes, expected] of [
      ['a body that ends with the connection', `${OK}\r\nhello`, '200 hello'],
      ['early hints', `HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n${HELLO}`, '200 hello'],
      ['no content', 'HTTP/1.1 204 No Content\r\n\r\n', '204 '],
      ['a short body', HELLO.slice(0, -1), 'failed'],
      ['chunks with no end', CHUNKED.slice(0, CHUNKED.indexOf('0\r\nA')), 'failed'],
      ['half a head', OK, 'failed'],
      ['another protocol', 'SSH-2.0\r\n', 'failed'],
      [
        'an upgrade that was not asked for',
        'HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n',
        'failed',
      ],
      ['a head past the limit', `${OK}X: ${'x'.repeat(2 ** 21)}\r\n\r\n`, 'failed'],
    ] as const) {
      it(`gives "${expected}" for ${what}, twice`, async () => {
        const { outcome } = await serving(kind, (socket) =>
          socket.end(bytes.replace(/^(HTTP.* 20\d .*\r\n)/m, '$1Connection: close\r\n')),
        );
        expect([await outcome(), await outcome()]).to.deep.equal([expected, expected]);
      });
    }

    it('reads answers on one connection, however their bytes are split', async () => {
      let pieces: string[] = [];
      const { get, sockets } = await serving(kind, async (socket) => {
        for (const piece of pieces) await setImmediate(socket.write(piece));
      });
      const property = fc.asyncProperty(
        fc.constantFrom(HELLO, CHUNKED),
        fc.uniqueArray(fc.nat(HELLO.length - 1)),
        async (bytes, cuts) => {
          pieces = [0, ...cuts.toSorted((a, b) => a - b)].map((from, index, all) =>
            bytes.slice(from, all[index + 1]),
          );
          const headers = bytes === HELLO ? ['Content-Length', '5'] : [];
          expect(await get()).to.deep.equal({ status: 200, headers, text: 'hello' });
        },
      );
      await fc.assert(property, { seed: 5, numRuns: 200 });
      expect(sockets).to.have.length(1);
    });

    it('never gives a surplus answer to the next caller', async () => {
      const { outcome, sockets } = await serving(kind, (socket) =>
        socket.write(`${HELLO}${OK}Content-Length: 5\r\n\r\nwrong`),
      );
      expect(await outcome()).to.equal('200 hello');
      await once(sockets[0]!, 'close');
      expect(await outcome()).to.equal('200 hello');
    });

    it('gives up on a head that does not come, and closes its connection', async () => {
      const { outcome, sockets } = await serving(kind, () => {});
      expect(await outcome({ headersTimeout: 10 })).to.equal('failed');
      if (!sockets[0]!.closed) await once(sockets[0]!, 'close');
    });

    it('sends no header with a line break in it, and does not quote it', async () => {
      const { get, sockets } = await serving(kind, (socket) => socket.write(HELLO));
      const error = await get({ headers: ['Authorization', 'secret\r\nX: y'] }).catch((reason) => reason);
      expect(error.message)
        .to.match(/authorization/i)
        .and.not.include('secret');
      expect(sockets).to.have.length(0);
    });
  });
}
