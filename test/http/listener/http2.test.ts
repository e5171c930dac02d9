import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { RequestListener, ServerResponse } from 'node:http';
import { constants } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { type ProxyOptions, startProxy } from '../../../src/index.js';
import { closeAfterTest } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';
import { http2Client } from '../../support/http2.js';
import { PREFIX, scriptedCluster } from '../../support/proxied.js';
import { FLOOD_BYTES, writeUntilStalled } from '../../support/stalling.js';

const WATCH = '/api/v1/pods?watch=true';
const POST = { ':method': 'POST' };

async function scripted(answer?: RequestListener, options?: ProxyOptions) {
  const cluster = await scriptedCluster(answer);
  const proxy = closeAfterTest(await startProxy({ kubeconfig: cluster.kubeconfig, ...options }));
  return { ...cluster, ...http2Client(proxy.kubeconfigPath) };
}

async function quietWatch() {
  const far = await scripted((_, response) => response.flushHeaders());
  const [[, response], { stream }] = await Promise.all([once(far.server, 'request'), far.open(WATCH)]);
  return { ...far, response: response as ServerResponse, stream };
}

describe('HTTP/2 on the TLS listener', () => {
  it('has the same door as HTTP/1.1', async () => {
    const { send, seen } = await scripted(undefined, { rejectMethods: 'PUT' });
    const refused = [
      send('/api', { authorization: 'Bearer wrong' }),
      send('/api', { ':authority': 'foreign.example' }),
      send('/api', { ':authority': 'foreign.example', host: 'localhost' }),
      send('/api', { origin: 'https://foreign.example' }),
      send('/api', { ':method': 'PUT' }, '{}'),
      send('/%2e%2e/local/api'),
    ];
    const codes = (await Promise.all(refused)).map(({ body }) => JSON.parse(String(body)).code);
    expect([codes, seen.length]).to.deep.equal([[401, 403, 403, 403, 403, 400], 0]);

    expect((await send('/api?x=%zz')).status).to.equal(200);
    expect([seen[0]!.url, seen[0]!.headersDistinct.authorization]).to.deep.equal([
      `${PREFIX}/api?x=%zz`,
      ['Bearer upstream-secret'],
    ]);
  });

  it('keeps repeated headers and their bytes, and survives one that HTTP/2 allows once', async () => {
    const name = Buffer.from('größe 日本 à').toString('latin1');
    const twice = ['X-Content-Type-Options', 'nosniff', 'X-Content-Type-Options', 'nosniff'];
    const { send, seen } = await scripted((_, response) =>
      response.writeHead(200, ['Warning', name, 'Warning', 'b', ...twice]).end(Buffer.from('x')),
    );
    const { status, raw } = await send('/', { 'impersonate-group': [name, 'b'] });
    expect([status, seen[0]!.headersDistinct['impersonate-group']]).to.deep.equal([200, [name, 'b']]);
    expect(raw.join()).to.include(`warning,${name},warning,b`);
  });

  it('passes bodies with and without a length, and answers that have none', async () => {
    const { send } = await scripted((incoming, response) =>
      incoming.url!.endsWith('/none') ? response.writeHead(204).end() : incoming.pipe(response),
    );
    const bytes = randomBytes(5_000_000);
    for (const head of [
      POST,
      { ':method': 'DELETE', 'content-length': bytes.length, expect: '100-continue' },
    ])
      expect((await send('/', head, bytes)).body.equals(bytes)).to.equal(true);
    expect([(await send('/none')).status, (await send('/', { ':method': 'HEAD' })).status]).to.deep.equal([
      204, 200,
    ]);
  });

  it('passes a body that states no length and turns out to be empty', async () => {
    const { start } = await scripted((incoming, response) =>
      incoming.resume().on('end', () => response.end()),
    );
    const call = start('/', POST).end('');
    expect((await once(call, 'response'))[0][':status']).to.equal(200);
  });

  it('carries large bodies both ways at once for a client with wide windows', async () => {
    const { send, session } = await scripted((incoming, response) => incoming.pipe(response));
    await once(session, 'connect');
    session.settings({ initialWindowSize: 2 ** 26 });
    session.setLocalWindowSize(2 ** 30);
    const bytes = Buffer.alloc(2_000_000);
    const answers = await Promise.all(Array.from({ length: 16 }, () => send('/', POST, bytes)));
    expect(answers.map(({ body }) => body.length)).to.deep.equal(Array(16).fill(bytes.length));
  });

  it('ends a watch cleanly only when the server does', async () => {
    for (const isCut of [false, true]) {
      const { response, stream } = await quietWatch();
      let events = '';
      stream.on('data', (chunk) => (events += chunk));
      response.write('last\n', () => (isCut ? response.destroy() : response.end()));
      await new Promise((resolve) => stream.on('close', resolve));
      expect([events, stream.rstCode]).to.deep.equal([
        'last\n',
        isCut ? constants.NGHTTP2_INTERNAL_ERROR : 0,
      ]);
    }
  });

  for (const what of ['stream', 'connection']) {
    it(`frees a watch upstream when the caller closes its ${what}`, async () => {
      const { response, stream, session } = await quietWatch();
      if (what === 'stream') stream.close(constants.NGHTTP2_CANCEL);
      else session.destroy();
      await once(response, 'close');
      expect(response.writableFinished).to.equal(false);
    });
  }

  for (const error of [undefined, new Error('gone')]) {
    it(`never completes an upload that the caller reset ${error ? 'with' : 'without'} an error`, async () => {
      const { start, seen } = await scripted((incoming) => incoming.on('error', () => {}));
      const call = start('/upload', POST);
      call.write('half');
      await eventually(() => seen.length);
      call.destroy(error);
      await eventually(() => seen[0]!.resume().destroyed);
      expect(seen[0]!.complete).to.equal(false);
    });
  }

  it('holds the server back for a reader that has stopped, and no other call', async () => {
    const { response, stream, send } = await quietWatch();
    const written = await writeUntilStalled(response, () => send('/version'));
    expect(written).to.be.below(FLOOD_BYTES / 2);
    response.end();
    expect(await buffer(stream)).to.have.length(written);
  });

  it('holds an upload back for a server that has stopped', async () => {
    const { start, send } = await scripted(() => {});
    expect(await writeUntilStalled(start('/big', POST), () => send('/version'))).to.be.below(FLOOD_BYTES / 2);
  });
});
