import { once } from 'node:events';
import { connect, createServer as createTcpServer } from 'node:net';
import type { Readable } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { inspect } from 'node:util';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import type { RemoteAccess } from '../../../src/cluster/access.js';
import {
  configFor,
  connectTo,
  eventually,
  failureOf,
  type FarEnd,
  listenForTest,
  send,
  serving,
  setEnv,
  startFarEnd,
} from '../../support/far-end.js';
import { startBastion, startMicrosocks, startTinyproxy } from '../../support/hops.js';
import { sparePort } from '../../support/ports.js';

async function expectEveryKindOfCall(end: FarEnd, { handler }: RemoteAccess): Promise<void> {
  expect((await send(handler, 'GET', '/version')).status).to.equal(200);
  end.answer = (_, response) => response.write('event');
  const watch = await send(handler, 'GET', '/api/v1/pods?watch=true');
  expect(String(await once(watch.body as Readable, 'data'))).to.equal('event');
  const { tunnel } = await send(handler, 'POST', '/api/v1/namespaces/a/pods/b/exec', { upgrade: 'SPDY/3.1' });
  tunnel!.write('echo');
  expect(String(await once(tunnel!.resume(), 'data'))).to.equal('echo');
}

/** Answers every CONNECT by connecting to the far end, whatever name it was asked for. */
async function startResolvingProxy(end: FarEnd) {
  const asked: string[] = [];
  const server = createTcpServer((near) =>
    near.once('data', (head) => {
      asked.push(String(head).split(' ')[1]!);
      near.write('HTTP/1.1 200 OK\r\n\r\n');
      near.pipe(connect(end.port, '127.0.0.1').on('error', () => {})).pipe(near);
    }),
  );
  return { asked, address: `127.0.0.1:${await listenForTest(server)}` };
}

describe('a proxy', () => {
  const PROXIES: Record<string, (test: Mocha.Context) => Promise<string>> = {
    http: async (test) => `127.0.0.1:${await startTinyproxy(test)}`,
    socks5: async (test) => `127.0.0.1:${(await startMicrosocks(test)).port}`,
    https: async (test) => {
      const port = await startTinyproxy(test);
      const wrapper = createTlsServer(serving, (near) =>
        near
          .on('error', () => {})
          .pipe(connect(port, '127.0.0.1').on('error', () => {}))
          .pipe(near),
      );
      return `127.0.0.1:${await listenForTest(wrapper)}`;
    },
  };

  for (const [scheme, startProxy] of Object.entries(PROXIES)) {
    it(`over ${scheme} carries calls, watches and upgrades, and explains its failures`, async function () {
      const address = await startProxy(this);
      const via = (login: string, server: string) =>
        connectTo(configFor(server, undefined, { 'proxy-url': `${scheme}://${login}${address}` }));
      for (const end of [
        await startFarEnd(),
        await startFarEnd({ http2: true }),
        ...(scheme === 'https' ? [] : [await startFarEnd({ tls: false })]),
      ]) {
        await expectEveryKindOfCall(end, (await via('me:p%2Dw.1@', end.origin)).connection);
      }

      const nowhere = `https://127.0.0.1:${await sparePort()}`;
      const failure = async (login: string) => failureOf((await via(login, nowhere)).status());
      expect(explain(await failure(''))).to.include('wants a user name and password');
      expect(inspect(await failure('me:hunter2@'), { depth: 9 }))
        .to.include('refused the user name')
        .and.not.include('hunter2');
      expect(explain(await failure('me:p-w.1@'))).to.include(
        `the proxy at ${address} did not connect to the cluster`,
      );
    });
  }

  it('over SOCKS5 gets the name, not an address', async function () {
    const [end, { port, program }] = [await startFarEnd(), await startMicrosocks(this)];
    const { status } = await connectTo(configFor(`https://localhost:${end.port}`), {
      proxyUrl: `socks5://me:p-w.1@127.0.0.1:${port}`,
    });
    // Whether the proxy's first address for the name is the far end's does not matter here.
    await status().then(
      () => program.waitFor(/connected to localhost:/),
      (error) => expect(error.message).to.include('localhost'),
    );
  });

  it('is told apart from a server of another protocol', async () => {
    const port = await listenForTest(createTcpServer((near) => near.resume().end('SSH-2.0-OpenSSH\r\n')));
    const { status } = await connectTo(configFor('https://cluster.test'), { proxyUrl: `127.0.0.1:${port}` });
    expect(explain(await failureOf(status()))).to.include('it does not speak HTTP');
  });

  it('gets HTTP/2 to name the server as its URL does, with no ":443"', async () => {
    const end = await startFarEnd({ http2: true });
    const { address: proxyUrl } = await startResolvingProxy(end);
    const hosts = ['cluster.test', 'cluster.test:6443', '[::1]:6443'];
    for (const host of hosts) await (await connectTo(configFor(`https://${host}`), { proxyUrl })).status();
    expect(end.seen.map(({ headers }) => headers[':authority'])).to.deep.equal(hosts);
  });

  it('from the environment resolves the name, unless it is turned off', async () => {
    const end = await startFarEnd();
    const { asked, address } = await startResolvingProxy(end);
    setEnv({ HTTPS_PROXY: address, NO_PROXY: 'other.test' });
    expect(await (await connectTo(configFor('https://cluster.test'))).status()).to.equal(200);
    expect(asked).to.deep.equal(['cluster.test:443']);
    const { connection } = await connectTo(configFor('https://cluster.test'), { ignoreProxyEnv: true });
    expect(connection.route).to.equal('directly');
  });
});

