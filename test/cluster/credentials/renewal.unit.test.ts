import { readFileSync, rmSync } from 'node:fs';
import { PassThrough, Readable } from 'node:stream';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { readBody } from '../../../src/kube/body.js';
import {
  alice,
  bob,
  configFor,
  connectTo,
  eventually,
  failureOf,
  send,
  startFarEnd,
  steeredPlugin,
} from '../../support/far-end.js';
import { isRunning } from '../../support/processes.js';

async function setUp(status?: object, exec?: object) {
  const end = await startFarEnd();
  const plugin = steeredPlugin(status, exec);
  const clock = { time: Date.now() };
  const connected = await connectTo(configFor(end.origin, plugin.user), { now: () => clock.time });
  return { end, plugin, clock, ...connected };
}

const inSeconds = (seconds: number) => new Date(Date.now() + seconds * 1000).toISOString();
const many = <T>(count: number, call: () => Promise<T>) => Promise.all(Array.from({ length: count }, call));

describe('an exec plugin', () => {
  it('does not run before it is needed, and runs once for any number of requests', async () => {
    const { end, plugin, status } = await setUp();
    expect(plugin.runs()).to.have.length(0);
    await many(20, status);
    expect(plugin.runs().map(({ spec }) => spec)).to.deep.equal([{ interactive: false }]);
    expect(new Set(end.tokens())).to.deep.equal(new Set(['t1']));
  });

  it('renews once after a 401, and every waiting request is sent again', async () => {
    const { end, plugin, status } = await setUp();
    for (const good of ['t2', 't3', 't4']) {
      end.acceptOnly((token) => token === good);
      expect(new Set(await many(20, status))).to.deep.equal(new Set([200]));
    }
    expect(plugin.runs()).to.have.length(4);
  });

  it('renews before the stated expiry', async () => {
    const { end, plugin, clock, status } = await setUp({
      token: 'tRUN',
      expirationTimestamp: inSeconds(3600),
    });
    await status();
    plugin.set('status', { token: 'tRUN', expirationTimestamp: inSeconds(7200) });
    clock.time += 3500_000;
    await status();
    expect(plugin.runs()).to.have.length(1);

    clock.time += 70_000;
    await status();
    expect(end.tokens(), 'no call waits in the last minute').to.deep.equal(['t1', 't1', 't1']);
    await eventually(async () => (await status(), end.tokens().includes('t2')));

    clock.time += 3628_000;
    await status();
    expect(end.tokens().at(-1), 'calls wait in the last seconds').to.equal('t3');
  });

  const RANCHER =
    '{"Code":{"Code":"Forbidden","Status":403},"Message":"User \\"system:unauthenticated\\" cannot get"}';
  for (const [title, headers, body, runs] of [
    ["Rancher's 403 for an expired token", { 'X-API-Cattle-Auth': 'false' }, RANCHER, 2],
    ['that 403 without its header', {}, RANCHER, 2],
    ["RBAC's 403 behind Rancher", { 'X-API-Cattle-Auth': 'true' }, '{"kind":"Status"}', 1],
    ["RBAC's 403 that names the group", {}, '{"kind":"Status","message":"system:unauthenticated"}', 1],
  ] as const) {
    it(`${runs === 2 ? 'renews' : 'does not renew'} after ${title}`, async () => {
      const { end, plugin, connection } = await setUp();
      end.answer = (call, response) =>
        call.headers.authorization === 'Bearer t1'
          ? response.writeHead(403, headers).end(body)
          : response.end('ok');
      const answer = await connection.unguardedClient.send('GET', '/api/v1/pods');
      expect(answer.body.toString()).to.equal(runs === 2 ? 'ok' : body);
      expect(plugin.runs()).to.have.length(runs);
    });
  }

  it('backs off while renewing does not help, and recovers when it does', async () => {
    const { end, plugin, clock, status } = await setUp();
    end.acceptOnly(() => false);
    const runs: number[] = [];
    for (const wait of [0, 249, 1, 499, 1, 999, 1]) {
      clock.time += wait;
      expect(await status()).to.equal(401);
      runs.push(plugin.runs().length);
    }
    expect(runs).to.deep.equal([2, 2, 3, 3, 4, 4, 5]);
    plugin.set('status', { token: 'good' });
    end.acceptOnly((token) => token === 'good');
    clock.time += 2000;
    expect(await status()).to.equal(200);
  });

  it('backs off for one route that always rejects, yet renews at once for a real expiry', async () => {
    const { end, plugin, status } = await setUp();
    end.acceptOnly((_, { url }) => !url.includes('metrics'));
    for (let count = 0; count < 10; count++) {
      expect([await status(`/apis/metrics.k8s.io/v1/nodes/n${count}`), await status()]).to.deep.equal([
        401, 200,
      ]);
    }
    expect(plugin.runs()).to.have.length(2);
    const expired = end.tokens().at(-1);
    end.acceptOnly((token) => token !== expired);
    expect(await status()).to.equal(200);
  });

  it('changes the client certificate, on connections that are kept alive too', async () => {
    const { end, plugin, status } = await setUp({
      clientCertificateData: alice.cert,
      clientKeyData: alice.key,
    });
    await many(3, status);
    plugin.set('status', { clientCertificateData: bob.cert, clientKeyData: bob.key });
    end.acceptOnly((_, { client }) => client === 'bob');
    expect(await many(3, status)).to.deep.equal([200, 200, 200]);
  });

  it('keeps the rejection, and says why, when the renewal fails', async () => {
    const { end, plugin, clock, connection, status, log } = await setUp();
    await status();
    plugin.set('fail', 'session ended\n');
    end.acceptOnly((token) => token !== 't1');
    const answer = await connection.unguardedClient.send('GET', '/version');
    expect(answer.status).to.equal(401);
    expect(JSON.parse(answer.body.toString()).message).to.match(
      /^kdevproxy: .*session ended.*Log in from another terminal/,
    );
    expect(log.join()).to.include('cannot renew the login');
    rmSync(plugin.file('fail'));
    clock.time += 250;
    expect(await status()).to.equal(200);
  });

  it('quotes stderr without the secrets of its settings, and does not run again at once', async () => {
    const { plugin, connection } = await setUp({}, { env: [{ name: 'API_TOKEN', value: 'hunter22' }] });
    plugin.set('fail', '\u001b[31mbad token hunter22\u001b[0m\n');
    const first = await failureOf(connection.login());
    expect(await failureOf(connection.login())).to.equal(first);
    expect(first).to.include({ code: 'LOGIN_FAILED' });
    expect(first.message).to.match(/exit status 1: bad token \[redacted\]$/);
  });

  for (const [title, value, quoted] of [
    ['is longer than a quoted line', 'hunter22'.repeat(200), '[redacted]'],
    ['ends in a line break', 'hunter22\n', '[redacted]'],
    ['has several lines', 'hunter22\n  hunter33', '[redacted] [redacted]'],
  ] as const) {
    it(`quotes nothing of a secret that ${title}`, async () => {
      const { plugin, connection } = await setUp({}, { env: [{ name: 'API_TOKEN', value }] });
      plugin.set('fail', `bad token ${value}\n`);
      const { message } = await failureOf(connection.login());
      expect(message.split('exit status 1: ')[1]).to.equal(`bad token ${quoted}`);
    });
  }

  for (const [status, exec, expected] of [
    [{}, {}, 'neither a token nor a client certificate'],
    [{ token: 'sec\nret' }, {}, 'line break'],
    [{ token: ['secret'] }, {}, 'not an ExecCredential'],
    [{ token: 'secret', expirationTimestamp: 'soon' }, {}, 'not a time'],
    [{ clientKeyData: 'secret' }, {}, 'certificate is not PEM'],
    [
      {},
      { command: 'no-such-plugin', installHint: 'Get it with\n  brew install it' },
      'not found. Get it with brew install it',
    ],
    [{}, { command: '/dev/null' }, 'permission denied'],
    [{}, { command: 'yes' }, 'printed more than 1 MiB'],
    [{}, { interactiveMode: 'Always' }, 'needs a terminal'],
  ] as const) {
    it(`fails with "${expected}"`, async () => {
      const { connection } = await setUp(status, exec);
      expect(explain(await failureOf(connection.login())))
        .to.include(expected)
        .and.not.include('secret');
    });
  }

  it('is stopped when the connection closes', async () => {
    const { plugin, connection } = await setUp();
    plugin.set('hold');
    const login = failureOf(connection.login());
    await eventually(() => plugin.runs().length);
    await connection.close();
    expect((await login).code).to.equal('ABORTED');
    expect(isRunning(Number(readFileSync(plugin.file('pid'), 'utf8')))).to.equal(false);
  });
});

