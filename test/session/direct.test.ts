import { join } from 'node:path';
import { CoreV1Api } from '@kubernetes/client-node';
import { expect } from 'chai';
import { startOperator } from '../../src/index.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { failureOf } from '../support/far-end.js';
import { greetings, installGreetings } from '../support/operator.js';
import { configMap, configMaps, sandboxProxy } from '../support/proxied.js';
import { direct as onServer, newNamespace, sharedSandbox } from '../support/sandbox.js';

const APP = { apiVersion: 'v1', kind: 'ConfigMap', name: 'app' };
const east = onServer('c-m-east');

async function setUp(options = {}) {
  const namespace = await newNamespace();
  const { proxy, api } = await sandboxProxy({ namespace, ...options });
  return { namespace, proxy, api, direct: proxy.cluster().direct, path: `${configMaps(namespace)}/app` };
}

describe("a test's own client", () => {
  it('meets no fault, is not recorded, and keeps the identity of the developer', async () => {
    const home = await newNamespace();
    await east.create(`/api/v1/namespaces/${home}/serviceaccounts`, { metadata: { name: 'powerless' } });
    const { namespace, proxy, api, direct, path } = await setUp({ serviceAccount: `${home}/powerless` });
    const fault = proxy.addFault({ status: 500 });
    await direct.apply(configMap('app', { a: '1' }));
    await direct.waitFor(APP);
    const core = (await direct.kubeConfig()).makeApiClient(CoreV1Api);
    expect((await core.readNamespacedConfigMap({ namespace, name: 'app' })).data).to.deep.equal({ a: '1' });
    expect([fault.fired, proxy.calls()]).to.deep.equal([0, []]);
    fault.remove();
    expect((await api.get(path)).status).to.equal(403);
  });

  it('obeys the guards', async () => {
    const { namespace, direct, path } = await setUp({ readOnly: true });
    expect((await failureOf(direct.apply(configMap('app')))).message).to.include('--read-only');
    const core = (await direct.kubeConfig()).makeApiClient(CoreV1Api);
    const refusal = await core
      .createNamespacedConfigMap({ namespace, body: configMap('app') })
      .catch((e) => e);
    expect([refusal.code, (await east.get(path)).status]).to.deep.equal([403, 404]);
  });

  it('applies YAML and objects in dependency order, and gives them in the order given', async () => {
    const { namespace, direct } = await setUp();
    const yaml = `
      apiVersion: v1
      kind: ConfigMap
      metadata: { name: inner, namespace: ${namespace}-new }`;
    const space = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${namespace}-new` } };
    const stored = await direct.apply([yaml, space]);
    expect(stored.map(({ kind, metadata }) => [kind, typeof metadata.uid])).to.deep.equal([
      ['ConfigMap', 'string'],
      ['Namespace', 'string'],
    ]);
  });

  it("applies a file's bytes, as readFile gives them", async () => {
    const { direct, path } = await setUp();
    await direct.apply(Buffer.from(JSON.stringify(configMap('app', { a: 'é' }))));
    expect((await east.get(path)).body.data).to.deep.equal({ a: 'é' });
  });

  it('refuses what would apply nothing, or not what was meant', async () => {
    const { direct } = await setUp();
    for (const given of ['', [], undefined, 'app.yaml', { metadata: { name: 'a' } }])
      expect((await failureOf(direct.apply(given as any))).code, JSON.stringify(given)).to.equal(
        'INVALID_FILE',
      );
    expect((await failureOf(direct.apply('config/app.yaml'))).message).to.include('is its path');
    expect((await failureOf(direct.apply({ ...configMap('app'), date: {} }))).message).to.include('date');
  });

  it('waits for an object to come, to change and to go', async () => {
    const { namespace, direct, path } = await setUp();
    const changed = direct.waitFor(APP, async (object) => object?.data.a === '2');
    await east.create(configMaps(namespace), configMap('app-2', { a: '2' }));
    await east.create(configMaps(namespace), configMap('app', { a: '1' }));
    await east.patch(path, { data: { a: '2' } });
    expect(await changed).to.deep.include({ kind: 'ConfigMap', data: { a: '2' } });
    expect((await changed).metadata.name).to.equal('app');
    const gone = direct.waitFor({ ...APP, namespace }, (object) => !object);
    await east.delete(path);
    expect(await gone).to.equal(undefined);
  });

  it('does not take a misspelt kind or key for an object that has gone', async () => {
    const { direct } = await setUp();
    const isGone = (object: unknown) => !object;
    expect((await failureOf(direct.waitFor({ ...APP, kind: 'Configmap' }, isGone))).message).to.include(
      'Configmap',
    );
    const misspelt = { ...APP, namespce: 'other' };
    expect((await failureOf(direct.waitFor(misspelt, isGone))).code).to.equal('INVALID_OPTION');
  });

  it('ends its waits, and applies no more, when the proxy closes', async () => {
    const { proxy, direct } = await setUp();
    const waiting = direct.waitFor(APP);
    await proxy.close();
    expect((await failureOf(waiting)).message).to.include('did not appear before the proxy was closed');
    expect((await failureOf(direct.apply(configMap('app')))).message).to.equal('the proxy is closed');
  });
});

describe('a match for calls', () => {
  it('takes every spelling that a fault takes', async () => {
    await installGreetings('c-m-east');
    const { namespace, proxy, api } = await setUp();
    await api.get(`${greetings(namespace)}/a/status`);
    await api.get(`${greetings(namespace)}/a`);
    await api.get(configMaps(namespace));
    const spellings = {
      'greetings/status': [1],
      'Greeting/status': [1],
      'greetings.kdevproxy.example/status': [1],
      greeting: [1, 2],
      'greetings.v1.kdevproxy.example': [1, 2],
      cm: [3],
      ConfigMap: [3],
      'greetings/scale': [],
      'greetings.other.example': [],
    };
    for (const [resource, ids] of Object.entries(spellings))
      expect(
        proxy.calls({ resource }).map(({ id }) => id),
        resource,
      ).to.deep.equal(ids);

    const first = proxy.nextCall({ resource: 'deploy', caller: 'kubectl' });
    await api.get('/apis/apps/v1/deployments', { 'user-agent': 'kubectl/v1.34.3 (linux)' });
    expect(await first).to.include({ resource: 'deployments', caller: 'kubectl/v1.34.3' });
  });

  it('lets a fault on list strike a watch that stands in for one', async () => {
    const { proxy, api } = await sandboxProxy({ contexts: 'c-m-west', fault: 'status=500,verb=list' });
    const watch = `${configMaps(await newNamespace('c-m-west'))}?watch=true&timeoutSeconds=1`;
    await api.get(
      `${watch}&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true`,
    );
    await api.get(watch);
    expect(proxy.calls().map(({ status }) => status)).to.deep.equal([500, 200]);
  });
});

describe('an operator under test', () => {
  it('shows its exits and output, and a wait that times out tells of them and of the nearest calls', async () => {
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const namespace = await newNamespace();
    const script = `
      await fetch(process.env.KDEVPROXY_URL + '${configMaps(namespace)}/app');
      console.error('out of luck');
      process.exit(3);`;
    const file = join(tempFolder({ 'crashing.mjs': script }), 'crashing.mjs');
    const operator = closeAfterTest(await startOperator(file, { kubeconfig, namespace, secure: false }));
    const { proxy } = operator;
    await proxy.nextCall({ name: 'app' });
    await proxy.nextCall({ name: 'app' });
    expect(operator.exits[0]).to.deep.equal({ code: 3, signal: null });
    expect(operator.output).to.include('out of luck');

    const noCall = await failureOf(proxy.nextCall({ verb: 'create', name: 'app' }, { timeoutMs: 1 }));
    const noObject = await failureOf(
      proxy.cluster().direct.waitFor(APP, (each) => each?.data, { timeoutMs: 1 }),
    );
    expect(noCall.message).to.include("{ verb: 'create', name: 'app' }").and.include('before the wait began');
    expect(noObject.message).to.match(
      /the ConfigMap app in c-m-east did not meet .*each\?\.data within 1 ms/,
    );
    for (const { message } of [noCall, noObject]) {
      expect(message).to.include(`get configmaps ${namespace}/app 404`);
      expect(message).to.match(/The operator died: .*with status 3/);
    }
  });

  it('does not start when its first build fails', async () => {
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const file = join(tempFolder({ 'idle.mjs': '' }), 'idle.mjs');
    const { code, message } = await failureOf(startOperator(file, { kubeconfig, build: 'false' }));
    expect([code, message]).to.eql(['COMMAND_FAILED', 'the build failed: false exited with status 1']);
  });

  it('does not count a restart that was asked for', async () => {
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const operator = closeAfterTest(await startOperator(['sleep', '600'], { kubeconfig }));
    await operator.restart();
    await operator.close();
    expect(operator.exits).to.deep.equal([]);
  });
});