describe('a bastion', () => {
  it('carries every call of every cluster over one login, and is gone after the last close', async function () {
    const [bastion, east, west] = [
      await startBastion(this),
      await startFarEnd({ http2: true }),
      await startFarEnd({ tls: false }),
    ];
    const one = await connectTo(configFor(east.origin), bastion.options);
    const two = await connectTo(configFor(west.origin), bastion.options);
    expect(bastion.processes()).to.deep.equal([]);
    expect(new Set(await Promise.all(Array.from({ length: 200 }, () => one.status())))).to.deep.equal(
      new Set([200]),
    );
    await expectEveryKindOfCall(east, one.connection);
    await one.connection.close();
    await expectEveryKindOfCall(west, two.connection);
    expect(bastion.logins()).to.equal(1);
    await two.connection.close();
    await eventually(() => bastion.processes().length === 0);
  });

  it('logs in again when the link is cut, ssh is killed, or the server falls silent', async function () {
    const [bastion, end] = [await startBastion(this), await startFarEnd()];
    const bastionOption = [
      ...bastion.options.bastionOption,
      'ServerAliveInterval=1',
      'ServerAliveCountMax=2',
    ];
    const { status, log } = await connectTo(configFor(end.origin), { ...bastion.options, bastionOption });
    const killSsh = () => process.kill(bastion.processes().find(({ isSsh }) => isSsh)!.pid, 'SIGKILL');
    await status();
    for (const [index, mishap] of [bastion.cut, killSsh, bastion.silence].entries()) {
      mishap();
      await eventually(() => log.filter((line) => line.includes('dropped')).length > index);
      expect(await status()).to.equal(200);
    }
    await eventually(() => bastion.logins() === 4);
  });

  for (const [key, extra, expected] of [
    ['', [], 'is not known'],
    ['other', [], 'has changed'],
    ['other', ['StrictHostKeyChecking=no'], 'has changed'],
  ] as const) {
    it(`refuses a host key that ${expected} ${extra.join()}`.trim(), async function () {
      const bastion = await startBastion(this);
      bastion.trust(key);
      const bastionOption = [...bastion.options.bastionOption, ...extra];
      const { connection } = await connectTo(configFor('https://cluster.test'), {
        ...bastion.options,
        bastionOption,
      });
      const { code, message } = await failureOf(connection.login());
      expect([code, message]).to.deep.equal([
        'UNTRUSTED',
        `the host key of the bastion ${bastion.options.bastion} ${expected}`,
      ]);
      await eventually(() => bastion.processes().length === 0);
    });
  }

  it('tells a refused login, a dead bastion and forbidden forwarding apart', async function () {
    const bastion = await startBastion(this, { settings: 'AllowTcpForwarding no' });
    const end = await startFarEnd();
    const failure = async (options: object) =>
      explain(
        await failureOf(
          (await connectTo(configFor(end.origin), { ...bastion.options, ...options })).status(),
        ),
      );
    const wrongKey = bastion.options.bastionOption.with(0, `IdentityFile=${bastion.file('other')}`);
    expect(await failure({ bastionOption: wrongKey })).to.match(/refused the login.*ssh-add/);
    expect(await failure({ bastion: `127.0.0.1:${await sparePort()}` })).to.match(
      /cannot reach the bastion.*refused/,
    );
    expect(await failure({})).to.match(/prohibited.*allow TCP forwarding/);
  });

  it("dials the environment's proxy from the far side, and suggests --ignore-proxy-env", async function () {
    const [bastion, end] = [await startBastion(this), await startFarEnd()];
    const { asked, address } = await startResolvingProxy(end);
    setEnv({ HTTPS_PROXY: address, NO_PROXY: 'other.test' });
    await (await connectTo(configFor('https://cluster.test'), bastion.options)).status();
    expect([asked, bastion.logins()]).to.deep.equal([['cluster.test:443'], 1]);
    setEnv({ HTTPS_PROXY: `socks5://127.0.0.1:${await sparePort()}` });
    const { status } = await connectTo(configFor('https://cluster.test'), bastion.options);
    expect(explain(await failureOf(status()))).to.match(
      /bastion .* cannot reach the proxy .*refused.*--ignore-proxy-env/,
    );
  });

  it('refuses bad settings before any connection', async function () {
    const { options } = await startBastion(this);
    for (const bad of [
      { bastion: '-oProxyCommand=x' },
      { bastionOption: 'Port' },
      { bastionOption: 'NoSuchOption=1' },
    ]) {
      const { code } = await failureOf(connectTo(configFor('https://cluster.test'), { ...options, ...bad }));
      expect(code).to.equal('INVALID_OPTION');
    }
  });
});