describe('a request body after a renewal', () => {
  async function rejectingFirstToken() {
    const setting = await setUp();
    setting.end.acceptOnly((token) => token !== 't1');
    return setting;
  }
  const payload = (size: number) => Buffer.alloc(size, 'abcdefg');
  const inPieces = (bytes: Buffer) =>
    Readable.from([bytes.subarray(0, 5), bytes.subarray(5)], { objectMode: false });

  for (const [title, make] of Object.entries({
    whole: (bytes: Buffer) => ({ body: bytes }),
    'streamed with a length': (bytes: Buffer) => ({ body: inPieces(bytes), streamLength: bytes.length }),
    chunked: (bytes: Buffer) => ({ body: inPieces(bytes) }),
  })) {
    it(`is sent again when it came ${title}`, async () => {
      const { end, connection } = await rejectingFirstToken();
      const bytes = payload(900_000);
      expect((await send(connection.handler, 'POST', '/api/v1/pods', make(bytes))).status).to.equal(200);
      expect(end.seen.map(({ body }) => body.equals(bytes))).to.deep.equal([true, true]);
    });
  }

  it('is sent again in full when the rejection came before its end', async () => {
    const { end, plugin, connection } = await rejectingFirstToken();
    end.server.prependOnceListener('request', (_, response) => response.writeHead(401).end());
    const body = new PassThrough();
    body.write('first half, ');
    const answer = send(connection.handler, 'POST', '/api/v1/pods', { body });
    await eventually(() => plugin.runs().length === 2);
    body.end('second half');
    expect((await answer).status).to.equal(200);
    expect(end.seen.at(-1)!.body.toString()).to.equal('first half, second half');
  });

  it('is not kept past the limit, but the next request has the new token', async () => {
    const { end, connection, status } = await rejectingFirstToken();
    const bytes = payload(4 * 2 ** 20);
    const answer = await send(connection.handler, 'POST', '/api/v1/pods', { body: inPieces(bytes) });
    await readBody(answer.body);
    expect([answer.status, await status()]).to.deep.equal([401, 200]);
    expect(end.tokens()).to.deep.equal(['t1', 't2']);
    expect(end.seen[0]!.body.equals(bytes)).to.equal(true);
  });
});
