import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { startProxy } from '../../../src/index.js';
import { closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { http2Client } from '../../support/http2.js';
import { clientOf, plainClient, PREFIX, scripted, scriptedCluster } from '../../support/proxied.js';

const EXEC = '/api/v1/namespaces/default/pods/web/exec';
const UPGRADE = { connection: 'upgrade', upgrade: 'websocket' };

function expectStatus(status: any, code: number, words: string) {
  expect(status).to.include({ kind: 'Status', status: 'Failure', code });
  expect(status.message)
    .to.match(/^kdevproxy: /)
    .and.to.include(words);
}

describe('the local side', () => {
  it('admits only the holder of the token, also to upgrades', async () => {
    const { kubeconfig, seen } = await scriptedCluster();
    const proxy = closeAfterTest(await startProxy({ kubeconfig }));
    const api = clientOf(proxy.kubeconfigPath);
    for (const authorization of ['', 'Bearer wrong', 'Bearer upstream-secret', `Bearer ${'x'.repeat(43)}`]) {
      expectStatus((await api.get('/api', { authorization })).body, 401, 'token');
      expectStatus((await api.get(EXEC, { authorization, ...UPGRADE })).body, 401, 'token');
    }
    expectStatus((await api.get('/api', { origin: 'https://foreign.example' })).body, 403, 'Origin');
    expect(seen).to.have.length(0);
    expect((await api.get(EXEC)).status).to.equal(200);
  });

  it('judges Host and Origin by name, never by port', async () => {
    const { send } = await scripted();
    for (const host of ['localhost:8888', 'LOCALHOST', '127.0.0.1:1', '[::1]:8001']) {
      expect((await send('/', { headers: { host, origin: `http://${host}` } })).status, host).to.equal(200);
    }
    for (const host of [
      'foreign.example',
      'localhost.foreign.example',
      'localhost:80@foreign.example',
      '127.0.0.1.',
    ]) {
      expectStatus((await send('/', { headers: { host } })).json(), 403, 'Host');
      expectStatus(
        (await send('/', { headers: { origin: `http://${host}`, ...UPGRADE } })).json(),
        403,
        'Origin',
      );
    }
    expectStatus((await send('/', { headers: { origin: 'null' } })).json(), 403, 'Origin');
  });

  const malformed: [string, string, number][] = [
    ['no Host', 'GET / HTTP/1.0\r\n\r\n', 403],
    [
      'two Hosts',
      'GET / HTTP/1.1\r\nHost: localhost\r\nHost: foreign.example\r\nConnection: close\r\n\r\n',
      403,
    ],
    ['no HTTP', 'hello there\r\n\r\n', 400],
    [
      'two lengths',
      'POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n',
      400,
    ],
    ['CONNECT', 'CONNECT 127.0.0.1:1 HTTP/1.1\r\nHost: localhost\r\n\r\n', 405],
    [
      'an unknown Expect',
      'GET / HTTP/1.1\r\nHost: localhost\r\nExpect: wonders\r\nConnection: close\r\n\r\n',
      417,
    ],
    ['a head past the limit', `GET /${'a'.repeat(3_000_000)} HTTP/1.1\r\n\r\n`, 431],
  ];
  for (const [fault, bytes, code] of malformed) {
    it(`answers ${fault} with a Status`, async () => {
      const { raw, seen } = await scripted();
      expectStatus(JSON.parse((await text(raw(bytes))).split('\r\n\r\n')[1]!), code, '');
      expect(seen).to.have.length(0);
    });
  }

  it('frees the calls of a pipelining caller that leaves', async () => {
    const { raw, server } = await scripted(() => {});
    const closes: Promise<unknown>[] = [];
    const caller = raw('GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(2));
    server.on('request', (_, response) => closes.push(once(response, 'close')));
    await eventually(() => closes.length === 2);
    caller.destroy();
    expect(await Promise.all(closes)).to.have.length(2);
  });

  describe('as kubectl proxy', () => {
    it('refuses exec and attach without a token, in any spelling', async () => {
      const { send, seen } = await scripted(undefined, { rejectPaths: undefined });
      for (const path of [EXEC, EXEC.replace('exec', 'attach'), EXEC.replace('exec', '%65xec'), `/${EXEC}`]) {
        expectStatus((await send(path)).json(), 403, '--reject-paths');
      }
      expect(seen).to.have.length(0);
      expect((await send(EXEC.replace('exec', 'portforward'))).status).to.equal(200);
      expect((await send(`/api${'/pods/a'.repeat(140_000)}`)).status).to.equal(200);
    });

    it('applies the lists of patterns', async () => {
      const { send } = await scripted(undefined, {
        acceptHosts: '^dev$,^localhost$',
        acceptPaths: '^/api,^/apis',
        rejectPaths: 'secrets',
        rejectMethods: '(?i)post,PUT',
      });
      const status = async (path: string, method = 'GET', host = 'dev:80') =>
        (await send(path, { method, headers: { host } })).status;
      expect(await Promise.all([status('/api'), status(EXEC)])).to.deep.equal([200, 200]);
      const refused = [
        status('/healthz'),
        status('/api/secrets'),
        status('/api', 'POST'),
        status('/api', 'GET', '127.0.0.1'),
      ];
      expect(await Promise.all(refused)).to.deep.equal([403, 403, 403, 403]);
    });

    it("reads Go's spellings as Go does, or refuses them", async () => {
      for (const acceptHosts of ['^*$', '^MyLaptop$']) {
        const { send } = await scripted(undefined, { acceptHosts, rejectPaths: '\\A/(?P<root>api)\\z' });
        const status = async (path: string) => (await send(path, { headers: { host: 'MyLaptop' } })).status;
        expect([await status('/api'), await status('/apis')]).to.deep.equal([403, 200]);
      }
      for (const rejectPaths of ['\\Q/api\\E', '[[:alpha:]]', '\\pL']) {
        expect((await failureOf(startProxy({ rejectPaths }))).message).to.match(
          /--reject-paths: .* not supported/,
        );
      }
    });

    it('accepts everything with --disable-filter', async () => {
      const { send } = await scripted(undefined, { disableFilter: true, rejectPaths: undefined });
      expect((await send(EXEC, { headers: { host: 'foreign.example' } })).status).to.equal(200);
    });

    it('takes --api-prefix off, unless it starts with /api', async () => {
      const custom = await scripted(
        (_, response) => response.writeHead(302, { location: `${PREFIX}/b` }).end(),
        { apiPrefix: '/custom' },
      );
      expect((await custom.send('/custom/api/v1?a=b')).headers.location).to.equal('/custom/b');
      expectStatus((await custom.send('/customs/api')).json(), 404, '--api-prefix');
      const api = await scripted(undefined, { apiPrefix: '/api/' });
      await api.send('/api/v1');
      expect([...custom.seen, ...api.seen].map(({ url }) => url)).to.deep.equal([
        `${PREFIX}/api/v1?a=b`,
        `${PREFIX}/api/v1`,
      ]);
    });

    it('serves the files of --www and none beside them', async () => {
      const folder = tempFolder({ 'www/index.html': 'home', 'www/sub/a b.css': 'style', secret: 'secret' });
      const { send, seen } = await scripted(undefined, { www: join(folder, 'www') });
      expect(String((await send('/static/')).body)).to.equal('home');
      expect((await send('/static/sub/a%20b.css')).headers['content-type']).to.match(/^text\/css/);
      expect((await send('/static/sub')).headers.location).to.equal('/static/sub/');
      expect((await send('/static/%2e%2e/secret')).status).to.equal(400);
      expectStatus((await send('/static/none')).json(), 404, '--www');
      expect(seen).to.have.length(0);
    });

    it('serves them in parts, by their ETag, and over HTTP/2', async () => {
      const large = randomBytes(5_000_000).toString('hex');
      const { kubeconfig } = await scriptedCluster();
      const proxy = closeAfterTest(await startProxy({ kubeconfig, www: tempFolder({ large }) }));
      const { send } = http2Client(proxy.kubeconfigPath);
      const { body, raw } = await send('/static/large');
      expect(String(body) === large).to.equal(true);
      expect(String((await send('/static/large', { range: 'bytes=2-5' })).body)).to.equal(large.slice(2, 6));
      const etag = raw[raw.indexOf('etag') + 1];
      expect((await send('/static/large', { 'if-none-match': etag })).status).to.equal(304);
      expect((await send('/static/large', { authorization: 'Bearer wrong' })).status).to.equal(401);
    });

    it('does not call a file missing when a range or a condition cannot be met', async () => {
      const { send } = await scripted(undefined, { www: tempFolder({ file: 'whole' }) });
      const resumed = await send('/static/file', { headers: { range: 'bytes=5-' } });
      expect([resumed.status, resumed.headers['content-range']]).to.deep.equal([416, 'bytes */5']);
      expect((await send('/static/file', { headers: { 'if-match': '"other"' } })).status).to.equal(412);
    });

    it('listens on a private Unix socket, which a second start does not steal', async () => {
      const unixSocket = join(tempFolder(), 's');
      const options = { kubeconfig: (await scriptedCluster()).kubeconfig, secure: false, unixSocket };
      const proxy = closeAfterTest(await startProxy({ ...options, unixSocket: relative('', unixSocket) }));
      expect(proxy.cluster().url).to.equal(`unix://${unixSocket}`);
      expect((await failureOf(startProxy(options))).code).to.equal('LISTEN_FAILED');
      expect(
        (await plainClient('http://localhost').send('/api', { socketPath: unixSocket })).status,
      ).to.equal(200);
      expect(statSync(unixSocket).mode & 0o777).to.equal(0o600);
    });

    it('will not serve the network without a token or named hosts', async () => {
      const { kubeconfig } = await scriptedCluster();
      const error = await failureOf(startProxy({ kubeconfig, secure: false, address: '0.0.0.0' }));
      expect([error.code, error.hint]).to.deep.equal([
        'INVALID_OPTION',
        'Add --secure, or name the hosts that clients will use with --accept-hosts.',
      ]);
    });
  });
});
