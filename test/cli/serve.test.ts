import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { configFor, listenForTest, save } from '../support/far-end.js';
import { runCli, startCli } from '../support/processes.js';
import { clientOf, plainClient, PREFIX, scriptedCluster } from '../support/proxied.js';
import { sharedSandbox, uidOf } from '../support/sandbox.js';

const KUBE_SYSTEM = '/api/v1/namespaces/kube-system';

async function serve(args: string[], kubeconfig?: string) {
  const env = { KUBECONFIG: kubeconfig ?? (await sharedSandbox()).kubeconfigPath };
  const serving = startCli(['serve', '-p', '0', ...args], { env });
  const [line] = await serving.waitFor(/^(Starting to serve on|\{"kubeconfig").*\n/m);
  return { ...serving, line, url: `http://${line.trim().split(' ').at(-1)}` };
}

describe('serve', () => {
  it("prints kubectl's ready line alone on stdout, and serves the downstream cluster", async () => {
    const { url, stop } = await serve([]);
    expect((await plainClient(url).send(KUBE_SYSTEM)).json().metadata.uid).to.equal(await uidOf('c-m-east'));
    const { status, stdout, stderr } = await stop('SIGINT');
    expect(status).to.equal(0);
    expect(stdout).to.match(/^Starting to serve on 127\.0\.0\.1:\d+\n$/);
    expect(stderr).to.include('prefix /k8s/clusters/c-m-east, namespace default');
  });

  it('describes several secure clusters as JSON, and removes its kubeconfig at the end', async () => {
    const { line, stop } = await serve(['--json', '--secure', '--context=c-m-west', '--context=c-m-east']);
    const { kubeconfig, clusters } = JSON.parse(line);
    for (const [index, context] of ['c-m-west', 'c-m-east'].entries()) {
      expect(clusters[index])
        .to.have.keys('context', 'server', 'url')
        .and.include({ context, server: (await sharedSandbox()).server(context) });
      expect((await clientOf(kubeconfig, index).get(KUBE_SYSTEM)).body.metadata.uid).to.equal(
        await uidOf(context),
      );
    }
    await stop();
    expect(existsSync(kubeconfig)).to.equal(false);
  });

  it('warns about the management cluster and serves it', async () => {
    const { url, waitFor } = await serve(['--context', 'local']);
    await waitFor(/warning: local is Rancher's management cluster/);
    expect((await plainClient(url).send(KUBE_SYSTEM)).json().metadata.uid).to.equal(await uidOf('local'));
  });

  it('is ready before a silent cluster answers, and stops while it still waits', async () => {
    const port = await listenForTest(createServer());
    const { stop } = await serve([], save(configFor(`https://127.0.0.1:${port}${PREFIX}`)));
    expect((await stop()).status).to.equal(0);
  });

  it('warns about an unreachable cluster, where `run` exits 1', async () => {
    const { server, kubeconfig } = await scriptedCluster();
    server.close();
    const { url, waitFor } = await serve([], kubeconfig);
    await waitFor(/warning: .*Serving anyway/);
    expect((await plainClient(url).send('/api')).json()).to.include({ kind: 'Status', code: 502 });
    expect(await runCli(['run', '--kubeconfig', kubeconfig, '--', 'echo', 'ran'])).to.include({
      status: 1,
      stdout: '',
    });
  });

  it('listens on a Unix socket', async () => {
    const socketPath = join(tempFolder(), 'my socket');
    const serving = startCli([
      'serve',
      '-u',
      socketPath,
      '--kubeconfig',
      (await scriptedCluster()).kubeconfig,
    ]);
    await serving.waitFor(/Starting to serve on .*my socket\n/);
    expect((await plainClient('http://localhost').send('/api', { socketPath })).status).to.equal(200);
    await serving.stop();
    expect(existsSync(socketPath)).to.equal(false);
  });

  it('logs JSON lines without the credential, also at debug level', async () => {
    const { kubeconfig } = await scriptedCluster((_, response) => response.writeHead(401).end());
    const { url, stop } = await serve(['--log-format=json', '--log-level=debug'], kubeconfig);
    await plainClient(url).send('/api');
    const { stderr } = await stop();
    const lines = stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines[0]).to.include({ level: 'info', prefix: PREFIX });
    expect(stderr).not.to.include('upstream-secret');
  });

  it('has only its own lines on stderr after many calls of its own at once', async () => {
    const { stderr } = await (await serve(['--owner', 'ns/default'])).stop();
    expect(stderr).to.match(/^(kdevproxy: .*\n)+$/);
  });

  it('exits 1 when its port is taken', async () => {
    const port = await listenForTest(createServer());
    const { status, stderr } = await runCli([
      'serve',
      `-p${port}`,
      '--kubeconfig',
      (await scriptedCluster()).kubeconfig,
    ]);
    expect(status).to.equal(1);
    expect(stderr).to.include(`cannot listen on 127.0.0.1:${port}`);
  });

  for (const [args, message] of Object.entries({
    '--append-server-path=false': 'management cluster',
    '--fault status=409,verbs=get': '"verbs" is not a part of a rule',
    '--config missing.yaml': 'missing.yaml',
    '--kubeconfig missing': 'missing',
    '--json': 'kubeconfig',
  })) {
    it(`exits 2 for ${args} when there is no kubeconfig`, async () => {
      const { status, stdout, stderr } = await runCli(['serve', '-p0', ...args.split(' ')]);
      expect([status, stdout]).to.deep.equal([2, '']);
      expect(stderr)
        .to.include(message)
        .and.not.match(/^\s+at /m);
    });
  }
});
