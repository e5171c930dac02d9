import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import {
  constants,
  createServer as createPlainHttp2,
  type SecureServerOptions,
  type ServerHttp2Stream,
} from 'node:http2';
import { connect, createServer, type Socket } from 'node:net';
import { Duplex, type Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { expect } from 'chai';
import { Http2Connection } from '../../../src/http/upstream/http2.js';
import { type ProxyOptions, startProxy } from '../../../src/index.js';
import { discard, readBody } from '../../../src/kube/body.js';
import { afterTest, closeAfterTest } from '../../support/cleanup.js';
import {
  configFor,
  connectTo,
  save,
  eventually,
  listenForTest,
  send as sendTo,
  setEnv,
  steeredPlugin,
} from '../../support/far-end.js';
import { answerWith, http2Cluster, type StreamScript } from '../../support/http2.js';
import { plainClient, PREFIX } from '../../support/proxied.js';
import { FLOOD_BYTES, writeUntilStalled } from '../../support/stalling.js';

const WATCH = '/api/v1/pods?watch=true';
const POST = { method: 'POST' };
const many = <T>(count: number, call: () => Promise<T>) => Promise.all(Array.from({ length: count }, call));

function echo(stream: ServerHttp2Stream) {
  stream.respond();
  stream.pipe(stream);
}

async function clientThrough(options: ProxyOptions) {
  const proxy = closeAfterTest(await startProxy({ secure: false, rejectPaths: '', ...options }));
  return plainClient(proxy.cluster().url);
}

async function scripted(script: StreamScript, options?: SecureServerOptions, proxyOptions?: ProxyOptions) {
  const cluster = await http2Cluster(script, options);
  return { ...cluster, ...(await clientThrough({ kubeconfig: cluster.kubeconfig, ...proxyOptions })) };
}

/** Leaves watches open, for the test to write to, and answers the rest. */
function holdingWatches() {
  const watches: ServerHttp2Stream[] = [];
  const script: StreamScript = (stream, head) =>
    head[':path']!.includes('watch') ? (watches.push(stream), stream.respond()) : answerWith(stream);
  return { watches, script };
}

/** A TCP relay. After `silence`, the connections so far pass nothing and stay open. */
async function relayTo(port: number) {
  const pairs: [Socket, Socket][] = [];
  const relay = createServer((near) => {
    const far = connect(port, '127.0.0.1').on('error', () => {});
    afterTest(() => far.destroy());
    pairs.push([near, far]);
    near.pipe(far).pipe(near);
  });
  return {
    port: await listenForTest(relay),
    silence: () => pairs.forEach(([near, far]) => [near.unpipe(far), far.unpipe(near)]),
  };
}

describe('HTTP/2 to the server', () => {
  it('carries 100 watches and other calls on one connection, with the prefix and the login', async () => {
    const { open, send, sessions, seen } = await scripted(holdingWatches().script);
    await many(100, () => open(WATCH));
    expect((await send('/a%2fb//c?x=%zz', POST, '{}')).status).to.equal(200);
    expect(sessions).to.have.length(1);
    expect(seen.at(-1)).to.include({
      ':path': `${PREFIX}/a%2fb//c?x=%zz`,
      authorization: 'Bearer first',
      'content-length': '2',
    });
  });

  it("opens more connections at the server's limit, so that no call waits for a watch", async () => {
    const { open, send, sessions } = await scripted(holdingWatches().script, {
      settings: { maxConcurrentStreams: 5 },
    });
    await many(20, () => open(WATCH));
    expect((await send('/', POST, '{}')).status).to.equal(200);
    expect(sessions).to.have.length(5);
  });

  it('keeps repeated headers and their bytes, and passes over an unasked 100 Continue', async () => {
    const name = Buffer.from('attachment; filename="größe 日本 à"').toString('latin1');
    let arrived: string[] = [];
    const { send } = await scripted((stream, _, raw) => {
      arrived = raw;
      stream.additionalHeaders({ ':status': 100 });
      answerWith(stream, '{}', { 'content-length': 2, 'content-disposition': name, warning: ['a', 'b'] });
    });
    const sent = ['impersonate-group', 'a', 'impersonate-group', name];
    const twice = ['user-agent', 'one', 'user-agent', 'two'];
    const answer = await send(
      '/',
      { ...POST, headers: ['Host', 'localhost', ...sent, ...twice] },
      Buffer.from('x'),
    );
    expect(arrived.join('\n')).to.include([...sent, 'user-agent', 'one'].join('\n'));
    expect([answer.status, answer.headers['content-disposition']]).to.deep.equal([200, name]);
    expect(answer.rawHeaders.join()).to.include('warning,a,warning,b');
  });

  for (const method of ['GET', 'DELETE', 'PUT']) {
    it(`passes a large chunked body on ${method}`, async () => {
      const { send } = await scripted(echo);
      const bytes = randomBytes(10_000_000);
      const answer = await send('/', { method, headers: { 'transfer-encoding': 'chunked' } }, bytes);
      expect(answer.body.equals(bytes)).to.equal(true);
    });
  }

  it('gives a whole answer of a stated length when Node reports its body before its head', async () => {
    const server = createPlainHttp2().on('stream', (stream) =>
      answerWith(stream, '{}', { 'content-length': 2 }),
    );
    const socket = connect(await listenForTest(server), '127.0.0.1');
    // On a real socket that happens now and then under load. On a stream made in JavaScript it always does.
    const wrapped = Duplex.from({ readable: socket, writable: socket }).on('error', () => {});
    const connection = new Http2Connection(wrapped as Socket, 'server');
    afterTest(() => wrapped.destroy());
    await connection.ready;
    const { body } = await sendTo((request) => connection.send(request), 'GET', '/');
    expect(String(await readBody(body))).to.equal('{}');
  });

  it("counts an answer as whole with its last stated byte, before the stream's end", async () => {
    const { kubeconfig } = await http2Cluster((stream) => {
      stream.respond({ 'content-length': 1_000_000 });
      stream.write(Buffer.alloc(1_000_000));
    });
    const { body } = await sendTo((await connectTo(kubeconfig)).connection.handler, 'GET', '/openapi/v2');
    expect(await readBody(body)).to.have.length(1_000_000);
  });

  it('holds the server back for a reader that has stopped, and no other call', async () => {
    const { watches, script } = holdingWatches();
    const { open, send, sessions } = await scripted(script);
    const stalled = await open(WATCH);
    const written = await writeUntilStalled(watches[0]!, () => send('/other'));
    expect(written).to.be.below(FLOOD_BYTES / 2);
    watches[0]!.end();
    expect(await buffer(stalled)).to.have.length(written);
    expect(sessions).to.have.length(1);
  });

  it('frees the stream of an answer that had arrived in full when its slow reader left', async () => {
    let sent: Promise<unknown> | undefined;
    const script: StreamScript = (stream) => {
      sent = once(stream, 'close');
      answerWith(stream, 'x'.repeat(3_000_000));
    };
    const { kubeconfig, sessions } = await http2Cluster(script, { settings: { maxConcurrentStreams: 2 } });
    const { connection } = await connectTo(kubeconfig);
    for (let round = 0; round < 3; round++) {
      const { body } = await sendTo(connection.handler, 'GET', '/list');
      await sent;
      // Its answer comes after the end of the other.
      await readBody((await sendTo(connection.handler, 'GET', '/version')).body);
      discard(body);
    }
    expect(sessions).to.have.length(1);
  });

  it('holds an upload back for a server that has stopped', async () => {
    const { start, send } = await scripted(() => {});
    expect(await writeUntilStalled(start('/big', POST), () => send('/version'))).to.be.below(FLOOD_BYTES / 2);
  });

  it('delivers an answer that comes before the upload has ended', async () => {
    const { start } = await scripted((stream) => answerWith(stream, 'too much', { ':status': 413 }));
    const call = start('/big', POST);
    call.write(Buffer.alloc(1_000_000));
    const [answer] = await once(call, 'response');
    expect([answer.statusCode, await text(answer)]).to.deep.equal([413, 'too much']);
  });

  it('resets the stream of a caller who leaves, be it a watch or half an upload', async () => {
    const streams: ServerHttp2Stream[] = [];
    const { start } = await scripted((stream) => streams.push(stream.resume()));
    const calls = [start(WATCH).end(), start('/upload', POST)];
    calls[1]!.write('half');
    await eventually(() => streams.length === 2);
    for (const call of calls) call.destroy();
    await eventually(() => streams.every(({ destroyed }) => destroyed));
    expect(streams.map(({ rstCode }) => rstCode)).not.to.include(constants.NGHTTP2_NO_ERROR);
  });

  for (const [how, cut] of Object.entries<(stream: ServerHttp2Stream, sockets: Socket[]) => unknown>({
    'the stream is reset': (stream) => stream.destroy(new Error('cut')),
    'the stream is reset with NO_ERROR': (stream) => stream.destroy(),
    'the connection is closed': (_, sockets) => sockets.forEach((socket) => socket.destroy()),
    'the server gives up': (stream) => stream.session!.destroy(new Error('cut')),
  })) {
    it(`cuts a watch when ${how}, and serves the next call`, async () => {
      const { watches, script } = holdingWatches();
      const { server, kubeconfig } = await http2Cluster(script);
      const sockets: Socket[] = [];
      server.on('connection', (socket) => sockets.push(socket));
      const { open, send } = await clientThrough({ kubeconfig });
      const watch = await open(WATCH);
      watches[0]!.write('event\n');
      await once(watch, 'data');
      cut(watches[0]!, sockets);
      expect((await once(watch, 'error'))[0].code).to.equal('ECONNRESET');
      expect((await send('/')).status).to.equal(200);
    });
  }

  for (const size of [10, 3_000_000]) {
    it(`tells a whole answer of ${size} bytes and no length from one that is reset with NO_ERROR`, async () => {
      const closed: Promise<unknown>[] = [];
      const { kubeconfig } = await http2Cluster((stream, head) => {
        closed.push(once(stream, 'close'));
        stream.respond();
        stream.write(Buffer.alloc(size), () =>
          head[':path']!.endsWith('/cut') ? stream.destroy() : stream.end(),
        );
      });
      const { handler } = (await connectTo(kubeconfig)).connection;
      const answers = [await sendTo(handler, 'GET', '/whole'), await sendTo(handler, 'GET', '/cut')];
      // The reader starts late, after both streams have closed.
      await Promise.all(closed);
      await sendTo(handler, 'GET', '/version');
      const lengths = answers.map(({ body }) =>
        readBody(body).then(
          ({ length }) => length,
          () => 'cut',
        ),
      );
      expect(await Promise.all(lengths)).to.deep.equal([size, 'cut']);
    });
  }

  describe('when the server says GOAWAY', () => {
    it('keeps open watches, and takes new calls elsewhere', async () => {
      const { watches, script } = holdingWatches();
      const { open, send, sessions } = await scripted(script);
      const watch = await open(WATCH);
      sessions[0]!.close();
      expect((await send('/', POST, '{}')).status).to.equal(200);
      watches[0]!.end('still here');
      expect([await text(watch), sessions.length]).to.deep.equal(['still here', 2]);
    });

    it('gives a slow reader all of an answer that was complete when the connection closed', async () => {
      const { server, kubeconfig } = await http2Cluster((stream) =>
        answerWith(stream, 'x'.repeat(3_000_000)),
      );
      const { connection } = await connectTo(kubeconfig);
      const [[socket], [session], { body }] = await Promise.all([
        once(server, 'secureConnection'),
        once(server, 'session'),
        sendTo(connection.handler, 'GET', '/list'),
      ]);
      session.close();
      await once(socket, 'close');
      await sendTo(connection.handler, 'GET', '/version');
      expect(await buffer(body as Readable)).to.have.length(3_000_000);
    });

    it('carries out each of many writes exactly once', async () => {
      const carriedOut: string[] = [];
      let count = 0;
      const { send, sessions } = await scripted(async (stream) => {
        if (++count % 40 === 0) stream.session!.close();
        carriedOut.push(await text(stream.iterator({ destroyOnReturn: false })));
        answerWith(stream);
      });
      const sent: string[] = [];
      await many(10, async () => {
        for (let index = 0; index < 20; index++) {
          const body = `write ${sent.length}`;
          sent.push(body);
          expect((await send('/', POST, body)).status).to.equal(200);
        }
      });
      expect(carriedOut).to.have.members(sent);
      expect(sessions.length).to.be.above(3);
    });

    it('sends a write again if it was not taken', async () => {
      const { send, sessions } = await scripted((stream) => {
        if (stream.session === sessions[0]) stream.session!.goaway(0, stream.id! - 2);
        else echo(stream);
      });
      expect(String((await send('/', POST, 'object')).body)).to.equal('object');
    });

    for (const code of ['NGHTTP2_REFUSED_STREAM', 'NGHTTP2_ENHANCE_YOUR_CALM'] as const) {
      it(`sends no write again that it had taken before ${code}`, async () => {
        const { send, seen } = await scripted((stream) => stream.session!.goaway(constants[code], stream.id));
        expect([(await send('/', POST, 'object')).status, seen.length]).to.deep.equal([502, 1]);
      });
    }
  });

  it('sends a write again if the server refused its stream, but not for ever', async () => {
    let refusals = 2;
    const { send } = await scripted((stream) =>
      refusals-- > 0 ? stream.close(constants.NGHTTP2_REFUSED_STREAM) : echo(stream),
    );
    expect(String((await send('/', POST, 'object')).body)).to.equal('object');
    refusals = Infinity;
    expect((await send('/', POST, 'object')).json().message).to.include('keeps turning the call away');
  });

  it('sends a read again after a lost connection, but never a write', async () => {
    let isFailing = true;
    const { send, seen } = await scripted((stream) => {
      if (isFailing) stream.session!.destroy(new Error('crash'));
      else answerWith(stream);
      isFailing = !isFailing;
    });
    expect([(await send('/read')).status, (await send('/write', POST, '{}')).status]).to.deep.equal([
      200, 502,
    ]);
    expect(seen.map((head) => head[':method'])).to.deep.equal(['GET', 'GET', 'POST']);
  });

  for (const isLeaving of [false, true]) {
    it(`keeps a quiet watch and cuts one on a dead link${isLeaving ? ', also after a GOAWAY' : ''}`, async () => {
      setEnv({ HTTP2_READ_IDLE_TIMEOUT_SECONDS: '1', HTTP2_PING_TIMEOUT_SECONDS: '2' });
      const cluster = await http2Cluster(holdingWatches().script);
      const link = await relayTo(cluster.port);
      const { open, send } = await clientThrough({ kubeconfig: cluster.kubeconfigAt(link.port) });
      const cut = once((await open(WATCH)).resume(), 'error');
      if (isLeaving) cluster.sessions[0]!.goaway();
      for (let probes = 0; probes < 2; probes++)
        await once(cluster.sessions[0]!, isLeaving ? 'remoteSettings' : 'ping');

      link.silence();
      expect((await cut)[0].code).to.equal('ECONNRESET');
      expect((await send('/')).status).to.equal(200);
    });
  }

  describe('beside HTTP/1.1', () => {
    async function withBoth() {
      const cluster = await http2Cluster(() => {}, { allowHTTP1: true });
      const versions: string[] = [];
      cluster.server.on('request', ({ url, httpVersion }, response) => {
        if (url.endsWith('/version') && httpVersion === '2.0') return;
        if (!url.endsWith('/version')) versions.push(httpVersion);
        response.end('{}');
      });
      cluster.server.on('upgrade', (_, socket) =>
        socket.end('HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\ntunnel'),
      );
      return { versions, ...(await clientThrough({ kubeconfig: cluster.kubeconfig })) };
    }

    it('leaves it upgrades and large heads', async () => {
      const { send, raw, versions } = await withBoth();
      const upgrade =
        'GET /exec HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n';
      expect(await text(raw(upgrade))).to.match(/^HTTP\/1.1 101[^]*tunnel$/);
      for (const query of ['x'.repeat(10_000), 'x']) await send(`/?${query}`);
      expect(versions).to.deep.equal(['1.1', '2.0']);
    });

    it('is not used with DISABLE_HTTP2', async () => {
      setEnv({ DISABLE_HTTP2: 'true' });
      const { send, versions } = await withBoth();
      await send(WATCH);
      expect(versions).to.deep.equal(['1.1']);
    });
  });

  describe('with --expect-uid', () => {
    /** As behind a load balancer: each connection stays with the cluster that it first reached. */
    async function replaceable() {
      const state = { uid: 'first', token: 't1', closings: 0 };
      const uids = new Map<unknown, string>();
      const calls: string[] = [];
      const script: StreamScript = (stream, { ':path': path, ':method': method, authorization }) => {
        // As the API server does, at random and over an expired login.
        const isExpired = authorization !== `Bearer ${state.token}`;
        if (isExpired || state.closings-- > 0) stream.session!.close();
        if (isExpired) return answerWith(stream, '{}', { ':status': 401 });
        const uid = uids.get(stream.session) ?? state.uid;
        uids.set(stream.session, uid);
        calls.push(`${path!.endsWith('kube-system') ? 'check' : method} ${uid}`);
        if (path!.includes('watch')) stream.respond();
        else answerWith(stream, JSON.stringify({ metadata: { uid } }));
      };
      const { port } = await http2Cluster(script, { settings: { maxConcurrentStreams: 4 } });
      const kubeconfig = save(configFor(`https://127.0.0.1:${port}`, steeredPlugin().user));
      const far = await clientThrough({ kubeconfig, expectUid: 'first' });
      calls.length = 0;
      const remove = async () => (await far.send('/api/v1/nodes/a', { method: 'DELETE' })).status;
      return { ...far, state, calls, remove };
    }

    it('checks a connection once, before its first call', async () => {
      const { remove, calls } = await replaceable();
      await many(4, remove);
      await remove();
      expect(calls).to.deep.equal(['check first', ...Array(5).fill('DELETE first')]);
    });

    for (const [why, change] of Object.entries({
      'at random': { closings: 1 },
      'over the login': { token: 't2' },
    })) {
      it(`checks another connection when the server closes one ${why}`, async () => {
        const { remove, state, calls } = await replaceable();
        Object.assign(state, change);
        expect(await remove()).to.equal(200);
        expect(calls.slice(-2)).to.deep.equal(['check first', 'DELETE first']);
      });
    }

    it('lets no write reach a new cluster after the old one said GOAWAY', async () => {
      const { open, remove, state, calls } = await replaceable();
      await remove();
      state.closings = 1;
      await open(WATCH);
      state.uid = 'second';
      expect(await many(8, remove)).to.deep.equal(Array(8).fill(403));
      expect(calls.filter((call) => call.startsWith('DELETE'))).to.deep.equal(['DELETE first']);
    });

    it('lets no write reach a new cluster behind a further connection', async () => {
      const { open, remove, state, calls } = await replaceable();
      await many(4, () => open(WATCH));
      state.uid = 'second';
      expect(await many(8, remove)).to.deep.equal(Array(8).fill(403));
      expect(new Set(calls.filter((call) => call.endsWith('second')))).to.deep.equal(
        new Set(['check second']),
      );
    });
  });
});
