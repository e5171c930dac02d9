import { readFileSync, statSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { type Sandbox, startProxy, startSandbox } from '../../src/index.js';
import { type OpenSandbox, openSandbox } from '../../src/sandbox/open.js';
import { closeAfterTest } from '../support/cleanup.js';
import { failureOf } from '../support/far-end.js';
import { clientOf } from '../support/proxied.js';
import { addUser } from '../support/rancher-users.js';
import { describeContract } from './contract.js';
import { rancherIn } from './target.js';

const WATCH = '/api/v1/namespaces/default/pods?watch=true';

describe("the sandbox's Rancher", () => {
  describe('contract', () => {
    let sandbox: OpenSandbox;
    before(async () => {
      sandbox = await openSandbox({ clusters: ['c-m-east'] });
    });
    after(() => sandbox?.close());

    describeContract(() =>
      rancherIn(
        sandbox.kubeconfigPath,
        {
          stop: (id) => sandbox.controls.disconnect(id),
          start: (id) => sandbox.controls.reconnect(id),
        },
        async (role) => (await addUser(sandbox, role, { namespaces: ['default'] })).token,
      ),
    );
  });

  describe('controls', () => {
    let sandbox: Sandbox;
    before(async () => void (sandbox = await startSandbox({ clusters: ['c-m-east', 'c-m-west'] })));
    after(() => sandbox?.close());

    async function throughProxy() {
      const options = { kubeconfig: sandbox.kubeconfigPath, contexts: ['c-m-east', 'c-m-west'] };
      const { kubeconfigPath } = closeAfterTest(await startProxy(options));
      return [clientOf(kubeconfigPath, 0), clientOf(kubeconfigPath, 1)] as const;
    }
    const statusAt = async (client: ReturnType<typeof clientOf>) => (await client.get('/api')).status;

    it("expire each token that the kubeconfig has had, and a renewal reaches a running proxy's next call", async () => {
      const [east] = await throughProxy();
      await Promise.all([sandbox.renewToken(), sandbox.renewToken()]);
      await sandbox.expireToken();
      await sandbox.expireToken();
      expect(await statusAt(east)).to.equal(403);
      const expired = readFileSync(sandbox.kubeconfigPath, 'utf8');
      await sandbox.renewToken();
      expect(await statusAt(east)).to.equal(200);
      expect(readFileSync(sandbox.kubeconfigPath, 'utf8')).to.not.equal(expired);
      expect(statSync(sandbox.kubeconfigPath).mode & 0o777).to.equal(0o600);
    });

    it("take one cluster's agent away and leave the other's watch open", async () => {
      const [east, west] = await throughProxy();
      const [cut, kept] = [
        await east.open('GET', WATCH),
        await west.open('GET', `${WATCH}&timeoutSeconds=3`),
      ];
      const outcome = text(cut).catch(() => 'cut');
      await sandbox.disconnect('c-m-east');
      expect([await outcome, await statusAt(east), await statusAt(west)]).to.eql(['cut', 500, 200]);
      await sandbox.reconnect('c-m-east');
      expect([await statusAt(east), await text(kept)]).to.eql([200, '']);
    });

    it('restart the front at the same address, also twice at once', async () => {
      const [east] = await throughProxy();
      const outcome = text(await east.open('GET', WATCH)).catch(() => 'cut');
      await Promise.all([sandbox.restartFront(), sandbox.restartFront()]);
      expect([await outcome, await statusAt(east)]).to.eql(['cut', 200]);
    });

    for (const [outage, begin, end, cause] of [
      [
        'an agent is away',
        () => sandbox.disconnect('c-m-east'),
        () => sandbox.reconnect('c-m-east'),
        'agent disconnected',
      ],
      [
        'the token has expired',
        () => sandbox.expireToken(),
        () => sandbox.renewToken(),
        'system:unauthenticated',
      ],
    ] as const) {
      it(`do not end a test's wait that begins while ${outage}`, async () => {
        const proxy = await startProxy({ kubeconfig: sandbox.kubeconfigPath, contexts: 'c-m-east' });
        const { direct } = closeAfterTest(proxy).cluster();
        const system = { apiVersion: 'v1', kind: 'Namespace', name: 'kube-system' };
        await begin();
        const patient = direct.waitFor(system);
        const hasty = await failureOf(direct.waitFor(system, (object) => !object, { timeoutMs: 2000 }));
        await end();
        expect(hasty.code).to.equal('ABORTED');
        expect(hasty.message).to.include('It cannot be read').and.include(cause);
        expect((await patient).metadata.name).to.equal('kube-system');
      });
    }

    it('name the clusters that have an agent', async () => {
      for (const id of ['local', 'east']) {
        const { code, hint } = await failureOf(sandbox.disconnect(id));
        expect([code, hint]).to.eql(['INVALID_OPTION', 'Name one of these: c-m-east, c-m-west.']);
      }
    });

    // It ends the sandbox, so it comes last.
    it('do not bring a closed sandbox back', async () => {
      const client = clientOf(sandbox.kubeconfigPath);
      await Promise.all([sandbox.restartFront(), sandbox.close()]);
      expect((await failureOf(sandbox.restartFront())).message).to.equal('the sandbox is closed');
      expect(await statusAt(client).catch(({ code }) => code)).to.equal('ECONNREFUSED');
    });
  });
});
