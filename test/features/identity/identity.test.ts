import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { type ProxyOptions, startProxy } from '../../../src/index.js';
import { afterTest, tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { configMap, configMaps, sandboxProxy, scripted, scriptedCluster } from '../../support/proxied.js';
import { newNamespace, sharedSandbox } from '../../support/sandbox.js';
import { accountUser, east, grant, newAccount, role, rule } from '../rbac/support.js';

const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const TOKEN_ID = 'authentication.kubernetes.io/credential-id';

async function whoAmI(api: typeof east, headers = {}) {
  const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  return (await api.send('POST', REVIEWS, review, headers)).body.status.userInfo;
}

const dropImpersonation = async () =>
  (await sharedSandbox()).changeCluster('c-m-east', { dropsImpersonation: true });

/** A kubeconfig for the API server itself. */
async function withoutRancher(login?: string) {
  const sandbox = await sharedSandbox();
  const { url: server, token } = sandbox.apiServer('c-m-east');
  return sandbox.kubeconfigWith({ cluster: { server }, user: { token: login ?? token } });
}

const OWN_HEADERS = {
  'Impersonate-User': 'sandbox-admin',
  'impersonate-group': 'system:masters',
  'IMPERSONATE-UID': '0',
  'Impersonate-Extra-scope': 'all',
};

describe('running as another identity', () => {
  it('is the user, groups and UID of the flags, in any alphabet', async () => {
    const { api } = await sandboxProxy({ as: 'zoë 李', asGroup: ['dev', 'ünter'], asUid: '42' });
    expect(await whoAmI(api)).to.eql({
      username: 'zoë 李',
      uid: '42',
      groups: ['dev', 'ünter', 'system:authenticated'],
    });
  });

  it("takes the kubeconfig's fields, and a flag replaces only its own", async () => {
    const { kubeconfigWith, token } = await sharedSandbox();
    const extra = { 'example.com/Team': ['a', 'b'] };
    const user = { token, as: 'ann', 'as-groups': ['saved'], 'as-uid': '7', 'as-user-extra': extra };
    const kubeconfig = kubeconfigWith({ user });
    const saved = { username: 'ann', uid: '7', groups: ['saved', 'system:authenticated'], extra };
    expect(await whoAmI((await sandboxProxy({ kubeconfig })).api)).to.eql(saved);
    expect(await whoAmI((await sandboxProxy({ kubeconfig, as: 'bea' })).api)).to.eql({
      ...saved,
      username: 'bea',
    });
  });

  it("keeps a service account's own groups beside --as-group, and warns if it does not exist", async () => {
    const { api, log } = await sandboxProxy({
      kubeconfig: await withoutRancher(),
      serviceAccount: 'default/absent',
      asGroup: 'more',
    });
    expect((await whoAmI(api)).groups).to.eql([
      'system:serviceaccounts',
      'system:serviceaccounts:default',
      'more',
      'system:authenticated',
    ]);
    expect(log.join('\n')).to.include('there is no service account default/absent');
  });

  for (const means of ['by impersonation', 'with its own token']) {
    it(`has only a service account's rights ${means}, whatever headers the caller sends`, async () => {
      const namespace = await newNamespace();
      const serviceAccount = await newAccount(namespace);
      await grant(namespace, [role('', [rule('', 'configmaps', 'list')], namespace)]);
      if (means.includes('token')) await dropImpersonation();
      const { api, log } = await sandboxProxy({ serviceAccount });
      expect(log.join('\n')).to.include(`running as ${accountUser(namespace)} ${means}`);

      const plain = await whoAmI(api);
      expect(plain.username).to.equal(accountUser(namespace));
      for (const headers of [OWN_HEADERS, { Connection: 'Impersonate-User' }, { 'Impersonate-User': '' }]) {
        expect(await whoAmI(api, headers)).to.eql(plain);
        expect((await api.get(configMaps(namespace), headers)).status).to.equal(200);
        expect((await api.get('/api/v1/secrets', headers)).status).to.equal(403);
      }
      expect(log.filter((line) => line.includes('headers are ignored'))).to.have.length(1);
    });
  }

  it("passes the caller's own impersonation on when no identity is set", async () => {
    const { api } = await sandboxProxy();
    expect((await whoAmI(api, { 'Impersonate-User': 'tenant' })).username).to.equal('tenant');
  });

  it('renews the token before it expires', async () => {
    const serviceAccount = await newAccount(await newNamespace());
    await dropImpersonation();
    const { api } = await sandboxProxy({ serviceAccount });
    const tokenId = async () => (await whoAmI(api)).extra[TOKEN_ID][0];
    const first = await tokenId();
    expect(await tokenId()).to.equal(first);

    const now = Date.now;
    afterTest(() => (Date.now = now));
    Date.now = () => now() + 3570_000;
    await eventually(async () => (await tokenId()) !== first);
  });

  it("keeps its token through RBAC's refusals, which Rancher marks as not signed in", async () => {
    const serviceAccount = await newAccount(await newNamespace());
    await dropImpersonation();
    const { api, log } = await sandboxProxy({ serviceAccount });
    const before = await whoAmI(api);
    for (const path of ['/api/v1/secrets', '/apis/apps/v1/deployments']) {
      const { status, headers } = await api.get(path);
      expect([status, headers['x-api-cattle-auth']]).to.eql([403, 'false']);
    }
    expect((await whoAmI(api)).extra[TOKEN_ID]).to.eql(before.extra[TOKEN_ID]);
    expect(log.join('\n')).to.not.include('expired');
  });

  it('gets a new token, without a word of logins, when Rancher refuses that of an account made anew', async () => {
    const namespace = await newNamespace();
    const serviceAccount = await newAccount(namespace);
    await dropImpersonation();
    const { api, log } = await sandboxProxy({ serviceAccount });
    const { uid } = await whoAmI(api);
    await east.delete(`/api/v1/namespaces/${namespace}/serviceaccounts/operator`);
    await newAccount(namespace);
    // The API server trusts a token for 10 s more.
    await eventually(async () => (await whoAmI(api)).uid !== uid);
    expect(log.join('\n')).to.not.include('expired');
  });

  it('says so when the impersonated account is deleted behind Rancher', async () => {
    const namespace = await newNamespace();
    const { api, log } = await sandboxProxy({ serviceAccount: await newAccount(namespace) });
    await east.delete(`/api/v1/namespaces/${namespace}/serviceaccounts/operator`);
    expect((await api.get('/api')).status).to.equal(500);
    expect(log.join('\n')).to.include('the service account does not exist');
  });

  it('gets a new token and repeats the call when the old one is rejected', async () => {
    let issued = 0;
    let valid = 'Bearer token-1';
    const { send } = await scripted(
      async (request, response) => {
        const isAccount = request.headers.authorization === valid;
        const answer = (status: object) => response.end(JSON.stringify({ status }));
        if (request.url!.endsWith('/token'))
          return answer({ token: `token-${++issued}`, expirationTimestamp: '2999-01-01T00:00:00Z' });
        if (request.url!.endsWith('reviews'))
          return answer({ userInfo: { username: isAccount ? accountUser('demo') : 'admin' } });
        return isAccount ? request.pipe(response) : response.writeHead(401).end();
      },
      { serviceAccount: 'demo/operator' },
    );
    await send(configMaps('demo'));
    valid = 'Bearer token-2';
    const { status, body } = await send(configMaps('demo'), { method: 'POST' }, 'the body');
    expect([status, body.toString(), issued]).to.eql([200, 'the body', 2]);
  });

  it("keeps our own calls with the developer's identity and out of the reports", async () => {
    const namespace = await newNamespace();
    const serviceAccount = await newAccount(namespace);
    await grant(namespace, [role('', [rule('', 'configmaps', 'create')], namespace)]);
    await dropImpersonation();
    const rbacOut = join(tempFolder(), 'role.yaml');
    const { uid } = (await east.get('/api/v1/namespaces/kube-system')).body.metadata;
    const { api, proxy } = await sandboxProxy({
      serviceAccount,
      namespace,
      rbacOut,
      expectUid: uid,
      owner: 'sa/operator',
    });
    expect((await api.create(configMaps(namespace), configMap('made'))).status).to.equal(201);
    await proxy.close();
    expect(readFileSync(rbacOut, 'utf8').match(/(?<=kubebuilder:rbac:).*/g)).to.eql([
      `groups="",resources=configmaps,verbs=create,namespace=${namespace}`,
    ]);
    expect(proxy.calls()).to.have.length(1);
  });

  describe('never goes on as the developer', () => {
    const refusals: [string, ProxyOptions, RegExp][] = [
      ['a user', { as: 'ann' }, /cannot run as ann on c-m-east: .*sees the user sandbox-admin/],
      ['fewer groups for the same user', { as: 'sandbox-admin' }, /adds the group system:masters/],
      ['an account that has no token', { serviceAccount: 'default/absent' }, /with a token, .*not found/],
    ];
    for (const [name, options, reason] of refusals) {
      it(`when Rancher drops the headers for ${name}`, async () => {
        await dropImpersonation();
        const { code, message } = await failureOf(sandboxProxy(options));
        expect(code).to.equal('WRONG_IDENTITY');
        expect(message).to.match(reason);
      });
    }

    it('when the developer may neither impersonate nor create a token', async () => {
      const namespace = await newNamespace();
      await newAccount(namespace);
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/operator/token`;
      const { token } = (await east.create(path, { spec: {} })).body.status;
      const kubeconfig = await withoutRancher(token);
      const { code, message } = await failureOf(
        sandboxProxy({ kubeconfig, serviceAccount: 'default/other' }),
      );
      expect(code).to.equal('WRONG_IDENTITY');
      expect(message).to.match(/cannot impersonate.*cannot create resource "serviceaccounts\/token"/);
    });

    it('when the server cannot say who is calling', async () => {
      const { kubeconfig } = await scriptedCluster((_, response) => response.writeHead(404).end());
      const { code, message } = await failureOf(startProxy({ kubeconfig, as: 'ann' }));
      expect(code).to.equal('WRONG_IDENTITY');
      expect(message).to.include('no SelfSubjectReview');
    });
  });

  const mistakes: [ProxyOptions, RegExp][] = [
    [{ serviceAccount: 'operator' }, /not NAMESPACE\/NAME/],
    [{ serviceAccount: 'a/../b' }, /not NAMESPACE\/NAME/],
    [{ serviceAccount: '' }, /service-?account/i],
    [{ serviceAccount: 'a/b', as: 'ann' }, /both name who/],
    [{ as: '' }, /empty/],
    [{ as: 'ann', asGroup: 'a\r\nb' }, /control character/],
    [{ asGroup: 'dev' }, /need a user/],
  ];
  for (const [options, reason] of mistakes) {
    it(`refuses ${JSON.stringify(options)}`, async () => {
      const { code, message } = await failureOf(sandboxProxy(options));
      expect(code).to.equal('INVALID_OPTION');
      expect(message).to.match(reason);
    });
  }
});
