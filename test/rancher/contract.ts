// All that kdevproxy assumes of Rancher. Each test states the answer that we rely on, and what we make of it.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { WebSocket } from 'ws';
import { identifyClusters, listClusters, type ProxyOptions } from '../../src/index.js';
import { afterTest } from '../support/cleanup.js';
import { eventually, failureOf, save } from '../support/far-end.js';
import { skip } from '../support/programs.js';
import { configMap, configMaps } from '../support/proxied.js';
import { newName, type TestRancher } from './target.js';

type Client = TestRancher['downstream'];

const MAPS = configMaps('default');
const ACCOUNTS = '/api/v1/namespaces/default/serviceaccounts';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';

const uidAt = async (client: Client) =>
  (await client.get('/api/v1/namespaces/kube-system')).body.metadata.uid;
const watchOf = (name: string) => `${MAPS}?watch=true&fieldSelector=metadata.name%3D${name}`;
const firstEvent = async (watch: IncomingMessage) =>
  JSON.parse((await once(createInterface(watch), 'line'))[0]);

async function whoAmI(client: Client, headers = {}) {
  const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const { body } = await client.send(
    'POST',
    '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    review,
    headers,
  );
  return body.status?.userInfo;
}

export function describeContract(open: () => Promise<TestRancher>): void {
  let rancher: TestRancher;
  before(async () => void (rancher = await open()));

  const refusal = (options: ProxyOptions) => failureOf(rancher.proxy(options));
  const withToken = (token: string, url?: string) => rancher.kubeconfigFor(url, { token });

  async function openWatch(client: Client, name: string) {
    const watch = await client.open('GET', watchOf(name));
    afterTest(() => watch.destroy());
    expect(watch.statusCode).to.equal(200);
    return watch;
  }

  describe('paths', () => {
    for (const route of ['clusters', 'proxy']) {
      const needRoute = async (context: Mocha.Context) => {
        const answer = await rancher.management.get(`/k8s/${route}/${rancher.id}/version`);
        if (route === 'proxy' && !answer.body.gitVersion) skip(context, '/k8s/proxy came with Rancher 2.14');
      };

      it(`a write under /k8s/${route}/ID lands downstream, and not on the management cluster`, async function () {
        await needRoute(this);
        const kubeconfig = rancher.kubeconfigFor(`${rancher.root}/k8s/${route}/${rancher.id}`);
        const name = newName();
        await rancher.create((await rancher.proxy({ kubeconfig })).api, MAPS, configMap(name));
        expect((await rancher.downstream.get(`${MAPS}/${name}`)).status).to.equal(200);
        expect((await rancher.management.get(`${MAPS}/${name}`)).status).to.equal(404);
        expect((await listClusters({ kubeconfig })).map(({ id }) => id)).to.include(rancher.id);
      });

      it(`/k8s/${route}/local is the management cluster, and is refused`, async function () {
        await needRoute(this);
        const url = `${rancher.root}/k8s/${route}/local`;
        expect(await uidAt(rancher.clientAt(url))).to.equal(await uidAt(rancher.management));
        expect((await refusal({ kubeconfig: rancher.kubeconfigFor(url) })).code).to.equal(
          'MANAGEMENT_CLUSTER',
        );
      });
    }

    it('the root takes the same token, is another cluster, and is refused', async () => {
      expect(await uidAt(rancher.management)).to.not.equal(await uidAt(rancher.downstream));
      const kubeconfig = rancher.kubeconfigFor(rancher.root);
      expect((await refusal({ kubeconfig })).code).to.equal('MANAGEMENT_CLUSTER');
    });

    it("every answer has Rancher's header, and only an API server's has an Audit-Id", async () => {
      const { downstream, management } = rancher;
      const calls = [
        [downstream, '/version', true],
        [downstream, '/v3/clusters', true],
        [management, '/version', true],
        [management, '/v3/clusters', false],
        [management, '/k8s/clusters/local/v3/clusters', false],
        [management, '/k8s/clusters/c-m-none/version', false],
      ] as const;
      for (const [client, path, isApiServer] of calls) {
        const { headers } = await client.get(path);
        expect([headers['x-api-cattle-auth'], 'audit-id' in headers], path).to.eql(['true', isApiServer]);
      }
    });

    it('the management cluster redirects /api and /apis, also through us, and discovery copes', async () => {
      for (const path of ['', '/k8s/clusters/local']) {
        const kubeconfig = rancher.kubeconfigFor(rancher.root + path);
        const { api } = await rancher.proxy({ kubeconfig, allowManagement: true });
        for (const client of [rancher.clientAt(rancher.root + path), api]) {
          for (const top of ['/api', '/apis']) {
            const { status, headers } = await client.get(`${top}?timeout=32s`);
            expect([status, headers.location]).to.eql([307, `${top}/?timeout=32s`]);
            expect((await client.get(headers.location!)).status).to.equal(200);
          }
        }
        const name = newName();
        const { metadata } = await rancher.create(rancher.management, MAPS, configMap(name));
        const owned = await rancher.proxy({
          kubeconfig,
          allowManagement: true,
          owner: `cm/${name}`,
          namespace: 'default',
        });
        const dependent = await rancher.create(owned.api, MAPS, configMap(newName()));
        expect(dependent.metadata.ownerReferences[0].uid).to.equal(metadata.uid);
      }
      expect((await rancher.downstream.get('/apis')).status).to.equal(200);
    });

    it('without a login the root shows its version and no objects, and is still refused', async () => {
      const nobody = rancher.clientAt(rancher.root, '');
      const { status, headers } = await nobody.get('/version');
      expect([status, headers['x-api-cattle-auth']]).to.eql([200, 'false']);
      expect((await nobody.get(MAPS)).status).to.equal(401);
      expect((await rancher.clientAt(rancher.server, '').get('/version')).status).to.equal(403);
      expect((await refusal({ kubeconfig: rancher.kubeconfigFor(rancher.root, {}) })).code).to.equal(
        'MANAGEMENT_CLUSTER',
      );
    });

    it('a proxy behind ours may use a downstream cluster, but not the management cluster', async () => {
      const outer = await rancher.proxy();
      const inner = await rancher.proxy({ kubeconfig: outer.proxy.kubeconfigPath });
      expect(await uidAt(inner.api)).to.equal(await uidAt(rancher.downstream));
      for (const path of ['', '/k8s/clusters/local']) {
        const kubeconfig = rancher.kubeconfigFor(rancher.root + path);
        const { proxy } = await rancher.proxy({ kubeconfig, allowManagement: true });
        expect((await refusal({ kubeconfig: proxy.kubeconfigPath })).code).to.equal('MANAGEMENT_CLUSTER');
      }
    });

    it('an unknown cluster is a 404 for an administrator', async () => {
      const kubeconfig = rancher.kubeconfigFor(`${rancher.root}/k8s/clusters/c-m-none`);
      const { status, message } = await refusal({ kubeconfig });
      expect(status).to.equal(404);
      expect(message).to.match(/does not know this cluster$/);
    });
  });

  describe('the list of clusters', () => {
    it('has the management cluster and ours, which its id and its name lead to', async () => {
      const { id, name } = rancher;
      const kubeconfig = rancher.kubeconfigFor(rancher.root);
      const listed = await listClusters({ kubeconfig });
      expect(listed).to.deep.include({ id, name, state: 'active', internal: false });
      expect(listed.filter(({ internal }) => internal).map((each) => each.id)).to.eql(['local']);
      for (const rancherCluster of [id, name]) {
        const [found] = await identifyClusters({ kubeconfig, rancherCluster });
        expect(found).to.include({ server: rancher.server, uid: await uidAt(rancher.downstream) });
      }
    });

    it('goes on with the query of `pagination.next`', async () => {
      const first = (await rancher.management.get('/v3/clusters?limit=1')).body;
      const second = (await rancher.management.get(`/v3/clusters${new URL(first.pagination.next).search}`))
        .body;
      expect([first.data.length, second.data.length]).to.eql([1, 1]);
      expect(second.data[0].id).to.not.equal(first.data[0].id);
    });
  });

  describe('tokens', () => {
    async function expectRefused(token: string) {
      const client = rancher.clientAt(rancher.server, token);
      await eventually(async () => (await client.get('/version')).status !== 200);
      const { status, headers, body } = await client.get('/version');
      expect([status, headers['x-api-cattle-auth'], headers['audit-id']]).to.eql([403, 'false', undefined]);
      expect(JSON.parse(body).Message).to.include('system:unauthenticated');
      for (const path of ['/v3/clusters', '/version']) {
        expect((await rancher.clientAt(rancher.root, token).get(path)).status, path).to.equal(401);
      }
      const { code, message } = await refusal({ kubeconfig: withToken(token) });
      expect([code, message.includes('expired or was revoked')]).to.eql(['LOGIN_FAILED', true]);
    }

    it('an expired one gets 403 downstream and 401 at the root', async () => {
      await expectRefused((await rancher.newToken({ ttl: 1000 })).token);
    });

    it('a deleted one gets the same, its watch goes on, and a running proxy takes the next', async () => {
      const { id, token } = await rancher.newToken();
      const kubeconfig = withToken(token);
      const { api, log } = await rancher.proxy({ kubeconfig });
      const name = newName();
      const watch = await openWatch(api, name);
      expect((await rancher.management.delete(`/v3/tokens/${id}`)).status).to.equal(204);
      await expectRefused(token);
      expect((await api.get(MAPS)).status).to.equal(403);
      expect(log.join('\n')).to.include('expired or was revoked');

      save(readFileSync(withToken((await rancher.newToken()).token), 'utf8'), kubeconfig);
      await eventually(async () => (await api.get(MAPS)).status === 200);
      await rancher.create(rancher.downstream, MAPS, configMap(name));
      expect((await firstEvent(watch)).type).to.equal('ADDED');
    });

    it('a scoped one reaches its cluster by id, but cannot list', async () => {
      const { id, name } = rancher;
      const { token } = await rancher.newToken({ clusterId: id });
      const { api } = await rancher.proxy({ kubeconfig: withToken(token, rancher.root), rancherCluster: id });
      expect(await uidAt(api)).to.equal(await uidAt(rancher.downstream));
      expect((await rancher.clientAt(rancher.root, token).get('/api/v1')).status).to.equal(401);

      const kubeconfig = withToken(token);
      const rancherCluster = name === id ? 'a-name' : name;
      for (const { message, hint } of [
        await failureOf(listClusters({ kubeconfig })),
        await refusal({ kubeconfig, rancherCluster }),
      ]) {
        expect(message).to.include(`scoped to the cluster ${id}`);
        expect(hint).to.include(`--rancher-cluster ${id}`);
      }
    });

    it('a kubeconfig that Rancher generated works as it is', async () => {
      const { body } = await rancher.management.create(
        `/v3/clusters/${rancher.id}?action=generateKubeconfig`,
        {},
      );
      afterTest(() => rancher.management.delete(`/v3/tokens/${/token: "([^:]+)/.exec(body.config)?.[1]}`));
      const { proxy, api } = await rancher.proxy({ kubeconfig: save(body.config) });
      expect(proxy.cluster().context).to.equal(rancher.name);
      expect(await uidAt(api)).to.equal(await uidAt(rancher.downstream));
    });
  });

  describe('streams', () => {
    // Rancher's own listener has only HTTP/1.1. An ingress in front of it may add HTTP/2.
    it('many watches at once each get their event, whichever version of HTTP is on offer', async () => {
      const { api } = await rancher.proxy();
      const name = newName();
      const watches = await Promise.all(Array.from({ length: 30 }, () => openWatch(api, name)));
      await rancher.create(api, MAPS, configMap(name));
      for (const event of await Promise.all(watches.map(firstEvent)))
        expect(event.object.metadata.name).to.equal(name);
    });

    it("a quiet watch's head comes at once, each event as it happens, and its time-out is a clean end", async () => {
      const { api } = await rancher.proxy();
      const name = newName();
      const watch = await openWatch(api, name);
      await rancher.create(rancher.downstream, MAPS, configMap(name));
      expect((await firstEvent(watch)).object.metadata.name).to.equal(name);
      expect(await text(await api.open('GET', `${watchOf(name)}&timeoutSeconds=1`))).to.include('"ADDED"');
    });

    it("a WebSocket is carried, and a refused one keeps the API server's answer", async () => {
      const { proxy } = await rancher.proxy({ secure: false, rejectPaths: '' });
      const { url } = proxy.cluster();
      const name = newName();
      await rancher.create(rancher.downstream, MAPS, configMap(name));
      const socket = new WebSocket(url + watchOf(name), { origin: url });
      afterTest(() => socket.terminate());
      expect(JSON.parse((await once(socket, 'message'))[0]).object.metadata.name).to.equal(name);

      const exec = new WebSocket(
        `${url}/api/v1/namespaces/default/pods/${name}/exec?stdout=true`,
        'v5.channel.k8s.io',
      );
      const [, refused] = await once(exec, 'unexpected-response');
      expect(JSON.parse(await text(refused))).to.include({ code: 404, message: `pods "${name}" not found` });
    });
  });

  describe('identity', () => {
    async function newAccount() {
      const name = newName();
      await rancher.create(rancher.downstream, ACCOUNTS, { metadata: { name } });
      return { name, user: `system:serviceaccount:default:${name}` };
    }

    it('a service account is impersonated downstream, and silently not on the management cluster', async () => {
      const { name, user } = await newAccount();
      const { api, log } = await rancher.proxy({ serviceAccount: `default/${name}` });
      expect(log.join('\n')).to.include(`running as ${user} by impersonation`);
      expect((await whoAmI(api)).username).to.equal(user);
      expect((await api.get(MAPS)).status).to.equal(403);
      const { username } = await whoAmI(rancher.management);
      expect(await whoAmI(rancher.management, { 'Impersonate-User': user })).to.include({ username });
    });

    it('a service account gains no groups, which stops the start', async () => {
      const { name } = await newAccount();
      const { code, message } = await refusal({ serviceAccount: `default/${name}`, asGroup: 'more' });
      expect([code, message.includes('does not see the group more')]).to.eql(['WRONG_IDENTITY', true]);
    });

    it('a service account that does not exist is a 500, and is named as the cause', async () => {
      for (const namespace of ['default', newName()]) {
        const headers = { 'Impersonate-User': `system:serviceaccount:${namespace}:absent` };
        expect((await rancher.downstream.get('/version', headers)).status).to.equal(500);
        const { code, message } = await refusal({ serviceAccount: `${namespace}/absent` });
        expect(code).to.equal('WRONG_IDENTITY');
        expect(message).to.include(`service account ${namespace}/absent does not exist`);
      }
    });

    it("one of Rancher's users who may use the cluster is impersonated", async () => {
      const name = newName();
      const metadata = { name };
      const rule = { apiGroups: ['management.cattle.io'], resources: ['clusters'], verbs: ['get'] };
      await rancher.configure('users', { kind: 'User', metadata });
      await rancher.create(rancher.management, `${RBAC}/clusterroles`, { metadata, rules: [rule] });
      const binding = {
        metadata,
        roleRef: { kind: 'ClusterRole', name },
        subjects: [{ kind: 'User', name }],
      };
      await rancher.create(rancher.management, `${RBAC}/clusterrolebindings`, binding);
      await eventually(() => whoAmI(rancher.downstream, { 'Impersonate-User': name }));

      const { api } = await rancher.proxy({ as: name });
      expect((await whoAmI(api)).username).to.equal(name);
      expect((await api.get(MAPS)).status).to.equal(403);
    });

    it("a service account's token is marked as not signed in, and only a 403 without an Audit-Id rejects it", async () => {
      const allowed = { kind: 'ClusterProxyConfig', metadata: { name: newName() }, enabled: true };
      await rancher.configure(`namespaces/${rancher.id}/clusterproxyconfigs`, allowed);
      const { name, user } = await newAccount();
      const { token } = (await rancher.downstream.create(`${ACCOUNTS}/${name}/token`, { spec: {} })).body
        .status;
      const client = rancher.clientAt(rancher.server, token);
      await eventually(async () => (await whoAmI(client))?.username === user);
      const marks = async () => {
        const { status, headers } = await client.get(MAPS);
        return [status, headers['x-api-cattle-auth'], 'audit-id' in headers];
      };
      expect(await marks()).to.eql([403, 'false', true]);

      const { api, log } = await rancher.proxy({ kubeconfig: withToken(token) });
      expect((await api.get(MAPS)).body.message).to.include(`"${user}" cannot list`);
      expect(log.join('\n')).to.not.include('expired');

      await rancher.downstream.delete(`${ACCOUNTS}/${name}`);
      await eventually(async () => !(await marks())[2]);
      expect(await marks()).to.eql([403, 'false', false]);
    });
  });

  describe('users who are not administrators', () => {
    for (const [role, readable] of [
      ['cluster-owner', { default: 200, 'kube-system': 200 }],
      ['project-owner', { default: 200, 'kube-system': 403 }],
      ['member', { default: 403, 'kube-system': 403 }],
    ] as const) {
      it(`a ${role} sees only its cluster and its namespaces, and may not impersonate a service account`, async function () {
        const token = await rancher.tokenOf(role);
        if (!token) return skip(this, `no token of a ${role} was given`);
        const client = rancher.clientAt(rancher.server, token);
        for (const [namespace, status] of Object.entries(readable))
          for (const path of [`/api/v1/namespaces/${namespace}`, configMaps(namespace)])
            expect((await client.get(path)).status, path).to.equal(status);
        const root = rancher.clientAt(rancher.root, token);
        expect((await root.get('/v3/clusters')).body.data.map(({ id }: any) => id)).to.eql([rancher.id]);
        expect((await root.get(MAPS)).status).to.equal(403);
        expect((await root.get('/k8s/clusters/c-m-none/version')).status).to.equal(403);

        const refused = await client.open('GET', '/version', undefined, {
          'Impersonate-User': 'system:serviceaccount:default:default',
        });
        expect([refused.statusCode, refused.headers['audit-id']]).to.eql([403, undefined]);
        expect(await text(refused)).to.include('not allowed to impersonate service account');
      });
    }
  });

  describe('sizes', () => {
    for (const [framing, headers] of Object.entries({
      'a length': {},
      chunks: { 'transfer-encoding': 'chunked' },
    })) {
      it(`a body with ${framing} passes up to 1 MiB, and gets a 500 past that`, async () => {
        const name = newName();
        const ofSize = (bytes: number) => Buffer.from(JSON.stringify(configMap(name)).padEnd(bytes));
        const { status, body } = await rancher.downstream.send('POST', MAPS, ofSize(2 ** 20 + 1), headers);
        expect([status, JSON.stringify(body).includes('request body too large')]).to.eql([500, true]);
        afterTest(() => rancher.downstream.delete(`${MAPS}/${name}`));
        expect((await rancher.downstream.send('POST', MAPS, ofSize(2 ** 20), headers)).status).to.equal(201);
      });
    }
  });

  // Last, because Rancher lists the cluster as unavailable for a while afterwards.
  describe('outages', () => {
    it('without its agent a cluster cuts its watches and answers 500, until the agent is back', async function () {
      const { agent, id } = rancher;
      if (!agent)
        return skip(this, 'KDEVPROXY_TEST_RANCHER_AGENT names no program that stops and starts the agent');
      // Rancher waits for the agent for up to 40 s before each answer.
      this.timeout(300_000);
      const { api, log } = await rancher.proxy();
      const outcome = text(await openWatch(api, newName())).then(
        () => 'ended',
        () => 'cut',
      );
      try {
        await agent.stop(id);
        expect(await outcome).to.equal('cut');
        const [answer, start] = await Promise.all([api.get(MAPS), refusal({})]);
        expect([answer.status, answer.body.includes('cluster agent disconnected')]).to.eql([500, true]);
        for (const said of [log.join('\n'), start.message]) expect(said).to.include('agent is disconnected');
        expect((await rancher.management.get('/version')).status).to.equal(200);
      } finally {
        await agent.start(id);
      }
      await eventually(async () => (await api.get(MAPS)).status === 200);
    });
  });
}
