import { once } from 'node:events';
import type { Socket } from 'node:net';
import { expect } from 'chai';
import { identifyClusters, type ProxyOptions, startProxy } from '../../../src/index.js';
import { failureOf } from '../../support/far-end.js';
import { configMap, configMaps, sandboxProxy, scripted } from '../../support/proxied.js';
import { direct, newNamespace, type SharedSandbox, sharedSandbox, uidOf } from '../../support/sandbox.js';

describe('guards on the cluster', () => {
  let sandbox: SharedSandbox;
  before(async () => void (sandbox = await sharedSandbox()));
  const refusal = (options: ProxyOptions) =>
    failureOf(startProxy({ kubeconfig: sandbox.kubeconfigPath, ...options }));

  describe("Rancher's management cluster", () => {
    for (const path of ['', '/', '/k8s/clusters/local', '/k8s/clusters/local/', '/k8s/clusters/%6Cocal']) {
      it(`is refused at "${path}", with the downstream contexts listed`, async () => {
        const { code, hint } = await refusal({ server: sandbox.origin + path });
        expect(code).to.equal('MANAGEMENT_CLUSTER');
        expect(hint).to.include('(c-m-east, c-m-west)').and.to.include('--allow-management');
      });
    }

    it('is refused among several, and by its Rancher name', async () => {
      expect((await refusal({ contexts: ['c-m-east', 'local'] })).code).to.equal('MANAGEMENT_CLUSTER');
      expect((await refusal({ rancherCluster: 'local' })).code).to.equal('MANAGEMENT_CLUSTER');
    });

    it('is served when allowed', async () => {
      const { api } = await sandboxProxy({ contexts: 'local', allowManagement: true });
      expect((await api.get('/api/v1/namespaces/kube-system')).body.metadata.uid).to.equal(
        await uidOf('local'),
      );
    });

    it('is not taken for an ordinary cluster without a prefix', async () => {
      const { url: server, ca, token } = sandbox.apiServer('c-m-east');
      const kubeconfig = sandbox.kubeconfigWith({
        cluster: { server, 'certificate-authority-data': btoa(ca) },
        user: { token },
      });
      expect((await (await sandboxProxy({ kubeconfig })).api.get('/api')).status).to.equal(200);
    });
  });

  describe('the UID of kube-system', () => {
    it('must be the expected one', async () => {
      await sandboxProxy({ expectUid: await uidOf('c-m-east') });
      const { code, message } = await refusal({ expectUid: await uidOf('c-m-west') });
      expect(code).to.equal('WRONG_CLUSTER');
      expect(message)
        .to.include(await uidOf('c-m-east'))
        .and.to.include(await uidOf('c-m-west'));
    });

    it('must be readable, also for a start that does not wait', async () => {
      const options = { expectUid: await uidOf('c-m-east'), token: 'expired', waitForCluster: false };
      expect((await refusal(options)).code).to.equal('WRONG_CLUSTER');
    });

    it('is checked again after a lost connection, and calls resume when it is back', async () => {
      const maps = configMaps(await newNamespace('c-m-east', 'c-m-west'));
      const { api, log } = await sandboxProxy({ expectUid: await uidOf('c-m-east') });
      const pointAt = (context: string) => {
        sandbox.changeCluster('c-m-east', { backend: sandbox.apiServer(context) });
        return sandbox.restartFront();
      };

      await pointAt('c-m-west');
      for (const { status, body } of [await api.get(maps), await api.create(maps, configMap('a'))]) {
        expect([status, body.message.includes('--expect-uid')]).to.deep.equal([403, true]);
      }
      expect((await direct('c-m-west').get(maps)).body.items).to.deep.equal([]);
      expect(log.filter((line) => line.startsWith('refusing every call'))).to.have.length(1);

      await sandbox.stopFront();
      expect((await api.get(maps)).status).to.equal(502);
      await pointAt('c-m-east');
      expect((await api.create(maps, configMap('a'))).status).to.equal(201);
    });

    it('is checked before a write that arrives together with the loss', async () => {
      let uid = 'first';
      const { raw, server, seen } = await scripted(
        (_, response) => response.end(JSON.stringify({ metadata: { uid } })),
        { expectUid: uid },
      );
      const write = `DELETE ${configMaps('a')} HTTP/1.1\r\nHost: localhost\r\n\r\n`;
      const caller = raw(write);
      expect(String(await once(caller, 'data'))).to.match(/^HTTP\/1.1 200/);

      uid = 'second';
      seen.length = 0;
      server.closeAllConnections();
      caller.write(write);
      expect(String(await once(caller, 'data'))).to.match(/^HTTP\/1.1 403[^]*--expect-uid/);
      expect(seen.map(({ method }) => method)).not.to.include('DELETE');
    });

    describe('when a connection to the old cluster stays open', () => {
      /** As behind a load balancer: each connection stays with the cluster that it first reached. */
      async function replaceable(headers = {}) {
        const uids = new WeakMap<Socket, string>();
        const calls: { method: string; uid: string; isFirst: boolean }[] = [];
        const state = { uid: 'first' };
        const far = await scripted(
          ({ socket, method, url }, response) => {
            calls.push({ method: method!, uid: uids.get(socket) ?? state.uid, isFirst: !uids.has(socket) });
            uids.set(socket, calls.at(-1)!.uid);
            response.writeHead(200, headers).flushHeaders();
            if (!url!.includes('watch'))
              response.end(JSON.stringify({ metadata: { uid: uids.get(socket) } }));
          },
          { expectUid: state.uid },
        );
        const remove = async () => (await far.send(configMaps('a'), { method: 'DELETE' })).status;
        return { ...far, state, remove, writes: () => calls.filter(({ method }) => method !== 'GET') };
      }

      it('lets no write reach the new one, not even the first', async () => {
        const { open, send, state, remove, writes } = await replaceable();
        await open(`${configMaps('a')}?watch=true`);
        await send(configMaps('a'));
        state.uid = 'second';
        const statuses = await Promise.all(Array.from({ length: 8 }, remove));
        expect(statuses).to.include(403);
        expect(writes().filter(({ uid }) => uid !== 'first')).to.deep.equal([]);
        expect([await remove(), (await send(configMaps('a'))).status]).to.deep.equal([403, 403]);
      });

      it('asks on the very connection that each write then uses', async () => {
        const { remove, writes } = await replaceable();
        expect(await Promise.all(Array.from({ length: 8 }, remove))).to.deep.equal(Array(8).fill(200));
        expect(writes().map(({ isFirst }) => isFirst)).to.deep.equal(Array(8).fill(false));
      });

      it('sends reads but no write where every connection closes after one call', async () => {
        const { send, remove, writes } = await replaceable({ connection: 'close' });
        expect([(await send(configMaps('a'))).status, await remove()]).to.deep.equal([200, 502]);
        expect(writes()).to.deep.equal([]);
      });
    });

    it('is pinned by name and by server, and holds a switched current-context back', async () => {
      const [{ server, uid }] = (await identifyClusters({
        kubeconfig: sandbox.kubeconfigPath,
        contexts: 'c-m-west',
      })) as any;
      expect(uid).to.equal(await uidOf('c-m-west'));
      const wrong: ProxyOptions[] = [
        { contexts: 'c-m-east', pins: { 'c-m-east': { server, uid } } },
        { contexts: 'c-m-east', pins: { renamed: { server: sandbox.server('c-m-east'), uid } } },
        { pins: { 'c-m-west': { server, uid } } },
      ];
      for (const options of wrong) expect((await refusal(options)).code).to.equal('WRONG_CLUSTER');

      const { log } = await sandboxProxy({
        contexts: ['c-m-east', 'c-m-west'],
        pins: { 'c-m-west': { server, uid } },
      });
      expect(log.filter((line) => line.includes('has no pin')).join()).to.match(/^c-m-east [^,]*,[^,]*$/);
    });
  });
});
