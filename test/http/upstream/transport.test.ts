import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { posix } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { mock } from 'node:test';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { headTimeoutMs } from '../../../src/http/upstream/deadlines.js';
import { Exchange } from '../../../src/http/upstream/exchange.js';
import { localLink } from '../../../src/http/upstream/links.js';
import { parseRequestInfo } from '../../../src/kube/request-info.js';
import { refuseUploads, statusesIn, uploadThenRead } from '../../support/early-answer.js';
import { PREFIX, scripted } from '../../support/proxied.js';
import { FLOOD_BYTES, writeUntilStalled } from '../../support/stalling.js';

const WATCH = '/api/v1/pods?watch=true';
const digest = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

describe('the way to the server', () => {
  describe('the prefix', () => {
    const prefixes = [
      PREFIX,
      `${PREFIX}/`,
      '',
      '/',
      '/clusters/root:org',
      '/clusters/*',
      '/a%2Fb',
      '/apis/cluster.karmada.io/v1alpha1/clusters/n/proxy/',
    ];
    for (const prefix of prefixes) {
      it(`"${prefix}" is kept, and the target follows it byte for byte`, async () => {
        const { send, seen } = await scripted(undefined, {}, prefix);
        const targets = [
          '/',
          '/api/v1/pods?labelSelector=a%3Db,c+d&x=%zz&&y=[1]',
          '//a//b/',
          '/a%2fb/%41;c',
          '/a..b/.c/...',
          '/x?p=/../..',
          '/x?',
        ];
        for (const target of targets) await send(target);
        expect(seen.map(({ url }) => url)).to.deep.equal(
          targets.map((target) => prefix.replace(/\/$/, '') + target),
        );
      });
    }

    it('is left by no request target', async () => {
      const { raw, seen, origin } = await scripted();
      const pieces = [
        '/',
        '/',
        '/',
        '.',
        '..',
        '%2e',
        '%2E',
        '%252e',
        '%2f',
        '%5c',
        '\\',
        ';',
        '?',
        '#',
        '%00',
        '%',
        '%25',
        '2e',
        '\t',
        'local',
        'api',
        '@',
        '*',
        'http://',
        origin,
      ];
      const target = fc
        .tuple(fc.constantFrom('/', '/', ''), fc.array(fc.constantFrom(...pieces), { maxLength: 8 }))
        .map(([first, rest]) => first + rest.join(''));
      const decodeAll = (path: string): string =>
        unescape(path) === path ? path : decodeAll(unescape(path));
      const readings = [
        (url: string) => new URL(url, origin).pathname,
        (url: string) =>
          posix.normalize(
            decodeAll(url.split('?')[0]!)
              .replaceAll('\\', '/')
              .replace(/;[^/]*/g, ''),
          ),
      ];
      let passed = 0;
      await fc.assert(
        fc.asyncProperty(target, async (spelled) => {
          const answer = await text(
            raw(`GET ${spelled} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n`),
          );
          const arrived = seen.splice(0).map(({ url }) => url!);
          if (arrived.length === 0) return void expect(answer).to.match(/^HTTP\/1.1 400[^]*"kdevproxy: /);
          passed++;
          expect(arrived).to.deep.equal([PREFIX + spelled]);
          for (const read of readings) expect(`${read(arrived[0]!)}/`).to.match(new RegExp(`^${PREFIX}/`));
        }),
        {
          seed: 4925,
          numRuns: 1500,
          examples: [
            ['/../local/api'],
            ['/%2e%2e/local'],
            ['/..\\local'],
            ['/.%2E%2flocal'],
            ['/..;/local'],
            [`${origin}/api`],
          ],
        },
      );
      expect(passed).to.be.within(300, 1400);
    });
  });

  describe('links', () => {
    const server = { origin: 'https://rancher.example', basePath: PREFIX };
    const cases = {
      [`${PREFIX}/apis/?a=%2F`]: '/apis/?a=%2F',
      [`https://rancher.example${PREFIX}/apis/`]: '/apis/',
      [`http://RANCHER.example:443${PREFIX}?x`]: '/?x',
      [`//rancher.example${PREFIX}`]: '/',
      [`${PREFIX}//elsewhere.example/`]: '/elsewhere.example/',
      [`${PREFIX}def/api`]: `${PREFIX}def/api`,
      '/openapi/v3/api/v1?hash=1': '/openapi/v3/api/v1?hash=1',
      'https://login.example/k8s/clusters/c-m-abc/': 'https://login.example/k8s/clusters/c-m-abc/',
      'next/page': 'next/page',
    };
    for (const [link, local] of Object.entries(cases)) {
      it(`${link} becomes ${local}`, () => expect(localLink(link, server)).to.equal(local));
    }

    it('lead a redirect back through the proxy, with the prefix once', async () => {
      const { send, seen, origin } = await scripted((_, response) =>
        response.writeHead(301, { location: `${origin}${PREFIX}/b` }).end(),
      );
      await send((await send('/a')).headers.location!);
      expect(seen[1]!.url).to.equal(`${PREFIX}/b`);
    });

    it('lose the prefix in a compressed OpenAPI index', async () => {
      const index = { paths: { 'api/v1': { serverRelativeURL: `${PREFIX}/openapi/v3/api/v1?hash=A` } } };
      const { send } = await scripted((_, response) =>
        response.setHeader('content-encoding', 'gzip').end(gzipSync(JSON.stringify(index))),
      );
      const answer = await send('/openapi/v3?timeout=32s');
      expect(answer.headers).not.to.have.property('content-encoding');
      expect(answer.json().paths['api/v1'].serverRelativeURL).to.equal('/openapi/v3/api/v1?hash=A');
    });
  });

  describe('heads and bodies', () => {
    it('keep repeated headers, in order, both ways', async () => {
      const repeated = ['X-Many', 'a', 'x-many', 'b, c', 'X-Many', 'caf\xe9'];
      const { send, seen } = await scripted((_, response) =>
        response.writeHead(200, repeated).end(Buffer.from('x')),
      );
      const answer = await send('/', { headers: ['Host', 'localhost', ...repeated] });
      expect(seen[0]!.rawHeaders.join('\n')).to.include(repeated.join('\n'));
      expect(answer.rawHeaders.join('\n')).to.include(repeated.join('\n'));
    });

    it('keep the bytes of a header that goes out before its body', async () => {
      const warning = Buffer.from('299 - "größer"').toString('latin1');
      const { open } = await scripted(({ socket }) =>
        socket.write(`HTTP/1.1 200 OK\r\nWarning: ${warning}\r\nContent-Length: 1\r\n\r\n`, 'latin1'),
      );
      expect((await open('/')).headers.warning).to.equal(warning);
    });

    it('keep bytes that are not ASCII in any header, wherever the length stands', async () => {
      for (const name of ['Content-Disposition', 'Warning', 'Location']) {
        for (const value of [Buffer.from('größe 日本 à').toString('latin1'), 'gr\xf6\xdfe']) {
          const head = `Content-Length: 2\r\n${name}: ${value}\r\nConnection: close\r\n\r\n`;
          const { raw, seen } = await scripted(({ socket }) =>
            socket.write(`HTTP/1.1 201 OK\r\n${head}{}`, 'latin1'),
          );
          const answer = (await buffer(raw(`POST / HTTP/1.1\r\nHost: localhost\r\n${head}{}`))).toString(
            'latin1',
          );
          expect(answer)
            .to.match(/^HTTP\/1.1 201/)
            .and.to.include(`: ${value}\r\n`);
          expect(seen[0]!.rawHeaders).to.include(value);
        }
      }
    });

    it("replace the caller's Authorization, Host and Origin, and drop hop-by-hop headers", async () => {
      const { send, seen, origin } = await scripted();
      const headers = {
        authorization: 'Bearer mine',
        origin: 'http://localhost:3000',
        connection: 'close, x-hop',
        'x-hop': '1',
        'proxy-authorization': 'x',
      };
      await send('/', { headers });
      expect(seen[0]!.headersDistinct).to.deep.include({
        authorization: ['Bearer upstream-secret'],
        origin: [origin],
        host: [new URL(origin).host],
      });
      expect(seen[0]!.headers).not.to.have.any.keys('x-hop', 'proxy-authorization');
    });

    it('pass a head of 1 MiB, and thousands of headers', async () => {
      const { send, seen } = await scripted();
      const long = 'v'.repeat(1024 * 1024 - 200);
      await send(`/?labelSelector=${long}`);
      await send('/', {
        headers: { 'impersonate-group': Array.from({ length: 5000 }, (_, index) => `g${index}`) },
      });
      expect(seen[0]!.url).to.have.length(`${PREFIX}/?labelSelector=${long}`.length);
      expect(seen[1]!.headersDistinct['impersonate-group']).to.have.length(5000);
    });

    for (const method of ['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS']) {
      it(`pass a chunked, compressed body on ${method}`, async () => {
        const { send, seen } = await scripted((incoming, response) =>
          incoming.pipe(response.setHeader('content-encoding', 'gzip')),
        );
        const bytes = gzipSync(randomBytes(3_000_000));
        const answer = await send(
          '/x',
          { method, headers: { 'transfer-encoding': 'chunked', 'content-encoding': 'gzip' } },
          bytes,
        );
        expect(digest(answer.body)).to.equal(digest(bytes));
        expect([seen[0]!.headers['content-encoding'], answer.headers['content-encoding']]).to.deep.equal([
          'gzip',
          'gzip',
        ]);
      });
    }

    it('keep the length of a request and of the answer to HEAD', async () => {
      const { send, seen } = await scripted((_, response) =>
        response.setHeader('content-length', 5).end('hello'),
      );
      expect((await send('/', { method: 'HEAD' })).headers['content-length']).to.equal('5');
      await send('/', { method: 'POST', headers: { expect: '100-continue', 'content-length': 3 } }, 'abc');
      expect(seen[1]!.headers['content-length']).to.equal('3');
    });

    it('hold a server back for a reader that has stopped', async () => {
      const { open, send, server } = await scripted((_, response) => response.flushHeaders());
      const [[, response], answer] = await Promise.all([once(server, 'request'), open('/big')]);
      const written = await writeUntilStalled(response, () => send('/version'));
      expect(written).to.be.below(FLOOD_BYTES / 2);
      response.end();
      expect(await buffer(answer)).to.have.length(written);
    });

    it('hold an upload back for a server that has stopped', async () => {
      const { start, send } = await scripted(() => {});
      expect(await writeUntilStalled(start('/big', { method: 'POST' }), () => send('/version'))).to.be.below(
        FLOOD_BYTES / 2,
      );
    });

    it('deliver an answer that comes before the upload has ended', async () => {
      const { start } = await scripted((_, response) => response.writeHead(413).end('too much'));
      const call = start('/big', { method: 'POST' });
      call.write(Buffer.alloc(100_000));
      const [answer] = await once(call, 'response');
      expect([answer.statusCode, await text(answer)]).to.deep.equal([413, 'too much']);
    });

    it('serve the next call on a connection whose upload was answered early', async () => {
      const { raw } = await scripted(refuseUploads);
      expect(statusesIn(await text(raw(uploadThenRead('/big', 'Host: localhost'))))).to.deep.equal([
        413, 200,
      ]);
    });
  });

  describe('a watch', () => {
    async function quietWatch(target = WATCH) {
      const { open, server } = await scripted((_, response) => response.flushHeaders());
      const [[, response], answer] = await Promise.all([once(server, 'request'), open(target)]);
      return { response, answer };
    }

    it('has its head before any event, and each event as it comes', async () => {
      const { response, answer } = await quietWatch();
      for (const event of ['one\n', 'two\n']) {
        response.write(event);
        expect(String(await once(answer, 'data'))).to.equal(event);
      }
      response.end();
      await once(answer, 'end');
    });

    it('is cut when the server cuts it, after the events that did arrive', async () => {
      const { open } = await scripted((incoming, response) =>
        response.write('last\n', () => incoming.socket.destroy()),
      );
      const answer = await open(WATCH);
      let events = '';
      const [error] = await once(
        answer.on('data', (chunk) => (events += chunk)),
        'error',
      );
      expect([events, error.code, answer.complete]).to.deep.equal(['last\n', 'ECONNRESET', false]);
    });

    it('is freed upstream when the caller leaves', async () => {
      const { response, answer } = await quietWatch();
      answer.destroy();
      await once(response, 'close');
      expect(response.writableFinished).to.equal(false);
    });

    it('is freed upstream when the caller leaves before the head', async () => {
      const { start, server } = await scripted(() => {});
      const call = start(WATCH).end();
      const [, response] = await once(server, 'request');
      call.destroy();
      await once(response, 'close');
      expect(response.headersSent).to.equal(false);
    });

    it('is cut when it outlives its timeoutSeconds', async () => {
      const { answer } = await quietWatch(`${WATCH}&timeoutSeconds=1`);
      expect((await once(answer.resume(), 'error'))[0].code).to.equal('ECONNRESET');
    });

    it('is not cut by a timeoutSeconds too large for a timer', async () => {
      const { response, answer } = await quietWatch(`${WATCH}&timeoutSeconds=99999999999`);
      response.end('event');
      expect(await text(answer)).to.equal('event');
    });

    it('has no time-out of ours, unlike a plain call', () => {
      const timeout = (target: string) =>
        headTimeoutMs({ target, info: parseRequestInfo('GET', target) } as any);
      expect(
        [WATCH, '/api/v1/namespaces/a/pods/b/log?follow=true', '/api/v1/pods'].map(timeout),
      ).to.deep.equal([0, 0, 70_000]);
    });
  });

  describe('a failing server', () => {
    it("does not keep a caller's write waiting for ever", async () => {
      const target = '/api/v1/namespaces';
      const write = { target, info: parseRequestInfo('POST', target), signal: new AbortController().signal };
      const carrier = { resume() {}, cancel: mock.fn() };
      mock.timers.enable({ apis: ['setTimeout'] });
      const { response } = new Exchange(write as any, carrier);
      const cancelled = [69_999, 1].map((ms) => (mock.timers.tick(ms), carrier.cancel.mock.callCount()));
      mock.timers.reset();
      expect(cancelled).to.deep.equal([0, 1]);
      expect(await response.catch(String)).to.include('timed out');
    });

    const misdeeds = {
      resets: '',
      'talks no HTTP': 'SSH-2.0\r\n\r\n',
      'switches protocols unasked':
        'HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n',
      'sends a bad header': 'HTTP/1.1 200 OK\r\nX: a\x01b\r\nContent-Length: 0\r\n\r\n',
    };
    for (const [misdeed, bytes] of Object.entries(misdeeds)) {
      it(`that ${misdeed} gives a Status, and the next call works`, async () => {
        const { send } = await scripted(({ url, socket }, response) =>
          url!.endsWith('/bad') ? socket.end(bytes) : response.end(),
        );
        const answer = await send('/bad');
        expect(answer.status).to.equal(502);
        expect(answer.json()).to.include({ kind: 'Status', code: 502 });
        expect(answer.json().message)
          .to.match(/^kdevproxy: /)
          .and.not.to.include('upstream-secret');
        expect((await send('/good')).status).to.equal(200);
      });
    }

    it('gets a read again on a new connection, but never a write', async () => {
      const used = new WeakSet();
      const { send, seen } = await scripted(({ socket }, response) =>
        used.has(socket) ? socket.destroy() : response.end(void used.add(socket)),
      );
      await send('/first');
      expect((await send('/read')).status).to.equal(200);
      expect((await send('/write', { method: 'POST' }, '{}')).status).to.equal(502);
      expect(seen.map(({ url }) => posix.basename(url!))).to.deep.equal(['first', 'read', 'read', 'write']);
    });
  });
});
