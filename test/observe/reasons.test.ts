import { expect } from 'chai';
import { PROTOBUF } from '../../src/kube/protobuf.js';
import { keptLog } from '../support/log.js';
import { configMap, configMaps, sandboxProxy } from '../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';
import { followPage, installKind } from './support.js';

const east = direct('c-m-east');

describe("what a real server says beside a call's status", () => {
  async function setUp(options = {}) {
    const { logger, warnings, lines } = keptLog();
    const { proxy, api } = await sandboxProxy({ logger, inspect: true, ...options });
    const page = await followPage(proxy.inspectorUrl!);
    /** The last call's reason, which the log must have too. */
    function reason() {
      const { error } = proxy.calls().at(-1)!;
      expect(lines.at(-1)).to.include(error);
      return error;
    }
    const banners = () => page.entries().filter(({ type }) => type === 'warning');
    return { namespace: await newNamespace(), proxy, api, page, lines, warnings, reason, banners };
  }

  for (const accept of ['application/json', PROTOBUF]) {
    it(`is shown with every cause, also after a quoted object, in ${accept}`, async () => {
      const { namespace, api, reason } = await setUp();
      const template = { metadata: { labels: { app: 'other' } }, spec: { containers: [{ name: 'web' }] } };
      const web = {
        metadata: { name: 'web' },
        spec: { selector: { matchLabels: { app: 'web' } }, template },
      };
      await api.send('POST', `/apis/apps/v1/namespaces/${namespace}/deployments`, web, { accept });
      expect(reason())
        .to.include('`selector` does not match template `labels`')
        .and.include('containers[0].image: Required value');
    });
  }

  it('keeps a pattern whole, for a kind with "token" in its name too', async () => {
    const { namespace, api, reason } = await setUp();
    const { collection, object } = await installKind('TokenBucket', namespace);
    await api.create(collection, { ...object, spec: { region: 'X', source: 'X' } });
    expect(reason())
      .to.include("should match '^[a-z]{3,8}$'")
      .and.include("should match '^db://[a-z]+:[a-z]+@db/?id=[0-9]{2}$'");
  });

  it('drops a query that has slipped into a name', async () => {
    const { namespace, api, reason } = await setUp();
    await api.create(`/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: 'a?pin=hunter2' } });
    expect(reason()).to.include('ConfigMap "a?…" is invalid').and.not.include('hunter2');
  });

  it('names the fields of an apply conflict', async () => {
    const { namespace, api, reason } = await setUp();
    await east.create(configMaps(namespace), configMap('app', { a: '1', b: '1' }));
    const applying = { 'content-type': 'application/apply-patch+yaml' };
    const target = `${configMaps(namespace)}/app?fieldManager=me`;
    await api.send('PATCH', target, configMap('app', { a: '2', b: '2' }), applying);
    expect(reason()).to.include('.data.a').and.include('.data.b');
  });

  it('names the rule that a Role may not grant', async () => {
    const { namespace, api, reason } = await setUp();
    const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}`;
    const role = (name: string, apiGroup: string, resource: string) => ({
      metadata: { name },
      rules: [{ apiGroups: [apiGroup], resources: [resource], verbs: ['create'] }],
    });
    await east.create(`${rbac}/roles`, role('maker', 'rbac.authorization.k8s.io', 'roles'));
    await east.create(`${rbac}/rolebindings`, {
      metadata: { name: 'maker' },
      roleRef: { kind: 'Role', name: 'maker' },
      subjects: [{ kind: 'ServiceAccount', name: 'maker', namespace }],
    });
    await east.create(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name: 'maker' } });
    const asMaker = { 'impersonate-user': `system:serviceaccount:${namespace}:maker` };
    await api.send('POST', `${rbac}/roles`, role('greedy', '', 'pods'), asMaker);
    expect(reason()).to.match(/not currently held: .*Resources:\["pods"\], Verbs:\["create"\]/);
  });

  for (const accept of ['application/json', `${PROTOBUF};stream=watch, ${PROTOBUF}`]) {
    it(`shows a watch that ends in a 410 as failed, in ${accept}`, async () => {
      const { api, page, lines } = await setUp({ contexts: 'c-m-west' });
      await (await sharedSandbox()).forgetFirstVersions();
      const answer = await api.get('/api/v1/configmaps?watch=true&resourceVersion=1', { accept });
      expect(answer.status).to.equal(200);
      const { call } = await page.until(() => page.entries().find((entry) => entry.call?.status === 410));
      expect(call.error).to.include('too old');
      expect(lines.at(-1)).to.match(/watch configmaps .*410.*too old/);
    });
  }

  it('passes on each Warning header once, to the log and the page', async () => {
    const { namespace, api, page, warnings, banners } = await setUp();
    const { collection, object } = await installKind('Site', namespace);
    await api.create(collection, object);
    for (const spec of [{ url: 1 }, { url: 2 }, { port: 1 }]) await api.patch(`${collection}/one`, { spec });
    const said = ['unknown field "spec.url"', 'unknown field "spec.port"'];
    expect(
      warnings.map((line) => line.replace(/^c-m-east warns about patch sites\S+ \S+: /, '')),
    ).to.deep.equal(said);
    await page.until(() => banners().length === 2);
    expect(banners().map(({ text }) => text)).to.deep.equal(warnings);
  });

  it('names the namespace that a create lacks, also for a Secret', async () => {
    const { api, reason } = await setUp();
    await api.create('/api/v1/namespaces/nowhere/secrets', { metadata: { name: 'a' } });
    expect(reason()).to.equal('namespaces "nowhere" not found');
  });

  it('blames no CRD for a wrong scope or a version that Kubernetes has dropped', async () => {
    const { proxy, api, warnings } = await setUp({ keepCalls: 0 });
    for (const path of [
      'rbac.authorization.k8s.io/v1/namespaces/default/clusterroles',
      'policy/v1beta1/podsecuritypolicies',
    ])
      for (let count = 0; count < 3; count++) await api.get(`/apis/${path}`);
    await proxy.close();
    expect(warnings.map((line) => /at that path|release of Kubernetes/.exec(line)?.[0])).to.have.members([
      'at that path',
      'release of Kubernetes',
    ]);
  });

  it('names a missing CRD once, but not for a missing object, and says when it has come', async () => {
    const { namespace, api, lines, warnings } = await setUp();
    const group = `${namespace}.test`;
    const collection = `/apis/${group}/v1/namespaces/${namespace}/sites`;
    for (let count = 0; count < 10; count++) await api.get(collection);
    await installKind('Site', namespace, group);
    await api.get(collection);
    expect(lines.at(-1)).to.equal(`c-m-east now serves sites.${group} in version v1`);
    for (let count = 0; count < 10; count++) await api.get(`${collection}/none`);
    expect(warnings).to.have.length(1);
    expect(warnings[0]).to.include(`the CRD sites.${group} is missing`);
  });
});
