import { createServer, request } from 'node:https';
import { expect } from 'chai';
import { listClusters, startProxy } from '../../src/index.js';
import { configFor, failureOf, listenForTest, save, serving } from '../support/far-end.js';
import { CLI, runCli } from '../support/processes.js';
import { sandboxProxy } from '../support/proxied.js';
import { sharedSandbox, uidOf } from '../support/sandbox.js';

/** A kubeconfig for `path` at somebody else's reverse proxy, which serves Rancher's `to` under `from`. */
async function behindReverseProxy(from: string, to: string, path = from): Promise<string> {
  const { origin, ca, token } = await sharedSandbox();
  const server = createServer(serving, (incoming, response) => {
    const { method, headers, url } = incoming;
    const call = request(origin, { ca, method, headers, path: to + url!.slice(from.length), agent: false });
    call.on('response', (answer) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers)));
    incoming.pipe(call.on('error', () => response.destroy()));
  });
  return save(configFor(`https://127.0.0.1:${await listenForTest(server)}${path}`, { token }));
}

describe('the management guard behind another proxy', () => {
  for (const [from, to, path] of [
    ['', ''],
    ['/rancher', ''],
    ['/tools/rancher', '', '/tools/rancher/k8s/proxy/local'],
    ['', '/k8s/clusters/local'],
    ['/prod', '/k8s/proxy/local'],
  ]) {
    it(`refuses "${path ?? from}" where "${from}" leads to "${to}"`, async () => {
      const kubeconfig = await behindReverseProxy(from!, to!, path);
      expect((await failureOf(startProxy({ kubeconfig }))).code).to.equal('MANAGEMENT_CLUSTER');
    });
  }

  for (const [from, to, path] of [
    ['', '/k8s/clusters/c-m-east'],
    ['/east', '/k8s/proxy/c-m-east'],
    ['/rancher', '', '/rancher/k8s/proxy/c-m-east'],
  ]) {
    it(`serves "${path ?? from}" where "${from}" leads to "${to}"`, async () => {
      const { api } = await sandboxProxy({ kubeconfig: await behindReverseProxy(from!, to!, path) });
      expect((await api.get('/api/v1/namespaces/kube-system')).body.metadata.uid).to.equal(
        await uidOf('c-m-east'),
      );
    });
  }

  it('lists the clusters of a Rancher under a path', async () => {
    for (const path of ['/rancher', '/rancher/k8s/proxy/c-m-east']) {
      expect(
        await listClusters({ kubeconfig: await behindReverseProxy('/rancher', '', path) }),
      ).to.have.length(3);
    }
  });

  it('asks an outer kdevproxy for nothing but /version, so that its reports stay clean', async () => {
    const { proxy: outer } = await sandboxProxy();
    const { proxy: middle } = await sandboxProxy({ kubeconfig: outer.kubeconfigPath });
    await sandboxProxy({ kubeconfig: middle.kubeconfigPath });
    await outer.close();
    expect(outer.calls().map(({ path }) => path)).to.eql(['/version', '/version']);
  });

  it('lets `run` start `run`, unless the outer one serves the management cluster', async () => {
    const env = { KUBECONFIG: (await sharedSandbox()).kubeconfigPath };
    const nested = (...flags: string[]) => runCli(['run', ...flags, '--', CLI, 'run', '--', 'true'], { env });
    expect((await nested()).status).to.equal(0);
    const { status, stderr } = await nested('--context=local', '--allow-management');
    expect([status, stderr.includes("is Rancher's management cluster")]).to.eql([3, true]);
  });
});
