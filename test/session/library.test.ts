import { existsSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { CoreV1Api } from '@kubernetes/client-node';
import { expect } from 'chai';
import * as library from '../../src/index.js';
import { startProxy } from '../../src/index.js';
import { closeAfterTest } from '../support/cleanup.js';
import { configFor, failureOf, listenForTest, save } from '../support/far-end.js';
import { ROOT, run } from '../support/processes.js';
import {
  clientOf,
  configMap,
  configMaps,
  PREFIX,
  sandboxProxy,
  scriptedCluster,
} from '../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';

const contexts = ['c-m-east', 'c-m-west'];

describe('the library', () => {
  const functions = {
    startProxy,
    startSandbox: library.startSandbox,
    listClusters: library.listClusters,
    identifyClusters: library.identifyClusters,
    diagnose: library.diagnose,
    runCommand: (options) => library.runCommand(['true'], options),
    startOperator: (options) => library.startOperator(['true'], options),
    checkOperator: (options) => library.checkOperator('.', options),
  };

  it('exports these and no more', () =>
    expect(Object.keys(library)).to.have.members([
      ...Object.keys(functions),
      'initProject',
      'joinSandbox',
      'KdevproxyError',
    ]));

  for (const [name, call] of Object.entries<(options: object) => Promise<unknown>>(functions)) {
    it(`refuses a mistyped or internal option to ${name}`, async () => {
      for (const option of ['context', 'terminal', 'configEnv', 'apiServerFlags']) {
        const { code, message } = await failureOf(call({ [option]: 'x' }));
        expect([code, message]).to.deep.equal(['INVALID_OPTION', `the option "${option}" is not known`]);
      }
    });
  }

  it('does not let startProxy pass over what only a run can do', async () =>
    expect((await failureOf(startProxy({ build: 'make' } as object))).hint).to.include('startOperator'));
});

describe('startProxy', () => {
  it('refuses each option that only the command uses', async () => {
    for (const [name, value] of Object.entries({ logLevel: 'debug', logFormat: 'json' })) {
      const { code, message } = await failureOf(startProxy({ [name]: value }));
      expect([code, /"(\w+)" has no effect/.exec(message)?.[1]]).to.eql(['INVALID_OPTION', name]);
    }
  });

  it('gives each cluster a client of its own', async () => {
    const namespace = await newNamespace('c-m-east', 'c-m-west', 'local');
    const { proxy } = await sandboxProxy({ contexts });
    for (const context of contexts) {
      const api = (await proxy.cluster(context).kubeConfig()).makeApiClient(CoreV1Api);
      await api.createNamespacedConfigMap({ namespace, body: configMap(context) });
    }
    const namesIn = async (context: string) =>
      (await direct(context).get(configMaps(namespace))).body.items.map((item) => item.metadata.name);
    expect(await Promise.all([...contexts, 'local'].map(namesIn))).to.deep.equal([
      ['c-m-east'],
      ['c-m-west'],
      [],
    ]);
    expect(() => proxy.cluster('local')).to.throw('does not serve');
  });

  it('writes one private kubeconfig, without the upstream credential', async () => {
    const { proxy } = await sandboxProxy({ contexts: contexts.toReversed(), namespace: 'team' });
    const text = readFileSync(proxy.kubeconfigPath, 'utf8');
    const config = JSON.parse(text);
    expect(statSync(proxy.kubeconfigPath).mode & 0o777).to.equal(0o600);
    expect(text).not.to.include((await sharedSandbox()).token);
    expect(config['current-context']).to.equal('c-m-west');
    expect(config.contexts.map(({ name, context }) => `${name}/${context.namespace}`)).to.deep.equal([
      'c-m-west/team',
      'c-m-east/team',
    ]);
    expect(proxy.env).to.deep.equal({
      KUBECONFIG: proxy.kubeconfigPath,
      K8S_AUTH_KUBECONFIG: proxy.kubeconfigPath,
      KDEVPROXY_URL: proxy.cluster('c-m-west').url,
    });
  });

  it('keeps logins apart, and one cluster up when the other fails', async () => {
    const [one, two] = [await scriptedCluster(), await scriptedCluster()];
    const parts = [one, two].map(({ origin }, index) => ({
      name: `c${index}`,
      config: configFor(origin + PREFIX, { token: `t${index}` }),
    }));
    const kubeconfig = save({
      clusters: parts.map(({ name, config }) => ({ ...config.clusters[0], name })),
      users: parts.map(({ name, config }) => ({ ...config.users[0], name })),
      contexts: parts.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
    });
    const { kubeconfigPath } = closeAfterTest(await startProxy({ kubeconfig, contexts: ['c0', 'c1'] }));
    const statuses = () =>
      Promise.all([0, 1].map(async (index) => (await clientOf(kubeconfigPath, index).get('/api')).status));

    expect(await statuses()).to.deep.equal([200, 200]);
    expect([one, two].map(({ seen }) => seen[0]!.headers.authorization)).to.deep.equal([
      'Bearer t0',
      'Bearer t1',
    ]);
    one.server.close().closeAllConnections();
    expect(await statuses()).to.deep.equal([502, 200]);
  });

  it('has many instances in one process, none of which takes the token of another', async () => {
    const { kubeconfig } = await scriptedCluster();
    const proxies = await Promise.all(
      Array.from({ length: 15 }, async () => closeAfterTest(await startProxy({ kubeconfig }))),
    );
    const [first, ...others] = proxies;
    const { token } = JSON.parse(readFileSync(first!.kubeconfigPath, 'utf8')).users[0].user;
    await first!.close();
    for (const { kubeconfigPath } of others) {
      expect((await clientOf(kubeconfigPath).get('/api')).status).to.equal(200);
      expect(
        (await clientOf(kubeconfigPath).get('/api', { authorization: `Bearer ${token}` })).status,
      ).to.equal(401);
    }
  });

  it('closes at the end of `await using`', async () => {
    let path: string;
    {
      await using proxy = await startProxy({ kubeconfig: (await scriptedCluster()).kubeconfig });
      expect(existsSync((path = proxy.kubeconfigPath))).to.equal(true);
    }
    expect(existsSync(path)).to.equal(false);
  });

  it('gives up a start when its signal aborts', async () => {
    const stop = new AbortController();
    const port = await listenForTest(createServer(() => stop.abort()));
    const kubeconfig = save(configFor(`https://127.0.0.1:${port}`));
    expect((await failureOf(startProxy({ kubeconfig, signal: stop.signal }))).code).to.equal('ABORTED');
  });

  it('cuts open calls when its signal aborts later', async () => {
    const stop = new AbortController();
    const { api } = await sandboxProxy({ signal: stop.signal });
    const watch = await api.open('GET', `${configMaps('default')}?watch=1`);
    stop.abort();
    expect(await watch.toArray().catch((error) => error.code)).to.equal('ECONNRESET');
  });

  for (const [code, options] of Object.entries({
    INVALID_OPTION: { readonly: true },
    INVALID_KUBECONFIG: { kubeconfig: '/nonexistent' },
    UNKNOWN_CONTEXT: { contexts: ['nope'] },
    MANAGEMENT_CLUSTER: { contexts: ['local'] },
    WRONG_CLUSTER: { expectUid: 'another' },
    LOGIN_FAILED: { token: 'wrong' },
  })) {
    it(`fails with the code ${code}`, async () =>
      expect((await failureOf(sandboxProxy(options))).code).to.equal(code));
  }

  it('prints nothing, handles no signal and lets the process end', async () => {
    const script = `
      import { startProxy } from 'kdevproxy';
      import { Watch } from '@kubernetes/client-node';
      await startProxy({ contexts: 'local' }).catch(() => {});
      const proxy = await startProxy({ contexts: ${JSON.stringify(contexts)}, inspect: true, dryRun: true });
      await new Watch(await proxy.cluster().kubeConfig()).watch('/api/v1/namespaces', {}, () => {}, () => {});
      process.exitCode = 10 + ['SIGINT', 'SIGTERM', 'SIGHUP'].filter((name) => process.listenerCount(name)).length;
      await proxy.close();`;
    const env = { KUBECONFIG: (await sharedSandbox()).kubeconfigPath };
    expect(await run('node', ['--input-type=module', '-e', script], { cwd: ROOT, env })).to.include({
      status: 10,
      output: '',
    });
  });
});
