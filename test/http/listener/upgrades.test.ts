import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Agent } from 'node:http';
import { buffer, text } from 'node:stream/consumers';
import { expect } from 'chai';
import { WebSocket, WebSocketServer } from 'ws';
import { afterTest } from '../../support/cleanup.js';
import { PREFIX, scripted } from '../../support/proxied.js';

const EXEC = '/api/v1/namespaces/default/pods/web/exec?command=sh';
const ASK = `POST ${EXEC} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: v4\r\nX-Stream-Protocol-Version: v3\r\nContent-Length: 0\r\n\r\n`;
const GRANT = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n';

// The sandbox has no kubelet, so the far end is scripted.
describe('upgrades', () => {
  it('lose no byte that arrives with either head, and let each side finish', async () => {
    const { server, raw } = await scripted();
    const caller = raw(`${ASK}early from the caller`).end();
    const [incoming, socket] = await once(server, 'upgrade');
    socket.allowHalfOpen = true;
    socket.write(`${GRANT}early from the server;`);
    expect(await text(socket.iterator({ destroyOnReturn: false }))).to.equal('early from the caller');
    socket.end('late');

    expect(await text(caller)).to.equal(`${GRANT}early from the server;late`);
    expect(incoming.url).to.equal(PREFIX + EXEC);
    expect(incoming.headersDistinct['x-stream-protocol-version']).to.deep.equal(['v4', 'v3']);
  });

  async function afterServerClosed(size: number) {
    const { server, raw } = await scripted();
    const caller = raw(ASK);
    const [, socket] = await once(server, 'upgrade');
    const payload = Buffer.concat([Buffer.from(GRANT), randomBytes(size)]);
    socket.write(payload);
    socket.destroySoon();
    await once(socket, 'close');
    return { caller, payload };
  }

  it('keep every byte for a reader that starts after the server has closed', async () => {
    const { caller, payload } = await afterServerClosed(400_000);
    expect((await buffer(caller)).equals(payload)).to.equal(true);
  });

  it('keep the bytes that had arrived when the server resets the connection', async () => {
    // Within one TCP window: on a reset, the server's own kernel drops what it has not sent yet.
    const { caller, payload } = await afterServerClosed(48_000);
    caller.write('a ping that nobody takes');
    expect((await buffer(caller)).equals(payload)).to.equal(true);
  });

  it('carry a large stream both ways at once', async () => {
    const { server, raw } = await scripted();
    server.on('upgrade', (_, socket) => socket.write(GRANT) && socket.pipe(socket));
    const payload = randomBytes(30_000_000);
    const echoed = await buffer(raw(ASK).end(payload));
    expect(echoed.subarray(GRANT.length).equals(payload)).to.equal(true);
  });

  it('keep the status and the whole body of a refusal', async () => {
    const body = 'no '.repeat(1_000_000);
    const { send } = await scripted((_, response) => response.writeHead(403, { 'x-why': 'rbac' }).end(body));
    const answer = await send(EXEC, {
      method: 'POST',
      headers: { connection: 'upgrade', upgrade: 'SPDY/3.1' },
    });
    expect([answer.status, answer.headers['x-why'], answer.body.length]).to.deep.equal([
      403,
      'rbac',
      body.length,
    ]);
  });

  it('carry a real WebSocket, with an Origin that agrees with the Host', async () => {
    const { server, url, origin } = await scripted();
    const far = new WebSocketServer({ server });
    const client = new WebSocket(url.replace('http', 'ws') + EXEC, ['v5.channel.k8s.io'], { origin: url });
    afterTest(() => client.terminate());
    const [[peer, incoming]] = await Promise.all([once(far, 'connection'), once(client, 'open')]);
    client.send('ls');
    expect(String((await once(peer, 'message'))[0])).to.equal('ls');
    expect([incoming.headers.origin, `https://${incoming.headers.host}`, client.protocol]).to.deep.equal([
      origin,
      origin,
      'v5.channel.k8s.io',
    ]);
  });

  for (const when of ['before', 'after']) {
    it(`free the server when the caller leaves ${when} the answer`, async () => {
      const { server, raw } = await scripted();
      const caller = raw(ASK);
      const [, socket] = await once(server, 'upgrade');
      if (when === 'after') await Promise.all([socket.write(GRANT), once(caller, 'data')]);
      caller.resetAndDestroy();
      expect(await text(socket)).to.equal('');
    });
  }

  it('treat an offer of h2c as an ordinary call, body and all', async () => {
    const { send, seen } = await scripted((incoming, response) => incoming.pipe(response));
    const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AA' };
    expect(String((await send('/x', { method: 'POST', headers }, 'object')).body)).to.equal('object');
    expect((await send('/x', { headers })).status).to.equal(200);
    for (const { headers: arrived } of seen)
      expect(arrived).not.to.have.any.keys('upgrade', 'http2-settings');
  });

  it('keep nothing of the many offers that Java makes on one connection', async () => {
    const { send } = await scripted();
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const warnings: Error[] = [];
    const hear = (warning: Error) => warnings.push(warning);
    process.on('warning', hear);
    afterTest(() => process.off('warning', hear));
    const headers = { connection: 'Upgrade', upgrade: 'h2c' };
    for (let calls = 0; calls < 20; calls++)
      expect((await send('/x', { agent, headers })).status).to.equal(200);
    expect(warnings).to.deep.equal([]);
  });

  it("treat Apache HttpClient's offer of TLS as an ordinary read", async () => {
    const { send } = await scripted(undefined, { readOnly: true });
    const headers = { connection: 'Upgrade', upgrade: 'TLS/1.2' };
    expect((await send('/api/v1/pods', { headers })).status).to.equal(200);
  });
});
