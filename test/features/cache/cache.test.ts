import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { WebSocket } from 'ws';
import { type ProxyOptions, startProxy, startSandbox } from '../../../src/index.js';
import { afterTest, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { configFor, save, startFarEnd } from '../../support/far-end.js';
import { keptLog } from '../../support/log.js';
import { CRDS, OPERATOR } from '../../support/operator.js';
import { clientOf, configMap, configMaps, endpointOf } from '../../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../../support/sandbox.js';
import { rolesIn, rule } from '../rbac/support.js';
import { rewriteTogether } from './etcd.js';
import {
  AS_PROTOBUF,
  cachingProxy,
  eventually,
  frameReader,
  type Headers,
  linkTo,
  newUser,
  newWidgetKind,
  openWebSocket,
  openWhenReady,
  read,
  STREAM,
  uniqueName,
} from './support.js';

const EAST = 'c-m-east';
/** It has WatchList. */
const WEST = 'c-m-west';
const OBJECT_BYTES = 40_000;

const noise = () => randomBytes((OBJECT_BYTES * 3) / 4).toString('base64');
const names = (list: { json(): any }) => list.json().items.map((item: any) => item.metadata.name);

/** A new namespace's ConfigMaps `map-0` and so on, which gzip cannot do much about. */
async function newCollection(context: string, count: number, { isApplied = false } = {}) {
  const path = configMaps(await newNamespace(context));
  for (let index = 0; index < count; index++) {
    const data = { text: noise() };
    const annotations = isApplied ? { 'kubectl.kubernetes.io/last-applied-configuration': data.text } : {};
    await direct(context).create(path, { metadata: { name: `map-${index}`, annotations }, data });
  }
  return path;
}

describe('the cache', () => {
  describe('on the link', () => {
    async function countingProxy(context: string, options?: ProxyOptions) {
      const { link, kubeconfig } = await linkTo(context);
      const started = await cachingProxy(context, { kubeconfig, ...options });
      /** In objects' worth. */
      const crossed = () => Math.round(link.takeCounts().down / OBJECT_BYTES);
      return { ...started, crossed };
    }

    it('fetches only what changed, also after a list that came zipped', async () => {
      const path = await newCollection(EAST, 12);
      // More than a Buffer can hold on Node 20.
      const { list, crossed } = await countingProxy(EAST, { cacheSize: '16Gi' });
      const first = await list(path, { 'accept-encoding': 'gzip' });
      expect([first.isWarm, first.headers['content-encoding']]).to.eql([false, 'gzip']);
      await direct(EAST).patch(`${path}/map-3`, { data: { text: noise() } });
      await direct(EAST).delete(`${path}/map-4`);
      crossed();
      const second = await list(path);
      expect([second.isWarm, crossed()]).to.eql([true, 1]);
      expect(second.json().items).to.eql((await direct(EAST).get(path)).body.items);
    });

    it("zips a far cluster's first list for a client that does not ask for that, and keeps it", async () => {
      const path = configMaps(await newNamespace(EAST));
      await direct(EAST).create(path, configMap('wordy', { text: 'word '.repeat(100_000) }));
      const { link, kubeconfig } = await linkTo(EAST, 10_000, 30);
      const { list } = await cachingProxy(EAST, { kubeconfig });
      await list('/version');
      link.takeCounts();
      const first = await list(path);
      expect(link.takeCounts().down).to.be.below(100_000);
      expect([first.headers['content-encoding'], first.json().items]).to.eql([
        undefined,
        (await direct(EAST).get(path)).body.items,
      ]);
      expect((await list(path)).isWarm).to.equal(true);
    });

    it('fetches nothing that a watch has brought', async () => {
      const path = await newCollection(EAST, 4);
      const { api, list, crossed } = await countingProxy(EAST);
      const { resourceVersion } = (await list(path)).json().metadata;
      const framesUntil = frameReader(
        await openWhenReady(api, `${path}?watch=1&resourceVersion=${resourceVersion}`),
      );
      await direct(EAST).patch(`${path}/map-0`, { data: { text: noise() } });
      await direct(EAST).create(path, configMap('newcomer', { text: noise() }));
      await framesUntil('newcomer');
      crossed();
      expect([(await list(path)).isWarm, crossed()]).to.eql([true, 0]);
    });

    it('fetches only what a watch over WebSocket has not brought, for the next such watch', async () => {
      const path = await newCollection(WEST, 6);
      const { proxy, wasWarm, crossed } = await countingProxy(WEST);
      const open = () => openWebSocket(proxy.kubeconfigPath, `${path}?${STREAM}`);
      const first = await open();
      await first.framesUntil('initial-events-end');
      // Its length takes eight bytes to state.
      await direct(WEST).create(path, configMap('newcomer', { text: noise() + noise() }));
      await first.framesUntil('newcomer');
      first.socket.terminate();
      crossed();
      await direct(WEST).patch(`${path}/map-0`, { data: { text: noise() } });

      const second = await open();
      const added = (await second.framesUntil('initial-events-end')).slice(0, -1);
      expect([wasWarm(), crossed()]).to.eql([true, 1]);
      expect(added.map((frame) => JSON.parse(String(frame)).object.data)).to.eql(
        (await direct(WEST).get(path)).body.items.map(({ data }: any) => data),
      );
      // Only the server answers a ping, so this is its own WebSocket.
      second.socket.ping();
      await once(second.socket, 'pong');
    });

    it('fetches an OpenAPI document again only when it has changed', async () => {
      const { list, crossed } = await countingProxy(EAST);
      const core = '/openapi/v3/api/v1';
      const forms: [string, Headers?][] = [
        [core],
        [core, { accept: 'application/com.github.proto-openapi.spec.v3@v1.0+protobuf' }],
      ];
      for (const [path, headers] of forms) {
        const cold = await list(path, headers);
        crossed();
        const warm = await list(path, headers);
        expect([cold.isWarm, warm.isWarm, warm.status, crossed()]).to.eql([false, true, 200, 0]);
        expect(warm.headers).to.have.all.keys(Object.keys(cold.headers));
        expect(warm.bytes.equals(cold.bytes)).to.equal(true);
        expect((await list(path, { ...headers, 'if-none-match': cold.headers.etag! })).status).to.equal(304);
      }
      const stranger = { 'impersonate-user': 'system:anonymous' };
      expect((await list(core, stranger)).status).to.equal(403);

      const { root, addDefault } = await newWidgetKind(EAST);
      const widgets = () => list(`/openapi/v3${root}`, { 'accept-encoding': 'gzip' });
      await eventually('its document is warm', async () => (await widgets()).isWarm);
      await addDefault('colour');
      await eventually('it shows the change', async () => (await widgets()).bytes.includes('"colour"'));
      const again = await widgets();
      expect([again.isWarm, again.bytes.includes('"colour"')]).to.eql([true, true]);
    });

    it("leaves out kubectl's annotations where the server has WatchList", async () => {
      const path = await newCollection(WEST, 12, { isApplied: true });
      // The smallest object is fetched again, for its UID.
      await direct(WEST).create(path, configMap('a-small-one'));
      const { api, list, crossed, wasWarm } = await countingProxy(WEST);
      const stream = async () =>
        frameReader(await openWhenReady(api, `${path}?${STREAM}`))('initial-events-end');
      await list(path);
      const cold = await stream();
      crossed();
      const page = await list(`${path}?limit=7`);
      const rest = await list(`${path}?limit=7&continue=${page.json().metadata.continue}`);
      const warm = await stream();
      expect([page.isWarm, rest.isWarm, wasWarm(), crossed()]).to.eql([true, true, true, 0]);
      const anyVersion = (frames: Buffer[]) =>
        frames.join('').replace(/"resourceVersion":"\d+"(?=.*-end")/, '');
      expect(anyVersion(warm)).to.equal(anyVersion(cold));
    });
  });

  it('sees a write at the next read, and serves a page whose list began cold', async () => {
    const path = await newCollection(EAST, 3);
    const { api, list } = await cachingProxy(EAST);
    const { metadata } = (await list(`${path}?limit=1`)).json();
    await list(path);
    await api.delete(`${path}/map-1`);
    const [now, then] = [await list(path), await list(`${path}?continue=${metadata.continue}`)];
    expect([now.isWarm, names(now), names(then)]).to.eql([true, ['map-0', 'map-2'], ['map-1', 'map-2']]);
  });

  it('asks for a changed object in its own namespace, though a table names none', async () => {
    const run = uniqueName('run');
    const path = configMaps(await newNamespace(WEST));
    const annotations = { applied: 'x'.repeat(200_000) };
    for (const name of ['a', run])
      await direct(WEST).create(path, { metadata: { name, labels: { run }, annotations } });
    const { list } = await cachingProxy(WEST);
    const everywhere = `/api/v1/configmaps?labelSelector=run%3D${run}`;
    await list(everywhere);
    await direct(WEST).patch(`${path}/${run}`, { data: { a: 'new' } });
    const answer = await list(everywhere);
    expect([answer.isWarm, answer.json().items[1].data]).to.eql([true, { a: 'new' }]);
    const lookUps = (await sharedSandbox())
      .auditEvents(WEST)
      .filter(
        ({ stage, requestURI }) =>
          stage === 'RequestReceived' && requestURI.includes(`metadata.name%3D${run}`),
      );
    expect(lookUps.map(({ requestURI }) => requestURI.split('?')[0])).to.eql([path]);
  });

  it('tells apart objects of one name that etcd wrote in one revision', async () => {
    const run = uniqueName('run');
    const namespaces = [await newNamespace(WEST), await newNamespace(WEST)];
    // With so much metadata the cache would rather go by tables, which name no namespace.
    const metadata = { name: 'twin', labels: { run }, annotations: { applied: 'x'.repeat(200_000) } };
    for (const namespace of namespaces) await direct(WEST).create(configMaps(namespace), { metadata });
    const path = `/api/v1/configmaps?labelSelector=run%3D${run}`;
    const { list } = await cachingProxy(WEST);
    await list(path);
    await rewriteTogether(
      WEST,
      namespaces.map((namespace) => `configmaps/${namespace}/twin`),
    );
    const { items } = (await direct(WEST).get(path)).body;
    expect(items[0].metadata.resourceVersion).to.equal(items[1].metadata.resourceVersion);
    const answers = [await list(path), await list(path)];
    expect(answers.map((answer) => answer.json().items)).to.eql([items, items]);
    expect(answers[1]!.isWarm).to.equal(true);
  });

  it("gives none of a replaced cluster's objects, though the new one has the same names", async () => {
    const path = await newCollection(WEST, 8, { isApplied: true });
    await direct(EAST).create('/api/v1/namespaces', { metadata: { name: path.split('/')[4] } });
    for (const name of names(await read(direct(WEST), path)))
      await direct(EAST).create(path, configMap(name));
    // On so slow a link the cache goes by tables, which name no UID.
    const { list } = await cachingProxy(WEST, { kubeconfig: (await linkTo(WEST, 1.5)).kubeconfig });
    await list(`${path}?resourceVersion=0`);
    const { changeCluster, apiServer } = await sharedSandbox();
    changeCluster(WEST, { backend: apiServer(EAST) });
    const uids = ({ items }: any) => items.map((item: any) => item.metadata.uid);
    const answer = await list(`${path}?resourceVersion=0`);
    expect(uids(answer.json())).to.eql(uids((await direct(EAST).get(path)).body));
  });

  it('refuses a user who lost the permission, and one who never had it', async () => {
    const path = await newCollection(EAST, 2);
    const user = await newUser(EAST, '', 'configmaps');
    const { list, proxy } = await cachingProxy(EAST, { as: user.name });
    await list(path);
    expect((await list(path)).isWarm).to.equal(true);
    await user.allow();
    const refused = await list(path);
    expect([refused.status, refused.json()]).to.eql([403, (await direct(EAST).get(path, user.headers)).body]);
    expect(proxy.calls().map(({ verb, status }) => `${verb} ${status}`)).to.eql([
      'list 200',
      'list 200',
      'list 403',
    ]);

    const open = await cachingProxy(EAST);
    await open.list(path);
    expect((await open.list(path, { 'impersonate-user': 'stranger' })).status).to.equal(403);
  });

  it('shows the record and the RBAC report the call that was made, and none of its own', async () => {
    const path = await newCollection(WEST, 8, { isApplied: true });
    const [record, rbacOut] = [join(tempFolder(), 'calls.jsonl'), join(tempFolder(), 'role.yaml')];
    const { list, proxy } = await cachingProxy(WEST, { record, rbacOut });
    await list(path);
    await list(path);
    await proxy.close();
    const calls = readFileSync(record, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(calls.map(({ verb, cached }) => `${verb} ${cached}`)).to.eql(['list false', 'list true']);
    expect(rolesIn(rbacOut).flatMap(({ rules }) => rules)).to.eql([rule('', 'configmaps', 'list')]);
  });

  it('lets a fault hit a list that would be warm', async () => {
    const path = await newCollection(EAST, 2);
    const { list, proxy } = await cachingProxy(EAST);
    await list(path);
    proxy.addFault('status=500,verb=list,times=1');
    expect([(await list(path)).status, (await list(path)).isWarm]).to.eql([500, true]);
  });

  it('lets a fault cut a quiet watch that began warm', async () => {
    const stream = `${await newCollection(WEST, 1)}?${STREAM}`;
    const { api, proxy, wasWarm } = await cachingProxy(WEST);
    await frameReader(await openWhenReady(api, stream))('initial-events-end');
    const framesUntil = frameReader(await openWhenReady(api, stream));
    await framesUntil('initial-events-end');
    expect(wasWarm()).to.equal(true);
    proxy.addFault('cut,verb=watch');
    expect(await framesUntil('never').catch(({ code }) => code)).to.equal('ECONNRESET');
  });

  it('passes through a WebSocket in protobuf, and one with a subprotocol', async () => {
    const stream = `${await newCollection(WEST, 1)}?${STREAM}`;
    const { api, proxy, wasWarm } = await cachingProxy(WEST);
    const { url, ca, token } = endpointOf(proxy.kubeconfigPath);
    for (const [accept, protocols] of [
      [AS_PROTOBUF, []],
      [{}, ['v1.example.com']],
    ] as const) {
      await frameReader(await openWhenReady(api, stream, accept))('initial-events-end');
      const headers = { authorization: `Bearer ${token}`, ...accept };
      const socket = new WebSocket(url + stream, [...protocols], { ca, headers, origin: url });
      afterTest(() => socket.terminate());
      expect(String((await once(socket, 'message'))[0])).to.include('map-0');
      expect(wasWarm()).to.equal(false);
    }
  });

  it('stops asking a server that answers with whole objects when asked for metadata', async () => {
    const far = await startFarEnd();
    const items = [{ metadata: { name: 'one', uid: '1', resourceVersion: '1' } }];
    const whole = { kind: 'NodeList', apiVersion: 'v1', metadata: { resourceVersion: '1' }, items };
    far.answer = ({ url }, response) =>
      response.end(JSON.stringify(url === '/version' ? { gitVersion: 'v1.34.3' } : whole));
    const proxy = closeAfterTest(await startProxy({ kubeconfig: save(configFor(far.origin)), cache: true }));
    const api = clientOf(proxy.kubeconfigPath);
    for (let restart = 0; restart < 4; restart++) expect((await api.get('/api/v1/nodes')).body).to.eql(whole);
    expect(far.seen.filter(({ url }) => url === '/api/v1/nodes')).to.have.length(5);
  });

  it('passes through what it does not understand in full', async () => {
    const path = await newCollection(EAST, 2);
    const { list } = await cachingProxy(EAST);
    const as = (kind: string) => ({
      accept: `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`,
    });
    const calls = [
      [path, as('Table')],
      [path, as('PartialObjectMetadataList')],
      [path, { accept: 'application/yaml' }],
      [path, { accept: '*/*, application/yaml' }],
      [path, { 'user-agent': 'curl/8.5.0' }],
      [`${path}?pretty=true`],
      [`${path}?limit=1&limit=2`],
      [`${path}?limit=many`],
      [`${path}?labelSelector=a;b`],
      [`${path}?resourceVersionMatch=Exact`],
      [`${path}?continue=nonsense`],
      [`${path}?sendInitialEvents=true`],
      [`${path}?timeout=soon`],
      ['/api/v1/componentstatuses'],
    ] as const;
    await list(path);
    for (const [target, headers] of calls) {
      const own = await read(direct(EAST), target, headers);
      for (const answer of [await list(target, headers), await list(target, headers)])
        expect([answer.isWarm, answer.status, answer.headers['content-type']], target).to.eql([
          false,
          own.status,
          own.headers['content-type'],
        ]);
    }
    expect((await list(path)).isWarm).to.equal(true);
  });

  it('lets a watch over WebSocket go on from a warm list', async () => {
    const path = await newCollection(EAST, 2);
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const proxy = closeAfterTest(await startProxy({ kubeconfig, cache: true, secure: false }));
    const list = async (): Promise<any> => (await fetch(proxy.cluster().url + path)).json();
    await list();
    const { resourceVersion } = (await list()).metadata;
    expect(proxy.calls().at(-1)!.cached).to.equal(true);
    await direct(EAST).delete(`${path}/map-1`);
    const socket = new WebSocket(
      `${proxy.cluster().url}${path}?watch=true&resourceVersion=${resourceVersion}`,
      { origin: proxy.cluster().url },
    );
    afterTest(() => socket.terminate());
    const { type, object } = JSON.parse((await once(socket, 'message'))[0]);
    expect([type, object.metadata.name]).to.eql(['DELETED', 'map-1']);
  });

  describe('of custom resources', () => {
    async function widgetsWithOne() {
      const kind = await newWidgetKind(EAST);
      const namespace = await newNamespace();
      const path = `${kind.root}/namespaces/${namespace}/widgets`;
      await direct(EAST).create(path, { ...kind.type, metadata: { name: 'one' } });
      return { ...kind, path };
    }

    it('shows a new default, which changes no resourceVersion, and is then warm again', async () => {
      const { path, crdPath, addDefault } = await widgetsWithOne();
      const user = await newUser(EAST, path.split('/')[2]!, 'widgets');
      const { list } = await cachingProxy(EAST, { as: user.name });
      await list(path, AS_PROTOBUF);
      expect((await list(path, AS_PROTOBUF)).isWarm).to.equal(true);
      await direct(EAST).patch(crdPath, { metadata: { labels: { team: 'a' } } });
      expect((await list(path, AS_PROTOBUF)).isWarm, 'its spec is the same').to.equal(true);
      await addDefault('colour');
      let answer = await list(path, AS_PROTOBUF);
      await eventually('it is warm again', async () => (answer = await list(path, AS_PROTOBUF)).isWarm);
      expect(answer.json().items[0].colour).to.equal('red');
    });

    it("shows the newest default after a sandbox's reset, where the CRD's generation repeats", async () => {
      const sandbox = closeAfterTest(
        await startSandbox({ crds: `${OPERATOR}/crd.yaml`, apply: `${OPERATOR}/sample.yaml` }),
      );
      const { api, list } = await cachingProxy('c-m-sandbox', { kubeconfig: sandbox.kubeconfigPath });
      const crdPath = `${CRDS}/greetings.kdevproxy.example`;
      const path = '/apis/kdevproxy.example/v1/greetings';
      for (const colour of ['red', 'blue']) {
        const { versions } = (await api.get(crdPath)).body.spec;
        versions[0].schema.openAPIV3Schema.properties.spec.properties.colour = {
          type: 'string',
          default: colour,
        };
        expect((await api.patch(crdPath, { spec: { versions } })).body.metadata.generation).to.equal(2);
        // The cache leaves indented JSON to the server.
        await eventually('the server applies it', async () =>
          (await list(`${path}?pretty=true`)).bytes.includes(colour),
        );
        let answer = await list(path);
        await eventually('it is warm', async () => (answer = await list(path)).isWarm);
        expect(answer.json().items[0].spec.colour).to.equal(colour);
        await sandbox.reset();
      }
    });

    it('passes through a version that a webhook may convert', async () => {
      const { path, crdPath, version } = await widgetsWithOne();
      const setVersions = (versions: object[], more = {}) =>
        direct(EAST).patch(crdPath, { spec: { versions, ...more } });
      // With nothing stored as v2, the server lists v1 without calling it.
      const webhook = {
        conversionReviewVersions: ['v1'],
        clientConfig: { service: { namespace: 'none', name: 'none' } },
      };
      await setVersions([
        { ...version('v1'), storage: false },
        { ...version('v2'), storage: true },
      ]);
      const changed = await setVersions([version('v1'), version('v2')], {
        conversion: { strategy: 'Webhook', webhook },
      });
      expect(changed.body.status.storedVersions).to.eql(['v1', 'v2']);
      const { logger, lines } = keptLog({ debug: true });
      const { list } = await cachingProxy(EAST, { logger });
      await eventually(
        'it says why',
        async () => (await list(path)).status === 200 && lines.join().includes('a webhook converts'),
      );
      expect((await list(path)).isWarm).to.equal(false);
    });
  });

  describe('and its bound', () => {
    it('passes through a list that does not fit, says so once, and keeps what does', async () => {
      const [small, large] = [await newCollection(EAST, 1), await newCollection(EAST, 6)];
      const { list, log } = await cachingProxy(EAST, { cacheSize: '200Ki' });
      const answers = [];
      for (const path of [large, large, small, large, small]) answers.push(await list(path));
      expect(answers.map((answer) => [answer.isWarm, names(answer).length])).to.eql([
        [false, 6],
        [false, 6],
        [false, 1],
        [false, 6],
        [true, 1],
      ]);
      expect(log.filter((line) => line.includes('raise --cache-size'))).to.have.length(1);
    });

    it('keeps a list that fits once but not twice, when all of it has changed', async () => {
      const path = await newCollection(EAST, 3);
      const { list, log } = await cachingProxy(EAST, { cacheSize: 5 * OBJECT_BYTES });
      for (const name of names(await list(path)))
        await direct(EAST).patch(`${path}/${name}`, { data: { text: noise() } });
      expect([(await list(path)).isWarm, (await list(path)).isWarm]).to.eql([false, true]);
      expect(log.join()).not.to.include('--cache-size');
    });

    it('forgets the list that was used longest ago', async () => {
      const [one, two, three] = [
        await newCollection(EAST, 2),
        await newCollection(EAST, 2),
        await newCollection(EAST, 2),
      ];
      const { list } = await cachingProxy(EAST, { cacheSize: 5 * OBJECT_BYTES });
      const warmth = [];
      for (const path of [one, two, one, three, one, two]) warmth.push((await list(path)).isWarm);
      expect(warmth).to.eql([false, false, true, false, true, false]);
    });

    for (const cacheSize of ['lots', '512MB', '512m', '-1Gi', '', '1e30']) {
      it(`refuses the size ${JSON.stringify(cacheSize)}`, async () => {
        const error = await startProxy({ cacheSize }).catch((failure) => failure);
        expect([error.code, error.hint]).to.eql(['INVALID_OPTION', 'Give a size such as 512Mi or 2Gi.']);
      });
    }
  });

  it('forgets all when the cluster was out of reach', async () => {
    const path = await newCollection(EAST, 2);
    const { list } = await cachingProxy(EAST);
    const sandbox = await sharedSandbox();
    await list(path);
    await sandbox.stopFront();
    expect((await list(path)).status).to.equal(502);
    await sandbox.startFront();
    expect([(await list(path)).isWarm, (await list(path)).isWarm]).to.eql([false, true]);
  });

  it('forgets a list for which a gateway had only an error', async () => {
    const path = await newCollection(EAST, 2);
    const { list } = await cachingProxy(EAST);
    const { changeCluster } = await sharedSandbox();
    await list(path);
    changeCluster(EAST, { state: 'not-provisioned' });
    expect((await list(path)).status).to.equal(503);
    changeCluster(EAST, { state: 'active' });
    expect([(await list(path)).isWarm, (await list(path)).isWarm]).to.eql([false, true]);
  });

  it('is off for a proxy that runs no operator', async () => {
    const path = await newCollection(EAST, 1);
    const { list } = await cachingProxy(EAST, { cache: undefined });
    expect([(await list(path)).isWarm, (await list(path)).isWarm]).to.eql([false, false]);
  });
});
