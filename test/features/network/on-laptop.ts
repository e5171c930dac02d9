// Run by namespace.test.ts, inside a network namespace of its own.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import * as dns from 'dns-packet';
import { attempt } from '../../../src/base/attempt.js';
import { poll } from '../../../src/base/waiting.js';
import { type RunningOperator, startOperator } from '../../../src/index.js';
import { type OpenSandbox, openSandbox } from '../../../src/sandbox/open.js';
import { launch } from '../../../src/session/launch.js';
import { planOperator } from '../../../src/session/operator.js';
import { CORE, podOf } from '../../sandbox/node/support.js';
import { clientOf } from '../../sandbox/support.js';
import { afterRun, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';
import { keptLog } from '../../support/log.js';
import { runCli, startCli } from '../../support/processes.js';
import { addPod, addService, type Client, GREETER, untilReady } from './support.js';

const PROBE = fileURLToPath(new URL('probe.mjs', import.meta.url));
const NO_SUCH_NAME = 3;
const REFUSED = 'connect ECONNREFUSED';
const REDIS = `exec redis-server --bind 127.0.0.1 --port $KDEVPROXY_PORT_6379 --save ''`;

const askAt =
  (port: number, host = '127.0.0.1') =>
  async (...deed: unknown[]): Promise<any> =>
    (await fetch(`http://${host}:${port}`, { method: 'POST', body: JSON.stringify(deed) })).json();
const untilUp = (ask: ReturnType<typeof askAt>) =>
  poll(() => ask('self').catch(() => false), { pauseMs: 20 });

async function serve(host: string, port: number, words: string) {
  const server = createServer((socket) => socket.on('error', () => {}).end(words));
  afterRun(() => server.close());
  await once(server.listen(port, host), 'listening');
}

async function serveDatagrams(host: string, port: number, answer: (datagram: Buffer) => Buffer | string) {
  const socket = createSocket(isIPv6(host) ? 'udp6' : 'udp4', (datagram, from) =>
    socket.send(answer(datagram), from.port, from.address),
  );
  afterRun(() => socket.close());
  await once(socket.bind(port, host), 'listening');
}

describe('--cluster-network', function () {
  // The probe has the very port that the Pods have, as an operator's metrics often do.
  const [ask, log] = [askAt(8080), keptLog()];
  const askedOutside: string[] = [];
  let [sandbox, client, operator] = [] as unknown as [OpenSandbox, Client, RunningOperator];
  let addresses: Record<'web' | 'db0' | 'db1' | 'service', string>;

  before(async function () {
    this.timeout(240_000);
    expect(networkInterfaces(), 'the laptop of namespace.test.ts').to.have.property('lan');
    await serveDatagrams('203.0.113.53', 53, (query) => {
      const { id, questions } = dns.decode(query);
      const { name, type } = questions![0]!;
      askedOutside.push(name);
      if (name !== 'wiki.office.test')
        return dns.encode({ type: 'response', id, questions, flags: NO_SUCH_NAME });
      const answers = type === 'A' ? [{ name, type, data: '203.0.113.7' }] : [];
      return dns.encode({ type: 'response', id, questions, answers, flags: dns.RECURSION_AVAILABLE });
    });
    await serve('::', 7000, 'far away');
    await serve('127.0.0.1', 7001, 'a mock');
    await serveDatagrams('127.0.0.1', 8125, (datagram) => `near ${String(datagram)}`);
    await serveDatagrams('203.0.113.7', 8126, (datagram) => `far ${String(datagram)}`);
    await serveDatagrams('2001:db8:2::7', 8126, (datagram) => `far ${String(datagram)}`);

    sandbox = await openSandbox({ pods: [{ run: GREETER, ports: { 4567: 7001 } }] });
    client = clientOf(sandbox);
    const [web, db0, db1] = await Promise.all([
      addPod(client, 'web'),
      ...['db-0', 'db-1'].map((name) => addPod(client, name, 'db', { hostname: name, subdomain: 'db' })),
    ]);
    const [service] = await Promise.all([
      addService(client, 'web', 'web', 1),
      addService(client, 'db', 'db', 2, { clusterIP: 'None' }),
    ]);
    addresses = { web, db0: db0!, db1: db1!, service };
    operator = await start(8080, { logger: log.logger });
  });
  after(async () => (await operator?.close(), sandbox?.close()));

  /** To the operator, the sandbox is a cluster like any other. */
  async function start(port: number, options = {}) {
    const started = await startOperator([process.execPath, PROBE, String(port)], {
      kubeconfig: sandbox.kubeconfigPath,
      clusterNetwork: true,
      ...options,
    });
    await untilUp(askAt(port));
    return started;
  }

  it('reaches a Service by every form of its name, and asks nobody outside', async () => {
    for (const name of ['web', 'WEB.default', 'web.default.svc', 'web.default.svc.cluster.local.'])
      expect(await ask('dial', name, 80), name).to.equal('web');
    expect(askedOutside).to.eql([]);
    expect(log.warnings).to.eql([]);
  });

  it('reaches headless Services, and their Pods by name', async () => {
    expect(await ask('lookup', 'db.default.svc')).to.eql([addresses.db0, addresses.db1].toSorted());
    const byAddress = `${addresses.db1.replaceAll('.', '-')}.default.pod.cluster.local`;
    for (const name of ['db-1.db', 'db-1.db.default', 'db-1.db.default.svc.cluster.local', byAddress])
      expect(await ask('dial', name, 8080), name).to.equal('db-1');
    for (const port of ['_http._tcp.', ''])
      expect(await ask('servers', `${port}db.default.svc.cluster.local`), port).to.eql(
        ['db-0', 'db-1'].map((name) => `${name}.db.default.svc.cluster.local:8080`),
      );
  });

  it('reaches what was made after its start by address, on a port that nothing declares', async () => {
    const pod = await addPod(client, 'late');
    const service = await addService(client, 'late', 'late', 1);
    const answers = await Promise.all([
      ask('dial', service, 80),
      ask('dial', pod, 8080),
      ask('dial', pod, 4567),
    ]);
    expect(answers).to.eql(['late', 'late', 'a mock']);
  });

  it('refuses a Service with no ready Pod, and connects as soon as it has one', async () => {
    await addService(client, 'empty', 'empty', 0);
    expect(await ask('dial', 'empty.default.svc', 80)).to.equal(REFUSED);
    expect(log.warnings).to.include('cannot connect to default/empty:80: the Service has no ready Pod');
    await addPod(client, 'empty');
    await untilReady(client, 'empty', 1);
    expect(await ask('dial', 'empty.default.svc', 80)).to.equal('empty');
    expect(await ask('dial', 'empty.default.svc', 81)).to.equal(REFUSED);
    expect(await ask('lookup', 'absent.default.svc.cluster.local.')).to.equal('getaddrinfo ENOTFOUND');
  });

  it('follows an ExternalName Service out of the cluster', async () => {
    const spec = { type: 'ExternalName', externalName: 'wiki.office.test' };
    await client.make(`${CORE}/services`, { metadata: { name: 'other-name' }, spec });
    expect(await ask('dial', 'other-name.default.svc', 7000)).to.equal('far away');
    expect(await ask('alias', 'other-name.default.svc')).to.eql(['wiki.office.test']);
  });

  it('sends all else where it went before', async () => {
    for (const host of ['wiki', 'wiki.office.test', '172.30.1.1', '2001:db8:2::7', '192.0.2.10', '::1'])
      expect(await ask('dial', host, 7000), host).to.equal('far away');
    expect(await ask('dial', 'localhost', 7001)).to.equal('a mock');
    for (const host of ['203.0.113.7', '2001:db8:2::7', '127.0.0.1'])
      expect(await ask('dial', host, 7002), host).to.equal(REFUSED);
    expect(await ask('datagram', '127.0.0.1', 8125)).to.equal('near ping');
    expect(await ask('datagram', '203.0.113.7', 8126)).to.equal('far ping');
  });

  it('carries UDP from a socket that is not connected, of any length, and refuses it to the cluster', async () => {
    for (const host of ['203.0.113.7', '2001:db8:2::7'])
      for (const words of ['odd', 'even', 'x'.repeat(20_000)])
        expect(await ask('sendTo', host, 8126, words)).to.equal(`far ${words} from ${host} 8126`);
    for (const host of ['203.0.113.7', addresses.service])
      expect(await ask('datagram', host, 8127), host).to.equal('recvmsg ECONNREFUSED');
    expect(log.warnings.at(-1)).to.match(/^cannot send UDP to \S+:8127 in the cluster/);
  });

  it('refuses a destination as soon as it has gone, and delivers a long stream whole', async () => {
    const server = closeAfterTest(createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)));
    await once(server.listen(7004, '203.0.113.7'), 'listening');
    expect(await ask('echo', '203.0.113.7', 7004, 30e6)).to.equal(30e6);
    await once(server.close(), 'close');
    expect(await ask('dial', '203.0.113.7', 7004)).to.equal(REFUSED);
  });

  for (const host of ['203.0.113.7', '2001:db8:2::7'])
    it(`delivers all of an answer from ${host} that is read only after both ends have finished`, async () => {
      // More than the child's socket holds, and little enough for the gateway's to take the rest.
      const bytes = 600_000;
      const server = closeAfterTest(createServer({ allowHalfOpen: true }));
      await once(server.listen(7005, host), 'listening');
      const [[socket]] = await Promise.all([once(server, 'connection'), ask('askAndWait', host, 7005)]);
      await once(socket.resume().end(Buffer.alloc(bytes)), 'close');
      // A later connection waits its turn behind the end of this one.
      expect(await ask('dial', host, 7000)).to.equal('far away');
      expect(await ask('readOn')).to.equal(bytes);
    });

  it('takes a connection that has the very ports of the last', async () => {
    const server = closeAfterTest(createServer((socket) => socket.on('error', () => {}).write('again')));
    await once(server.listen(7006, '203.0.113.7'), 'listening');
    expect(await ask('redial', '203.0.113.7', 7006, 20_000, 40)).to.eql(['again']);
  });

  it('sends the last bytes of a program that exits at once', async () => {
    const server = closeAfterTest(createServer());
    await once(server.listen(7007, '203.0.113.7'), 'listening');
    // It writes until nothing more fits, since the server reads only when it has gone.
    const script = `const socket = net.connect(7007, '203.0.113.7');
      let sent = 0;
      const leave = setTimeout(() => (console.log(sent), process.exit()), 500);
      const more = () => socket.write(Buffer.alloc(65536), () => (sent += 65536, leave.refresh(), more()));
      more();`;
    const options = { kubeconfig: sandbox.kubeconfigPath, clusterNetwork: true, watch: false };
    const [[socket], sender] = await Promise.all([
      once(server, 'connection'),
      startOperator([process.execPath, '-e', script], options),
    ]);
    await poll(() => sender.output, { pauseMs: 10 });
    await pause(200);
    expect((await buffer(socket)).length).to.be.at.least(Number(sender.output));
    await sender.close();
  });

  it("refuses a caller of the child's port as soon as one has seen that it is gone", async () => {
    for (const port of [7040, 7041, 7042]) {
      await ask('serveOnce', port);
      expect(await text(connect(port, '127.0.0.1'))).to.equal('');
      expect(await text(connect(port, '127.0.0.1')).catch(({ code }) => code)).to.equal('ECONNREFUSED');
    }
  });

  it('opens many destinations at once', async () => {
    const hosts = Array.from({ length: 40 }, (_, index) => `203.0.113.${100 + (index % 20)}`);
    expect(await Promise.all(hosts.map((host) => ask('dial', host, 7000)))).to.eql(
      hosts.map(() => 'far away'),
    );
  });

  it('has a new port on the other side before the word of it arrives', async () => {
    for (let port = 7010; port < 7030; port += 2) {
      await serve('127.0.0.1', port, 'new');
      expect(await ask('dial', '127.0.0.1', port)).to.equal('new');
      expect(await text(connect(await ask('serve', port + 1, 'own'), '127.0.0.1'))).to.equal('own');
    }
  });

  it("lets the laptop reach the child's UDP port", async () => {
    const socket = closeAfterTest(createSocket('udp4'));
    socket.send('ping', await ask('serve', 7946, 'gossip'), '127.0.0.1');
    expect(String((await once(socket, 'message'))[0])).to.equal('gossip');
  });

  it('runs beside a copy of itself with private ports, of which one leads in', async () => {
    const options = { kubeconfig: sandbox.kubeconfigPath, clusterNetwork: true };
    const hooks = { privatePorts: new Map([[8080, 7100]]) };
    const planned = await planOperator([process.execPath, PROBE, '8080'], options, hooks);
    const copy = await launch({ ...planned, awaitsGoodBuild: false });
    closeAfterTest(copy.operator);
    expect((await untilUp(askAt(7100))).pid).not.to.equal((await ask('self')).pid);
    expect(copy.proxy.shared.networking?.hasNamespace()).to.equal(true);
    expect(await askAt(7100)('dial', 'web', 80)).to.equal('web');
    expect(await askAt(7100)('dial', 'localhost', 7001)).to.equal('a mock');
    await askAt(7100)('serve', 7101, 'private');
    expect(await ask('dial', '127.0.0.1', 7101)).to.equal(REFUSED);
  });

  it('leaves the child its user and its folder, and its port on every address', async () => {
    expect(await askAt(8080, '192.0.2.10')('self')).to.include({ uid: 1000, cwd: process.cwd() });
  });

  it('survives a restart and a crash with the same port-forward', async () => {
    for (const again of ['restart', 'crash'] as const) {
      const before = await ask('self');
      await operator[again]();
      expect((await untilUp(ask)).pid).not.to.equal(before.pid);
      expect(await ask('dial', 'web', 80)).to.equal('web');
    }
    expect(operator.exits).to.eql([]);
    expect(operator.proxy.calls({ name: 'web', status: 101 })).to.have.length(1);
  });

  it('goes on when its helpers in the namespaces are killed', async () => {
    const helpers = () =>
      readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8')
        .split(' ')
        .filter((pid) =>
          attempt(() => readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes('agent-program')),
        );
    const killed = helpers();
    expect(killed).to.have.length(2);
    for (const pid of killed) process.kill(Number(pid), 'SIGKILL');
    for (const [host, port, words] of [
      ['web', 80, 'web'],
      ['localhost', 7001, 'a mock'],
    ] as const)
      await eventually(async () => (await ask('dial', host, port).catch(() => '')) === words);
    expect(log.warnings.join()).to.include('was killed');
    await operator.crash();
    await untilUp(ask);
    await ask('serve', 7300, 'new');
    expect([await ask('dial', 'web', 80), await text(connect(7300, '127.0.0.1'))]).to.eql(['web', 'new']);
  });

  it('obeys the guards', async () => {
    const guarded = keptLog();
    closeAfterTest(await start(8081, { readOnly: true, logger: guarded.logger }));
    expect(await askAt(8081)('dial', 'web', 80)).to.equal(REFUSED);
    expect(guarded.warnings.join()).to.match(/cannot connect to default\/web:80: .*--read-only refuses/);
  });

  it("works together with a pod's files", async () => {
    closeAfterTest(await start(8082, { inPod: true }));
    expect(await askAt(8082)('read', '/var/run/secrets/kubernetes.io/serviceaccount/namespace')).to.equal(
      'default',
    );
    expect(await askAt(8082)('dial', 'web', 80)).to.equal('web');
    expect(await askAt(8082)('self')).to.include({ uid: 1000, cwd: process.cwd() });
  });

  it('comes on, with a restart, when a save gives the rules a port', async function () {
    this.timeout(240_000);
    const cwd = tempFolder({ 'kdevproxy.yaml': 'pods: [{ logs: hello }]', source: '' });
    const script =
      'grep -q default.svc /etc/resolv.conf && echo network on || echo network off; exec sleep 200';
    const cli = startCli(['run', '--sandbox', '--watch', 'source', '--', 'sh', '-c', script], {
      cwd,
    });
    await cli.waitFor(/^network off/m);
    writeFileSync(`${cwd}/kdevproxy.yaml`, 'pods: [{ ports: { 80: 7001 } }]');
    await cli.waitFor(/^network on/m);
  });

  it("reaches the test command too, which has the operator's ports and gives it its own", async () => {
    const script = `
      const ask = async (...deed) => (await fetch('http://127.0.0.1:8083', { method: 'POST', body: JSON.stringify(deed) })).json();
      while (!(await ask('self').catch(() => false)));
      await events.once(net.createServer((socket) => socket.end('mock')).listen(7200).unref(), 'listening');
      console.log(await ask('dial', '127.0.0.1', 7200), await consumers.text(net.connect(80, 'web.default.svc')));`;
    const imports = `import events from 'events'; import net from 'net'; import consumers from 'stream/consumers';`;
    const cwd = tempFolder({
      'test.mjs': imports + script,
      'operator.mjs': `process.argv[2] = 8083;
        await import(${JSON.stringify(PROBE)});
        await fetch(process.env.KDEVPROXY_URL + '${CORE}/pods?watch=true').then((watch) => watch.text());`,
    });
    const flags = [
      '--kubeconfig',
      sandbox.kubeconfigPath,
      '--context',
      'c-m-sandbox',
      '--cluster-network',
      '--no-secure',
    ];
    const { status, stdout, output } = await runCli(
      ['test', ...flags, 'operator.mjs', '--', 'node', 'test.mjs'],
      { cwd },
    );
    expect([status, stdout.trim()], output).to.eql([0, 'mock web']);
  });

  it('is on by itself in a sandbox with a process, where redis-cli reaches a real Redis', async function () {
    this.timeout(240_000);
    const service = { selector: { app: 'cache' }, ports: [{ port: 6379 }] };
    const cwd = tempFolder({
      'kdevproxy.yaml': JSON.stringify({ pods: [{ run: REDIS }] }),
      'pod.json': JSON.stringify(podOf('cache')),
      'service.json': JSON.stringify({
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name: 'cache' },
        spec: service,
      }),
    });
    const script =
      'for _ in $(seq 150); do redis-cli -h cache.default.svc.cluster.local ping && exit; sleep 0.2; done';
    const apply = ['--apply', 'pod.json', '--apply', 'service.json'];
    const { status, stdout, output } = await runCli(
      ['run', '--sandbox', ...apply, '--', 'sh', '-c', script],
      { cwd },
    );
    expect([status, stdout.trim()], output).to.eql([0, 'PONG']);
  });
});
