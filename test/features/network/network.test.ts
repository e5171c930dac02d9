import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer, request } from 'node:http';
import { connect } from 'node:net';
import { json, text } from 'node:stream/consumers';
import { expect } from 'chai';
import { listenOnLoopback } from '../../../src/base/loopback.js';
import { Directory } from '../../../src/features/network/directory.js';
import { type Proxy, startProxy } from '../../../src/index.js';
import { KubeClient } from '../../../src/kube/client.js';
import { type OpenSandbox, openSandbox } from '../../../src/sandbox/open.js';
import { followPage } from '../../observe/support.js';
import { CORE } from '../../sandbox/node/support.js';
import { clientOf } from '../../sandbox/support.js';
import { closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { connectTo, eventually } from '../../support/far-end.js';
import { keptLog } from '../../support/log.js';
import { sparePort } from '../../support/ports.js';
import { runCli } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { addUser } from '../../support/rancher-users.js';
import { addPod, addService, type Client, GREETER, outcome, untilReady } from './support.js';

const dial = (port: number) => text(connect(port, '127.0.0.1')).catch(({ code }) => code);

/** Calls as a client does that obeys the proxy variables. */
function viaProxy({ env }: Proxy, method: string, path: string) {
  const { hostname, port } = new URL(env[method === 'CONNECT' ? 'HTTPS_PROXY' : 'http_proxy']!);
  return request({ hostname, port, method, path, agent: false });
}

async function tunnel(proxy: Proxy, address: string): Promise<string> {
  const [{ statusCode }, socket, early] = await once(viaProxy(proxy, 'CONNECT', address).end(), 'connect');
  return `${statusCode} ${early}${await text(socket)}`.trim();
}

describe("a cluster's network without a network namespace", function () {
  this.timeout(180_000);
  const mirror = createHttpServer({ keepAliveTimeout: 0 }, async (call, answer) => {
    const { url, headers } = call;
    answer.end(
      JSON.stringify({ url, login: headers['proxy-authorization'], body: await text(call).catch(String) }),
    );
  });
  let [sandbox, client, mirrorPort, podAddress, serviceAddress] = [] as unknown as [
    OpenSandbox,
    Client,
    number,
    string,
    string,
  ];

  before(async function () {
    needProgram(this, 'kube-controller-manager');
    mirrorPort = await listenOnLoopback(mirror);
    sandbox = await openSandbox({ pods: [{ run: GREETER, ports: { 9000: mirrorPort } }] });
    client = clientOf(sandbox);
    podAddress = await addPod(client, 'web');
    serviceAddress = await addService(client, 'web', 'web', 1);
  });
  after(() => (mirror.close(), sandbox?.close()));

  async function start(options: object) {
    const log = keptLog();
    const proxy = await startProxy({ kubeconfig: sandbox.kubeconfigPath, logger: log.logger, ...options });
    return { proxy: closeAfterTest(proxy), log };
  }

  describe('--forward', () => {
    async function forward(to: string, options = {}) {
      const port = await sparePort();
      return { port, ...(await start({ forward: `${port}:default/${to}`, ...options })) };
    }

    it("takes a port's name, and shows in the log and on the page", async () => {
      const { port, proxy, log } = await forward('web:http', { inspect: true });
      const page = await followPage(proxy.inspectorUrl!);
      expect([await dial(port), await dial(port)]).to.eql(['web', 'web']);
      expect(log.matching(/connecting/)).to.eql([
        'info connecting to default/web:http, at port 8080 of Pod web',
      ]);
      await page.until(() => JSON.stringify(page.entries()).includes('portforward'));
    });

    it('waits for its Service, follows it to another Pod, and resets at once when none is ready', async () => {
      const { port, log } = await forward('pair:80');
      expect(await dial(port)).to.equal('ECONNRESET');
      await Promise.all(['pair-a', 'pair-b'].map((name) => addPod(client, name, 'pair')));
      await addService(client, 'pair', 'pair', 2);
      expect(await dial(port)).to.equal('pair-a');
      for (const [name, left, answer] of [
        ['pair-a', 1, 'pair-b'],
        ['pair-b', 0, 'ECONNRESET'],
      ] as const) {
        await client.delete(`${CORE}/pods/${name}`);
        await Promise.all([client.untilGone(`${CORE}/pods/${name}`), untilReady(client, 'pair', left)]);
        expect(await dial(port)).to.equal(answer);
      }
      expect(log.warnings).to.include.members(
        ['there is no such Service', 'the Service has no ready Pod'].map(
          (why) => `cannot connect to default/pair:80: ${why}`,
        ),
      );
    });

    it('resets a connection whose Pod goes in mid-stream, and says so', async () => {
      await addPod(client, 'brief');
      await addService(client, 'brief', 'brief', 1, { ports: [{ port: 80, targetPort: 9000 }] });
      const { port, log } = await forward('brief:80');
      const socket = connect(port, '127.0.0.1');
      socket.write('GET / HTTP/1.1\r\nHost: brief\r\n\r\n');
      await once(socket, 'data');
      const ending = once(socket, 'end').catch(({ code }) => code);
      await client.delete(`${CORE}/pods/brief`);
      expect(await ending).to.equal('ECONNRESET');
      expect(log.warnings.join()).to.include('lost a connection to default/brief:80');
    });

    it("passes on a Pod's reset, after its bytes", async () => {
      await addService(client, 'rude', 'web', 1, { ports: [{ port: 80, targetPort: 9000 }] });
      const socket = connect({ port: (await forward('rude:80')).port, allowHalfOpen: true });
      socket.write('PUT / HTTP/1.1\r\nHost: rude\r\nContent-Length: 1\r\n\r\n');
      const [{ socket: pods }] = await once(mirror, 'request');
      pods.write('half', () => pods.resetAndDestroy());
      expect(await outcome(socket)).to.equal('4 ECONNRESET');
    });

    it('follows an ExternalName Service within the cluster', async () => {
      const aliases = {
        near: 'web.default.svc.cluster.local',
        far: 'wiki.office.test',
        loop: 'loop.default.svc',
      };
      for (const [name, externalName] of Object.entries(aliases)) {
        await client.make(`${CORE}/services`, {
          metadata: { name },
          spec: { type: 'ExternalName', externalName },
        });
        expect(await dial((await forward(`${name}:80`)).port), name).to.equal(
          name === 'near' ? 'web' : 'ECONNRESET',
        );
      }
    });

    it("takes any port of a headless Service's Pods", async () => {
      await addService(client, 'portless', 'web', 1, { clusterIP: 'None', ports: [] });
      expect(await dial((await forward('portless:8080')).port)).to.equal('web');
    });

    it("reaches a Pod that a Service's own EndpointSlice gives only by its address", async () => {
      await client.make('/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
        metadata: { name: 'by-hand', labels: { 'kubernetes.io/service-name': 'by-hand' } },
        addressType: 'IPv4',
        ports: [{ name: 'http', port: 8080 }],
        endpoints: [{ addresses: [podAddress], conditions: { ready: true } }],
      });
      await addService(client, 'by-hand', '', 1, { selector: undefined });
      expect(await dial((await forward('by-hand:80')).port)).to.equal('web');
    });

    it('says nothing of a connection that its own end cuts', async () => {
      await addService(client, 'held', 'web', 1, { ports: [{ port: 80, targetPort: 9000 }] });
      const { port, proxy, log } = await forward('held:80');
      const socket = connect(port, '127.0.0.1').on('error', () => {});
      socket.write('GET / HTTP/1.1\r\nHost: held\r\n\r\n');
      await once(socket, 'data');
      await Promise.all([proxy.close(), new Promise((resolve) => socket.on('close', resolve))]);
      expect(log.warnings).to.eql([]);
    });

    it('obeys --write-namespace', async () => {
      const [allowed, refused] = [
        await forward('web:80', { writeNamespace: 'default' }),
        await forward('web:80', { writeNamespace: 'mine' }),
      ];
      expect([await dial(allowed.port), await dial(refused.port)]).to.eql(['web', 'ECONNRESET']);
      expect(refused.log.warnings.join()).to.include('--write-namespace (mine) refuses');
    });

    it("has the developer's identity, whoever the child is", async () => {
      const { port } = await forward('web:80', { as: 'nobody' });
      expect(await dial(port)).to.equal('web');
    });

    it('names a local port that is taken', async () => {
      const error = await start({ forward: `${mirrorPort}:default/web:80` }).catch((thrown) => thrown);
      expect([error.code, error.hint]).to.eql([
        'LISTEN_FAILED',
        'Choose another local port, as in --forward 0:default/web:80 for a free one.',
      ]);
    });
  });

  it('asks only once whose address it is, while a Service lists the Pod', async () => {
    const { handler } = (await connectTo(sandbox.kubeconfigPath)).connection;
    const directory = closeAfterTest(new Directory(new KubeClient(handler)));
    const address = await addPod(client, 'listed');
    await addService(client, 'listed', 'listed', 1);
    await directory.service({ namespace: 'default', name: 'listed' });
    expect(directory.knownOwnerOf(address)).to.equal(undefined);
    const owner = await directory.ownerOf(address, []);
    expect(directory.knownOwnerOf(address)).to.eql(owner).and.to.nested.include({ 'pod.name': 'listed' });
    await client.delete(`${CORE}/pods/listed`);
    await eventually(() => !directory.knownOwnerOf(address));
  });

  describe('the proxy variables', () => {
    it('lead to names and addresses, and one line says what they do not cover', async () => {
      const { proxy, log } = await start({ clusterNetwork: true });
      expect(log.warnings).to.have.length(1);
      expect(log.warnings[0]).to.match(
        /^only clients that obey HTTP_PROXY and HTTPS_PROXY .* use --forward\.$/,
      );
      for (const address of [`${serviceAddress}:80`, `${podAddress}:8080`, 'web:80', 'web.default.svc:80'])
        expect(await tunnel(proxy, address), address).to.equal('200 web');
      expect(await tunnel(proxy, 'absent.default.svc:80')).to.match(/^502 .*does not know the name absent/);

      const call = viaProxy(proxy, 'DELETE', `http://${podAddress}:9000/a/../b?c`);
      call.setHeader('Transfer-Encoding', 'chunked').end('sent');
      expect(await json((await once(call, 'response'))[0])).to.eql({ url: '/a/../b?c', body: 'sent' });
    });

    it("lead to a LoadBalancer's address in a sandbox, where nothing else does", async () => {
      await addService(client, 'balanced', 'web', 1, { type: 'LoadBalancer' });
      const { status } = await client.until(
        `${CORE}/services/balanced`,
        (service) => service.status.loadBalancer.ingress,
      );
      const { proxy } = await start({
        clusterNetwork: true,
        kubeconfig: undefined,
        sandbox: { kubeconfigPath: sandbox.kubeconfigPath },
      });
      expect(await tunnel(proxy, `${status.loadBalancer.ingress[0].ip}:80`)).to.equal('200 web');
    });

    it('find an address for the owner of a Rancher project', async () => {
      const { token } = await addUser(sandbox, 'project-owner', { namespaces: ['default'] });
      const config = readFileSync(sandbox.kubeconfigPath, 'utf8').replaceAll(sandbox.token, token);
      const kubeconfig = `${tempFolder({ config })}/config`;
      const { proxy } = await start({ clusterNetwork: true, kubeconfig });
      for (const address of [`${serviceAddress}:80`, `${podAddress}:8080`, 'web:80'])
        expect(await tunnel(proxy, address), address).to.equal('200 web');
      expect(await tunnel(proxy, 'web.kube-system.svc:80')).to.match(/^502 .*forbidden/);
    });

    it("pass all else on, through the user's own proxy where that applies", async () => {
      const env = { HTTP_PROXY: `http://me:secret@127.0.0.1:${mirrorPort}`, NO_PROXY: '' };
      const { proxy } = await start({ clusterNetwork: true, env, writeEnv: `${tempFolder()}/env` });
      const fetched = async (url: string) =>
        json((await once(viaProxy(proxy, 'GET', url).end(), 'response'))[0]);
      expect(await fetched(`http://127.0.0.1:${mirrorPort}/near`)).to.eql({ url: '/near', body: '' });
      const url = 'http://wiki.office.test/far';
      expect(await fetched(url)).to.eql({ url, login: `Basic ${btoa('me:secret')}`, body: '' });
    });

    it('take over where no namespace can be had, and leave HTTPS alone if nobody asked', async () => {
      const cwd = tempFolder({
        'kdevproxy.yaml': 'pods: [{ ports: { 80: 8080 } }]',
        'bin/unshare': '#!/bin/sh\necho "unshare: unshare failed: Operation not permitted" >&2; exit 1',
      });
      const env = { PATH: `${cwd}/bin:${process.env.PATH}`, HTTPS_PROXY: undefined };
      const show = ['sh', '-c', 'echo "$HTTP_PROXY,$HTTPS_PROXY"'];
      const { status, stdout, stderr } = await runCli(['run', '--sandbox', '--', ...show], { cwd, env });
      expect([status, stdout.replace(/:\d+/, '')], stderr).to.eql([0, 'http://127.0.0.1,\n']);
      expect(stderr).to.match(/only clients that obey HTTP_PROXY reach .*(not permitted|needs Linux)/);
    });
  });
});
