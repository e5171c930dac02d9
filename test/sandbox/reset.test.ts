import { once } from 'node:events';
import { request } from 'node:https';
import { join } from 'node:path';
import { CoreV1Api, makeInformer } from '@kubernetes/client-node';
import { expect } from 'chai';
import { waitAtMost } from '../../src/base/waiting.js';
import { joinSandbox, type Proxy, type Sandbox, startProxy, startSandbox } from '../../src/index.js';
import { REGISTERED_WEBHOOKS } from '../../src/kube/crd.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { failureOf } from '../support/far-end.js';
import { CRDS, greetings, OPERATOR, operatorManifest } from '../support/operator.js';
import { clientOf, configMap, configMaps, endpointOf } from '../support/proxied.js';

const deployment = (name: string, namespace: string) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, namespace },
  spec: {
    replicas: 2,
    selector: { matchLabels: { name } },
    template: { metadata: { labels: { name } }, spec: { containers: [{ name, image: name }] } },
  },
});
const namespaceNamed = (name: string) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
const greeting = (metadata: object) => ({ ...operatorManifest('sample.yaml'), metadata });
const crdOf = (group: string) =>
  JSON.parse(JSON.stringify(operatorManifest('crd.yaml')).replaceAll('kdevproxy.example', group));
const HELD = { finalizers: ['example.com/held'] };

