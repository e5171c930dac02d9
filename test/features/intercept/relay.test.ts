import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { Agent, createServer as createHttpsServer, request } from 'node:https';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import { silentLogger } from '../../../src/base/logger.js';
import { createAuthority, type KeyPair } from '../../../src/base/pki/authority.js';
import { LocalPorts } from '../../../src/features/intercept/local-ports.js';
import { podTemplate } from '../../../src/features/intercept/relay-objects.js';
import { Tunnel } from '../../../src/features/intercept/tunnel.js';
import { relayScriptPath, STATUS_PORT, TUNNEL_PORT } from '../../../src/pod/relay/contract.js';
import { expand } from '../../../src/pod/variables.js';
import { afterTest, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { authority, eventually, listenForTest, serving } from '../../support/far-end.js';
import { sparePort } from '../../support/ports.js';
import { start } from '../../support/processes.js';
import { outcome } from '../network/support.js';

/** Says its word, and then sends back all that it gets, until the caller has finished. */
const echoing = (word: string) =>
  listenForTest(
    createServer({ allowHalfOpen: true }, (socket) =>
      socket.on('error', () => {}).write(word, () => socket.pipe(socket)),
    ),
  );

const dial = (port: number) => connect({ host: '127.0.0.1', port, allowHalfOpen: true });

/** The Pod's own command line, which a sandbox never runs. */
async function startRelay(deployedPort?: number, isWebhooks = !!deployedPort) {
  const port = deployedPort ?? (await echoing('deployed'));
  const shape = {
    ports: [{ port }],
    secrets: isWebhooks ? [{ port, name: 'serving', cert: 'cert', key: 'key' }] : [],
    podLabels: {},
    placement: {},
    service: {},
    hasDeployed: true,
    policies: [],
  };
  const deployed = { address: '127.0.0.1', name: 'relay', namespace: 'shop' };
  const script = readFileSync(relayScriptPath(), 'utf8');
  const [container] = podTemplate('relay', shape, { image: 'node', script, isOpenShift: false, deployed })
    .spec.containers;
  const [calls, tunnel, status] = [await sparePort(), await sparePort(), await sparePort()];
  const root = tempFolder();
  function mount({ cert, key }: KeyPair): void {
    const folder = join(root, container!.volumeMounts[0]!.mountPath);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'tls.crt'), cert);
    writeFileSync(join(folder, 'tls.key'), key);
  }
  const env = {
    KDEVPROXY_ROOT: root,
    KDEVPROXY_RELAY: container!.env[0]!.value,
    [`KDEVPROXY_PORT_${port}`]: String(calls),
    [`KDEVPROXY_PORT_${TUNNEL_PORT}`]: String(tunnel),
    [`KDEVPROXY_PORT_${STATUS_PORT}`]: String(status),
  };
  const args = container!.command.slice(1).map((word) => expand(word, new Map()));
  const relay = start(process.execPath, args, { env });
  afterTest(() => relay.child.kill('SIGKILL'));
  await eventually(() => {
    expect(relay.child.exitCode, relay.seen.output).to.equal(null);
    return text(dial(status).end()).catch(() => '');
  });

  async function connectLaptop(routes: [number, number][]) {
    const ports = closeAfterTest(
      new LocalPorts(new Map(routes), { logger: silentLogger, events: new EventEmitter() }, ''),
    );
    // As a port-forward's connection is, a stream that is no socket.
    const socket = dial(tunnel);
    const connection = Duplex.from({ readable: socket, writable: socket }).on('error', () => {});
    afterTest(() => connection.destroy());
    const laptop = new Tunnel(connection, ports);
    await laptop.opened;
    await laptop.check(port);
    return { laptop, connection };
  }
  return { ...relay, port, tunnel, calls, mount, connectLaptop, call: () => dial(calls) };
}

