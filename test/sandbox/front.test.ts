import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { connect as connectHttp2, constants } from 'node:http2';
import { createServer } from 'node:https';
import type { Duplex } from 'node:stream';
import { buffer, json, text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { WebSocket } from 'ws';
import { listenOnLoopback } from '../../src/base/loopback.js';
import { CRDS, ON_OWN_SANDBOX } from '../../src/kube/crd.js';
import { route } from '../../src/sandbox/front/routes.js';
import { afterTest } from '../support/cleanup.js';
import { refuseUploads, statusesIn, uploadThenRead } from '../support/early-answer.js';
import { eventually } from '../support/far-end.js';
import { direct, jsonClient, newNamespace, type SharedSandbox, sharedSandbox } from '../support/sandbox.js';

const EAST = '/k8s/clusters/c-m-east';
const WHO_AM_I = '/apis/authentication.k8s.io/v1/selfsubjectreviews';

describe("the sandbox's front", () => {
  let sandbox: SharedSandbox;
  before(async () => void (sandbox = await sharedSandbox()));

  const front = (token = sandbox.token) => jsonClient({ url: sandbox.origin, ca: sandbox.ca, token });

  async function username(prefix: string, headers = {}, token?: string): Promise<string> {
    return (await front(token).send('POST', prefix + WHO_AM_I, {}, headers)).body.status.userInfo.username;
  }

  /** An HTTPS server on loopback, for what a real API server cannot be made to do. */
  async function scriptedServer() {
    const { createAuthority } = await import('../../src/base/pki/authority.js');
    const authority = await createAuthority('scripted');
    const server = createServer({ ...(await authority.issueServer(['127.0.0.1'])), maxHeaderSize: 2 ** 21 });
    const url = `https://127.0.0.1:${await listenOnLoopback(server)}`;
    afterTest(() => server.close().closeAllConnections());
    return { server, backend: { url, ca: authority.cert, token: 'far' } };
  }

  async function scriptedEast() {
    const { server, backend } = await scriptedServer();
    sandbox.changeCluster('c-m-east', { backend });
    return server;
  }

  function connectToFront() {
    const socket = connect({ host: '127.0.0.1', port: Number(new URL(sandbox.origin).port), ca: sandbox.ca });
    afterTest(() => socket.destroy());
    return socket;
  }

  function sendUpgrade(path: string, early = '') {
    const socket = connectToFront();
    const headers = `Host: front\r\nAuthorization: Bearer ${sandbox.token}\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1`;
    socket.write(`POST ${path} HTTP/1.1\r\n${headers}\r\n\r\n${early}`);
    return socket;
  }

  describe('routing', () => {
    it('serves each cluster under its id, and the management cluster at the root too', async () => {
      const path = '/api/v1/namespaces/kube-system';
      const uids = new Set();
      for (const [prefix, context] of [
        ['', 'local'],
        ['/k8s/clusters/local', 'local'],
        [EAST, 'c-m-east'],
        ['/k8s/clusters/c-m-west', 'c-m-west'],
      ] as const) {
        const { body, headers } = await front().get(prefix + path);
        expect(body.metadata.uid).to.equal((await direct(context).get(path)).body.metadata.uid);
        expect(headers['x-api-cattle-auth']).to.equal('true');
        uids.add(body.metadata.uid);
      }
      expect(uids.size).to.equal(3);
    });

    it('has /readyz only downstream', async () => {
      expect((await front().get(`${EAST}/readyz`)).status).to.equal(200);
      expect((await front().get('/k8s/clusters/local/readyz')).status).to.equal(404);
    });

    it('cuts the prefix off any target and leaves the rest as it is', async () => {
      const backend = { url: '', ca: '', token: '' };
      const cluster = {
        name: '',
        state: 'active',
        backend,
        dropsImpersonation: false,
        takesAccountTokens: true,
      } as const;
      const model = {
        clusters: new Map([['c-m-east', cluster]]),
        tokens: new Map([['t', { scope: undefined }]]),
        pageSize: 1,
        bodyLimit: () => 0,
        beforeRelay: [],
      };
      const pieces = fc.constantFrom(
        '/',
        '..',
        '%2F',
        '?',
        '#',
        '\\',
        'v3',
        'k8s/clusters/local',
        '@',
        ':',
        '[',
      );
      const routed = (url: string) =>
        route(model, {
          url,
          method: 'GET',
          headers: { authorization: 'Bearer t' },
          socket: { localPort: 1 },
        } as any).action;
      const property = fc.asyncProperty(fc.string({ unit: pieces }), async (rest) => {
        expect(routed(`${EAST}/${rest}`)).to.include({ target: `/${rest}` });
        expect(await routed(`/v3/${rest}`)).to.include({ status: 404 });
      });
      await fc.assert(property, { seed: 20_260_105, numRuns: 1000 });
    });
  });

  describe("Rancher's own answers", () => {
    it('to an expired token', async () => {
      const token = sandbox.mintToken();
      expect((await front(token).get(`${EAST}/version`)).status).to.equal(200);
      sandbox.expireToken(token);
      const { status, headers, body } = await front(token).get(`${EAST}/version`);
      expect(status).to.equal(403);
      expect(headers).to.include({
        'x-api-cattle-auth': 'false',
        'content-type': 'text/plain; charset=utf-8',
      });
      expect(JSON.parse(body).Code).to.deep.equal({ Code: 'Forbidden', Status: 403 });
      expect(JSON.parse(body).Message).to.include('system:unauthenticated');
      expect((await front(token).get('/v3/clusters')).body).to.include({ type: 'error', status: '401' });
    });

    it('to a token that is scoped to one cluster', async () => {
      const scoped = front(sandbox.mintToken('c-m-east'));
      const paths = [
        `${EAST}/version`,
        '/k8s/clusters/c-m-west/version',
        '/k8s/clusters/c-none/version',
        '/version',
        '/v3/clusters',
      ];
      const answers = await Promise.all(paths.map((path) => scoped.get(path)));
      expect(answers.map(({ status }) => status)).to.deep.equal([200, 403, 403, 401, 401]);
    });

    it('for a cluster that is unknown, not provisioned or without its agent', async () => {
      expect((await front().get('/k8s/clusters/c-none/version')).status).to.equal(404);
      for (const [state, status, words] of [
        ['not-provisioned', 503, 'ClusterUnavailable'],
        ['agent-disconnected', 500, 'cluster agent disconnected'],
      ] as const) {
        sandbox.changeCluster('c-m-east', { state });
        const answer = await front().get(`${EAST}/version`);
        expect(answer.status).to.equal(status);
        expect(answer.body).to.include(words);
        expect((await front().get('/k8s/clusters/c-m-west/version')).status).to.equal(200);
      }
    });

    it('pages the list of clusters by `limit`', async () => {
      const first = (await front().get('/v3/clusters?limit=2')).body;
      const last = (await front().get(first.pagination.next.replace(sandbox.origin, ''))).body;
      const ids = [first, last].map(({ data }) => data.map(({ id }: any) => id));
      expect(ids).to.deep.equal([['local', 'c-m-east'], ['c-m-west']]);
      expect(last.pagination).to.not.have.property('next');
    });
  });

  describe('identity', () => {
    it('honours impersonation downstream, and drops it silently on the management cluster', async () => {
      const asJo = { 'Impersonate-User': 'jo', 'Impersonate-Group': ['a', 'b'] };
      expect(await username(EAST, asJo)).to.equal('jo');
      expect(await username('', asJo)).to.equal('sandbox-admin');
      sandbox.changeCluster('c-m-east', { dropsImpersonation: true });
      expect(await username(EAST, asJo)).to.equal('sandbox-admin');
    });

    it("gives a user's new token no more rights than the user has", async () => {
      const { name, token } = await sandbox.addUser('member');
      const made = (await front(token).create('/v3/tokens', {})).body.token;
      expect([await username(EAST, {}, made), await username('', {}, made)]).to.eql([name, name]);
      expect((await front(made).delete(`/v3/tokens/${sandbox.token.split(':')[0]}`)).status).to.equal(404);
    });

    it("leaves a ServiceAccount's token to the downstream API server", async () => {
      const namespace = await newNamespace();
      const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
      await direct('c-m-east').create(accounts, { metadata: { name: 'robot' } });
      const { token } = (await direct('c-m-east').create(`${accounts}/robot/token`, { spec: {} })).body
        .status;
      expect(await username(EAST, {}, token)).to.equal(`system:serviceaccount:${namespace}:robot`);
      expect((await front(token).get(EAST + accounts)).status).to.equal(403);
      expect((await front(token).get('/k8s/clusters/c-m-west/api')).status).to.equal(403);
      expect((await front('a.b.c').get(`${EAST}/api`)).status).to.equal(403);
      expect((await front(token).get('/api')).headers['x-api-cattle-auth']).to.equal('false');
      sandbox.changeCluster('c-m-east', { takesAccountTokens: false });
      expect((await front(token).get(`${EAST}/api`)).body).to.include('system:unauthenticated');
    });
  });

  describe('streams', () => {
    it("sends a quiet watch's head at once, and cuts it at a restart", async () => {
      const watch = await front().open(
        'GET',
        `${EAST}/api/v1/namespaces/${await newNamespace()}/pods?watch=true`,
      );
      expect(watch.statusCode).to.equal(200);
      const outcome = text(watch).then(
        () => 'ended',
        () => 'cut',
      );
      await sandbox.restartFront();
      expect(await outcome).to.equal('cut');
      expect((await front().get(`${EAST}/version`)).status).to.equal(200);
    });

    it('passes a cut on, in both directions', async () => {
      const server = await scriptedEast();
      const responses: ServerResponse[] = [];
      server.on('request', (_, response) => responses.push(response) && response.flushHeaders());
      const [cut, left] = [await front().open('GET', `${EAST}/a`), await front().open('GET', `${EAST}/b`)];
      responses[0]!.destroy();
      expect(
        await text(cut).then(
          () => 'ended',
          () => 'cut',
        ),
      ).to.equal('cut');
      left.on('error', () => {}).destroy();
      await once(responses[1]!, 'close');
    });

    it('keeps raw targets, large heads, repeated headers, chunked bodies and redirects', async () => {
      (await scriptedEast()).on('request', async (request: IncomingMessage, response: ServerResponse) => {
        const { url, headersDistinct } = request;
        const seen = {
          url,
          body: await text(request),
          twice: headersDistinct.twice,
          large: headersDistinct.large![0]!.length,
        };
        response.writeHead(302, { location: '/elsewhere' }).end(JSON.stringify(seen));
      });
      const url = '//a/../%2e%2f?x=%zz&x';
      const headers = { twice: ['1', '2'], large: 'x'.repeat(2 ** 20), 'transfer-encoding': 'chunked' };
      const answer = await front().open('DELETE', EAST + url, { chunked: true }, headers);
      expect(answer.headers.location).to.equal('/elsewhere');
      expect(await json(answer)).to.deep.equal({
        url,
        body: '{"chunked":true}',
        twice: ['1', '2'],
        large: 2 ** 20,
      });
    });

    it('serves the next call on a connection whose upload was answered early', async () => {
      sandbox.liftBodyLimit();
      (await scriptedEast()).on('request', refuseUploads);
      const socket = connectToFront();
      socket.write(uploadThenRead(`${EAST}/api`, `Host: front\r\nAuthorization: Bearer ${sandbox.token}`));
      expect(statusesIn(await text(socket))).to.deep.equal([413, 200]);
    });

    it('answers 500 for an API server that is gone', async () => {
      (await scriptedEast()).close();
      expect((await front().create(`${EAST}/api`, {})).status).to.equal(500);
    });

    it('carries a WebSocket watch from a real API server', async () => {
      const headers = { authorization: `Bearer ${sandbox.token}` };
      const url = `${sandbox.server('c-m-east')}/api/v1/namespaces?watch=true&fieldSelector=metadata.name=default`;
      const socket = new WebSocket(url, { ca: sandbox.ca, headers, origin: sandbox.origin });
      afterTest(() => socket.terminate());
      const [event] = await once(socket, 'message');
      expect(JSON.parse(event).object.metadata.name).to.equal('default');
    });

    it('loses no byte of an upgrade, early ones and those after a half-close included', async () => {
      const download = randomBytes(2 ** 22);
      (await scriptedEast()).on('upgrade', (_, socket: Duplex, early: Buffer) => {
        const received = [early];
        socket.allowHalfOpen = true;
        socket.write(
          'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\nhello ',
        );
        socket.on('data', (chunk) => received.push(chunk));
        socket.on('end', () => socket.end(Buffer.concat([...received, download])));
      });
      const answer = await buffer(sendUpgrade(`${EAST}/exec`, 'early ').end('late'));
      const afterHead = answer.subarray(answer.indexOf('\r\n\r\n') + 4);
      expect(answer.toString('latin1', 0, 200)).to.match(/^HTTP\/1.1 101 .*Upgrade: SPDY\/3.1/s);
      expect(afterHead.equals(Buffer.concat([Buffer.from('hello early late'), download]))).to.equal(true);
    });

    it('keeps the status and body of a refused upgrade', async () => {
      const refused = await text(sendUpgrade(`${EAST}/api/v1/namespaces/default/pods/none/exec?stdout=true`));
      expect(refused).to.match(/^HTTP\/1.1 404 .*pods \\"none\\" not found/s);
      expect(await text(sendUpgrade('/k8s/clusters/c-none/exec'))).to.match(/^HTTP\/1.1 404 .*NotFound/s);
    });

    it('sends a refusal of unknown length in chunks, and leaves out the last one after a cut', async () => {
      const server = await scriptedEast();
      const refusal = async (rest: string) => {
        const answer = text(sendUpgrade(`${EAST}/exec`));
        const [, socket] = await once(server, 'upgrade');
        socket.end(`HTTP/1.1 403 Forbidden\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n${rest}`);
        return answer;
      };
      const whole = await refusal('0\r\n\r\n');
      expect(whole).to.match(/^HTTP\/1.1 403 Forbidden\r\n.*\r\nDate: .*\r\nConnection: close\r\n/s);
      expect(whole).to.match(/Transfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n$/);
      expect(await refusal('')).to.match(/^HTTP\/1.1 403 .*\r\nno\r\n$/s);
    });
  });

  describe('HTTP/2', () => {
    function http2Client() {
      const session = connectHttp2(sandbox.origin, { ca: sandbox.ca });
      afterTest(() => session.destroy());
      return (method: string, path: string, headers = {}) =>
        session.request({
          ':method': method,
          ':path': path,
          authorization: `Bearer ${sandbox.token}`,
          ...headers,
        });
    }

    it("carries a body without a length, a quiet watch and Rancher's own answers on one connection", async () => {
      const open = http2Client();
      const maps = `${EAST}/api/v1/namespaces/${await newNamespace()}/configmaps`;
      const watch = open('GET', `${maps}?watch=true`);
      expect((await once(watch, 'response'))[0]).to.include({ ':status': 200, 'x-api-cattle-auth': 'true' });
      const large = { metadata: { name: 'large' }, data: { a: 'x'.repeat(900_000) } };
      const created = open('POST', maps, { 'content-type': 'application/json' }).end(JSON.stringify(large));
      expect(((await json(created)) as any).data).to.deep.equal(large.data);
      expect(String((await once(watch, 'data'))[0])).to.match(/^{"type":"ADDED"/);
      expect((await once(open('GET', '/k8s/clusters/c-none/api'), 'response'))[0][':status']).to.equal(404);
    });

    it('passes a cut on in both directions, and never as an end', async () => {
      const server = await scriptedEast();
      const open = http2Client();
      const cut = open('GET', `${EAST}/cut`);
      const [, response] = await once(server, 'request');
      response.flushHeaders();
      await once(cut.resume(), 'response');
      response.destroy();
      await once(cut, 'error');
      expect(cut.rstCode).to.equal(constants.NGHTTP2_INTERNAL_ERROR);

      const left = open('POST', `${EAST}/left`).on('error', () => {});
      left.write('half');
      const [upload] = await once(server, 'request');
      left.destroy(new Error('gone'));
      expect(await text(upload).catch(() => 'cut')).to.equal('cut');
    });
  });

  it("lets a CRD past Rancher's limit only if kdevproxy installs it on its own sandbox", async () => {
    const padded = Buffer.from('{}'.padEnd(2 ** 20 + 1));
    const statusWith = async (query: string) =>
      (await front().send('POST', `${EAST}${CRDS}?${query}`, padded)).status;
    expect([await statusWith(''), await statusWith(ON_OWN_SANDBOX)]).to.eql([500, 422]);
  });

  it('lets Pods be created, and calls a webhook on loopback', async () => {
    const namespace = await newNamespace();
    const { server, backend } = await scriptedServer();
    server.on('request', async (request, response) => {
      const review: any = await json(request);
      const verdict = { uid: review.request.uid, allowed: false, status: { message: 'not today' } };
      response.writeHead(200, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ ...review, response: verdict }));
    });
    const pod = { metadata: { generateName: 'pod-' }, spec: { containers: [{ name: 'a', image: 'a' }] } };
    const createPod = () => front().create(`${EAST}/api/v1/namespaces/${namespace}/pods`, pod);
    expect((await createPod()).status).to.equal(201);

    const hooks = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
    const webhook = {
      name: 'pods.kdevproxy.example',
      clientConfig: { url: backend.url, caBundle: btoa(backend.ca) },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
    await direct('c-m-east').create(hooks, { metadata: { name: namespace }, webhooks: [webhook] });
    afterTest(() => direct('c-m-east').delete(`${hooks}/${namespace}`));
    // The API server tells nobody when a new webhook takes effect.
    await eventually(async () => (await createPod()).status !== 201);
    expect((await createPod()).body.message).to.include('not today');
  });
});