describe("a sandbox's reset()", function () {
  this.timeout(180_000);
  let sandbox: Sandbox;
  let proxy: Proxy;
  let api: ReturnType<typeof clientOf>;
  const direct = () => proxy.cluster().direct;
  const available = (name: string, namespace: string) =>
    direct().waitFor(
      { apiVersion: 'apps/v1', kind: 'Deployment', namespace, name },
      (object) => object?.status.availableReplicas === 2,
      { timeoutMs: 90_000 },
    );

  /** What the cluster holds, by UID. */
  async function contents(): Promise<string[]> {
    const collections = ['namespaces', 'configmaps', 'secrets', 'services', 'serviceaccounts', 'pods'].map(
      (name) => `/api/v1/${name}`,
    );
    collections.push(CRDS, '/apis/apps/v1/replicasets', '/apis/kdevproxy.example/v1/greetings');
    const lists = await Promise.all(collections.map((path) => api.get(path)));
    return lists.flatMap(({ body }) =>
      body.items.map(
        ({ metadata, data }) => `${metadata.name} ${metadata.uid} ${metadata.deletionTimestamp} ${data?.a}`,
      ),
    );
  }

  before(async () => {
    const applied = [
      configMap('changed', { a: '1' }),
      configMap('deleted'),
      configMap('replaced'),
      greeting({ name: 'kept' }),
    ];
    const apply = join(
      tempFolder({ 'all.yaml': applied.map((each) => JSON.stringify(each)).join('\n---\n') }),
      'all.yaml',
    );
    sandbox = await startSandbox({ controllers: true, crds: `${OPERATOR}/crd.yaml`, apply });
    proxy = await startProxy({
      kubeconfig: sandbox.kubeconfigPath,
      contexts: ['c-m-sandbox', 'local'],
      allowManagement: true,
    });
    api = clientOf(proxy.kubeconfigPath);
  });
  beforeEach(() => sandbox.reset());
  after(() => proxy?.close());
  after(() => sandbox?.close());

  it('removes what was added, finalizers or not, and brings back what was changed or deleted', async () => {
    const before = await contents();
    expect(before.join()).to.include('kept').and.include('replaced');
    await direct().apply([
      namespaceNamed('shop'),
      deployment('web', 'shop'),
      deployment('web', 'default'),
      greeting({ name: 'held', namespace: 'shop', ...HELD }),
      { ...configMap('stuck'), metadata: { name: 'stuck', ...HELD } },
      configMap('changed', { a: '2' }),
      crdOf('added.example'),
    ]);
    await proxy.cluster('local').direct.apply(configMap('managed'));
    await available('web', 'default');
    for (const name of ['stuck', 'deleted', 'replaced']) await api.delete(`${configMaps('default')}/${name}`);
    await direct().apply(configMap('replaced'));

    await sandbox.reset();
    // A controller that is far behind may make a Pod once more, which the collector then takes.
    const lasting = (all: string[]) => all.filter((line) => !line.startsWith('web-'));
    expect(lasting(await contents())).to.deep.equal(before);
    expect((await api.get('/api/v1/namespaces/shop/pods')).body.items).to.deep.equal([]);
    expect((await clientOf(proxy.kubeconfigPath, 1).get(`${configMaps('default')}/managed`)).status).to.equal(
      404,
    );

    await direct().apply([namespaceNamed('shop'), deployment('web', 'shop')]);
    await available('web', 'shop');
  });

  it('keeps an open informer true', async () => {
    const kubeConfig = await direct().kubeConfig();
    const core = kubeConfig.makeApiClient(CoreV1Api);
    const informer = makeInformer(kubeConfig, configMaps('default'), () =>
      core.listNamespacedConfigMap({ namespace: 'default' }),
    );
    const errors: unknown[] = [];
    informer.on('error', (error) => errors.push(error));
    afterTest(() => informer.stop());
    await informer.start();
    const known = () =>
      informer
        .list()
        .map(({ metadata, data }) => `${metadata!.name} ${data?.a}`)
        .toSorted();
    const before = known();

    await direct().apply([
      ...Array.from({ length: 30 }, (_, index) => configMap(`many-${index}`)),
      configMap('changed', { a: '2' }),
    ]);
    await api.delete(`${configMaps('default')}/deleted`);
    await sandbox.reset();
    const caughtUp = new Promise<void>((resolve) =>
      informer.on('add', ({ metadata }) => metadata!.name === 'last' && resolve()),
    );
    await direct().apply(configMap('last'));
    await caughtUp;
    expect([known(), errors]).to.deep.equal([[...before, 'last undefined'].toSorted(), []]);
  });

  it('serves a deleted CRD again, with its objects, and leaves the CRDs of a later proxy', async () => {
    const crds = join(tempFolder({ 'crd.json': JSON.stringify(crdOf('later.example')) }), 'crd.json');
    closeAfterTest(await startProxy({ kubeconfig: sandbox.kubeconfigPath, crds }));
    const group = { apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService', name: 'v1.later.example' };
    const groupsUid = async () => (await direct().waitFor(group, Boolean)).metadata.uid;
    const registered = await groupsUid();
    const name = 'greetings.kdevproxy.example';
    await api.delete(`${CRDS}/${name}`);
    const crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', name };
    await direct().waitFor(crd, (object) => !object);
    await sandbox.reset();
    expect((await api.get(`${greetings('default')}/kept`)).status).to.equal(200);
    expect((await api.get(`${CRDS}/greetings.later.example`)).status).to.equal(200);
    expect(await groupsUid()).to.equal(registered);
  });

  it('does not let the garbage collector take an owner that it brought back for gone', async () => {
    const maps = configMaps('default');
    const referenceTo = async (name: string) => {
      const { uid } = (await api.get(`${maps}/${name}`)).body.metadata;
      return { apiVersion: 'v1', kind: 'ConfigMap', name, uid };
    };
    const ownedBy = async (name: string, ...owners: string[]) =>
      api.create(maps, { metadata: { name, ownerReferences: await Promise.all(owners.map(referenceTo)) } });
    const seen = (name: string, matches: (object: any) => boolean) =>
      direct().waitFor({ apiVersion: 'v1', kind: 'ConfigMap', name }, matches, { timeoutMs: 90_000 });

    await ownedBy('first', 'deleted');
    await api.delete(`${maps}/deleted`);
    await seen('first', (object) => !object);
    await sandbox.reset();

    await direct().apply(configMap('other'));
    await ownedBy('shared', 'deleted', 'other');
    await api.delete(`${maps}/other`);
    const shared = await seen('shared', (object) => !object || object.metadata.ownerReferences.length === 1);
    expect(shared?.metadata.ownerReferences[0].name).to.equal('deleted');
  });

  /** Sends the head of a create. What it gives sends the body, and gives the status. */
  async function beginCreate(name: string) {
    const { url, ca, token } = endpointOf(sandbox.kubeconfigPath);
    const headers = {
      authorization: `Bearer ${token}`,
      'content-type': 'application/json',
      expect: '100-continue',
    };
    const call = request(url + configMaps('default'), { method: 'POST', ca, headers, agent: false });
    await once(call, 'continue');
    return async () => {
      const [answer] = await once(call.end(JSON.stringify(configMap(name))), 'response');
      return answer.resume().statusCode;
    };
  }

  it('fails, and names the object, when an operator keeps undoing it', async () => {
    const stop = new AbortController();
    let finish = await beginCreate('stubborn');
    // Its writes overlap, so that even on a busy machine it is never quiet.
    async function work() {
      while (!stop.signal.aborted) {
        const next = await beginCreate('stubborn');
        await finish();
        finish = next;
      }
      await finish();
    }
    const [error] = await Promise.all([failureOf(sandbox.reset()).finally(() => stop.abort()), work()]);
    expect(error.message).to.include('keeps writing configmaps/default/stubborn');
    expect(error.hint).to.include('snapshot()');
  });

  it('also takes back a write that was under way when it began', async () => {
    const finish = await beginCreate('slow');
    const resetting = sandbox.reset();
    await waitAtMost(500, resetting);
    expect(await finish()).to.equal(201);
    await resetting;
    expect((await clientOf(sandbox.kubeconfigPath).get(`${configMaps('default')}/slow`)).status).to.equal(
      404,
    );
  });

  it("leaves a proxy's webhooks to their proxy, and removes any other", async () => {
    const hooks = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
    const names = async () => (await api.get(hooks)).body.items.map(({ metadata }: any) => metadata.name);
    await api.create(hooks, { metadata: { name: 'proxys', labels: { [REGISTERED_WEBHOOKS]: 'true' } } });
    await api.create(hooks, { metadata: { name: 'other' } });
    await sandbox.reset();
    expect(await names()).to.deep.equal(['proxys']);
    await sandbox.snapshot();
    await api.delete(`${hooks}/proxys`);
    await sandbox.reset();
    expect(await names()).to.deep.equal([]);
  });

  it('can be asked for by whoever has joined, and ends an outage', async () => {
    const joined = await joinSandbox(sandbox.kubeconfigPath);
    await direct().apply(configMap('added'));
    await joined.disconnect('c-m-sandbox');
    expect((await api.get(configMaps('default'))).status).to.equal(500);
    await joined.expireToken();
    await joined.reset();
    expect((await api.get(`${configMaps('default')}/added`)).status).to.equal(404);
    expect(await failureOf(joined.disconnect('c-m-none'))).to.include({ code: 'INVALID_OPTION' });
    for (const path of [join(tempFolder(), 'config'), undefined as any])
      expect((await failureOf(joinSandbox(path))).message).to.include('no sandbox runs');
  });

  // It moves the baseline, so it comes last.
  it('returns to a snapshot, with its Pods, and takes back a deletion that has begun', async () => {
    await direct().apply([deployment('base', 'default'), greeting({ name: 'held', ...HELD })]);
    await proxy.cluster('local').direct.apply(configMap('managed'));
    await available('base', 'default');
    await (await joinSandbox(sandbox.kubeconfigPath)).snapshot();
    const before = await contents();
    expect(before.filter((line) => line.startsWith('base-'))).to.have.lengthOf(3);

    await api.delete(`${greetings('default')}/held`);
    await direct().apply([configMap('added'), configMap('changed', { a: '3' })]);
    await sandbox.reset();
    expect(await contents()).to.deep.equal(before);
    expect((await clientOf(proxy.kubeconfigPath, 1).get(`${configMaps('default')}/managed`)).status).to.equal(
      200,
    );
  });
});