describe("the relay's script", () => {
  it('carries 20 calls at once whole, to the deployed Pods and to a laptop, also when one side has finished', async () => {
    const relay = await startRelay();
    async function expectEchoes(word: string) {
      const bodies = Array.from({ length: 20 }, (_, index) =>
        randomBytes(index === 0 ? 9_000_000 : index ** 4 - 1),
      );
      const answers = await Promise.all(bodies.map((body) => buffer(relay.call().end(body))));
      const isWhole = answers.map((answer, index) =>
        answer.equals(Buffer.concat([Buffer.from(word), bodies[index]!])),
      );
      expect(isWhole).not.to.include(false);
    }
    await expectEchoes('deployed');
    await relay.connectLaptop([[relay.port, await echoing('local')]]);
    await expectEchoes('local');
    // A laptop that declines has seen the first bytes, and the deployed Pods must still get them.
    await relay.connectLaptop([]);
    await expectEchoes('deployed');
  });

  it('gives a call that a silent laptop was offered to the deployed Pods, and recalls it when that is back', async () => {
    const relay = await startRelay();
    const { laptop, connection } = await relay.connectLaptop([[relay.port, await echoing('local')]]);
    // By then the laptop's first recall has been sent.
    await text(relay.call().end());
    connection.cork();
    const kept = relay.call();
    expect(await text(relay.call().end(' hello'))).to.equal('deployed hello');
    expect(String(await once(kept, 'data'))).to.equal('deployed');
    connection.uncork();
    // On a busy machine the silence may outlast the tunnel, and a new one recalls anyway.
    await Promise.race([once(kept, 'end'), laptop.closed]);
  });

  it('recalls an idle connection to the deployed Pods, but not one whose reader is slow', async () => {
    const relay = await startRelay();
    const slow = relay.call();
    slow.write(Buffer.alloc(30e6));
    await once(slow, 'readable');
    // By then its answer has filled every buffer.
    await pause(500);
    const idle = relay.call();
    await once(idle, 'readable');
    await relay.connectLaptop([[relay.port, await echoing('local')]]);
    await once(idle.resume(), 'end');
    expect((await buffer(slow.end())).length).to.equal(30e6 + 'deployed'.length);
  });

  it('gives up a laptop as soon as its tunnel has ended', async () => {
    const relay = await startRelay();
    const socket = dial(relay.tunnel);
    await once(socket, 'data');
    await once(socket.end(), 'close');
  });

  for (const place of ['deployed Pods', 'laptop'])
    it(`passes on a reset, after its bytes, from and to the ${place}`, async () => {
      const server = createServer({ allowHalfOpen: true });
      const port = await listenForTest(server);
      const relay = await startRelay(port, false);
      if (place === 'laptop') await relay.connectLaptop([[port, port]]);
      // The relay's and the laptop's own checks connect too.
      const accepted = new EventEmitter();
      server.on('connection', (socket) =>
        socket.on('error', () => {}).once('data', (word) => accepted.emit(String(word), socket)),
      );
      for (const resets of ['server', 'caller']) {
        const caller = relay.call();
        caller.write('hello');
        const [far] = await once(accepted, 'hello');
        const [one, other] = resets === 'server' ? [far, caller] : [caller, far];
        one.write('half', () => one.resetAndDestroy());
        expect(await outcome(other), resets).to.equal(`${resets === 'server' ? 4 : 9} ECONNRESET`);
      }
    });

  it('resets a connection whose laptop is lost', async () => {
    const relay = await startRelay();
    const { connection } = await relay.connectLaptop([[relay.port, await echoing('local')]]);
    const caller = relay.call();
    await once(caller, 'data');
    connection.destroy();
    expect(await outcome(caller)).to.equal('5 ECONNRESET');
  });

  it('outlives bytes that are not its protocol, and a caller that resets', async () => {
    const relay = await startRelay();
    await once(
      dial(relay.tunnel)
        .end('GET / HTTP/1.1\r\n\r\n')
        .on('error', () => {})
        .resume(),
      'close',
    ).catch(() => {});
    const caller = relay.call();
    await once(caller, 'data');
    caller.resetAndDestroy();
    expect(await text(relay.call().end())).to.equal('deployed');
  });

  it('finishes a call that is under way at SIGTERM', async () => {
    const relay = await startRelay();
    const { laptop } = await relay.connectLaptop([]);
    const caller = relay.call();
    await once(caller, 'readable');
    laptop.send({ isOver: true });
    const stopped = relay.stop();
    await laptop.check(relay.port);
    expect(await text(caller.end(' late'))).to.equal('deployed late');
    expect((await stopped).status).to.equal(0);
  });
});

describe("the relay's script, on a port of webhooks", () => {
  /** Answers with its word and the call's body. */
  const webhook = (word: string) =>
    listenForTest(
      createHttpsServer(serving, (call, answer) => {
        answer.setHeader('word', word).write('');
        void buffer(call).then(
          (body) => answer.end(body),
          () => {},
        );
      }),
    );

  async function post(port: number, ca: string, body = Buffer.from('review'), agent: Agent | false = false) {
    const { headers, ...answer } = await new Promise<{ headers: IncomingMessage['headers']; body: Buffer }>(
      (resolve, reject) =>
        request({ host: '127.0.0.1', port, ca, agent, method: 'POST' }, (response) =>
          buffer(response).then((bytes) => resolve({ headers: response.headers, body: bytes }), reject),
        )
          .on('error', reject)
          .end(body),
    );
    expect(answer.body.equals(body)).to.equal(true);
    return headers;
  }

  it('moves bytes until it has a key, shows a renewed certificate, and keeps the last whole pair', async () => {
    const { calls, mount } = await startRelay(await webhook('deployed'));
    await post(calls, authority.cert);
    for (const next of [await createAuthority('second'), await createAuthority('third')]) {
      const pair = await next.issueServer(['127.0.0.1']);
      mount(pair);
      await post(calls, next.cert);
      mount({ ...pair, key: serving.key });
      await post(calls, next.cert);
    }
  });

  it('carries the largest reviews whole, refuses a larger body, and keeps one that the laptop answers by half', async () => {
    const relay = await startRelay(await webhook('deployed'));
    relay.mount(serving);
    const wordFor = async (size: number) =>
      (await post(relay.calls, authority.cert, randomBytes(size)))['word'];
    await relay.connectLaptop([[relay.port, await webhook('local')]]);
    expect(await Promise.all([0, 1, 70_000, 7_000_000].map(wordFor))).to.eql(Array(4).fill('local'));
    expect(await wordFor(17 * 2 ** 20).catch(() => 'refused')).to.equal('refused');

    const { connection } = await relay.connectLaptop([[relay.port, await webhook('local')]]);
    const write = connection.write.bind(connection);
    let sent = 0;
    connection.write = (bytes: Buffer) =>
      (sent += bytes.length) > 500_000 ? !connection.destroy() : write(bytes);
    expect(await wordFor(2_000_000)).to.equal('deployed');
  });

  it('ends a kept connection after SIGTERM with an answer, where no call can cross it', async () => {
    const relay = await startRelay(await webhook('deployed'));
    relay.mount(serving);
    const agent = new Agent({ keepAlive: true });
    const connection = async () => (await post(relay.calls, authority.cert, undefined, agent)).connection;
    expect(await connection()).to.equal('keep-alive');
    relay.child.kill('SIGTERM');
    await eventually(async () => (await connection()) === 'close');
  });
});
