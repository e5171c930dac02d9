import { expect } from 'chai';
import { PROTOBUF } from '../../src/kube/protobuf.js';
import { eventually } from '../features/cache/support.js';
import { tempFolder } from '../support/cleanup.js';
import { keptLog } from '../support/log.js';
import { run } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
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

  it('names the quota that refuses a Secret', async () => {
    const { namespace, api, reason } = await setUp();
    const core = `/api/v1/namespaces/${namespace}`;
    const hard = { secrets: '0' };
    await east.create(`${core}/resourcequotas`, { metadata: { name: 'few' }, spec: { hard } });
    await east.patch(`${core}/resourcequotas/few/status`, { status: { hard, used: hard } });
    const create = () => api.create(`${core}/secrets?dryRun=All`, { metadata: { name: 'a' } });
    await eventually('the quota applies', async () => /exceeded/.test((await create()).body.message));
    expect(reason()).to.equal(
      'secrets "a" is forbidden: exceeded quota: few, requested: secrets=1, used: secrets=0, limited: secrets=0',
    );
  });

  it("gives a policy's reason for refusing a Secret, without the values that it quotes", async function () {
    const { namespace, proxy, api, reason } = await setUp();
    const admission = '/apis/admissionregistration.k8s.io/v1';
    const metadata = { name: namespace };
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] };
    const messageExpression = `'Every Secret needs the label example.com/cost-center, not ' + object.data.a + ' or swordfish.'`;
    await east.create(`${admission}/validatingadmissionpolicies`, {
      metadata,
      spec: {
        matchConstraints: {
          resourceRules: [rule],
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        },
        validations: [{ expression: 'false', messageExpression, reason: 'Forbidden' }],
      },
    });
    await east.create(`${admission}/validatingadmissionpolicybindings`, {
      metadata,
      spec: { policyName: namespace, validationActions: ['Deny'] },
    });
    const secret = { metadata: { name: 'a' }, data: { a: btoa('swordfish') } };
    const create = () => api.create(`/api/v1/namespaces/${namespace}/secrets?dryRun=All`, secret);
    await eventually('the policy applies', async () => (await create()).status === 403);
    const expected = `secrets "a" is forbidden: ValidatingAdmissionPolicy '${namespace}' with binding '${namespace}' denied request: Every Secret needs the label example.com/cost-center, not … or …`;
    expect(reason()).to.equal(expected);

    // It sends protobuf.
    const args = `-n ${namespace} --cache-dir=${tempFolder()} create secret generic a --from-literal=a=swordfish`;
    await run(needProgram(this, 'kubectl'), args.split(' '), { env: proxy.env });
    expect(proxy.calls({ caller: 'kubectl', verb: 'create' })[0]!.error).to.equal(expected);
  });

  it('shows a harmless value that is refused, also in the name of a Secret', async () => {
    const { namespace, api, reason } = await setUp();
    for (const resource of ['configmaps', 'secrets']) {
      await api.create(`/api/v1/namespaces/${namespace}/${resource}`, { metadata: { name: 'Bad_Name' } });
      expect(reason()).to.include('metadata.name: Invalid value: "Bad_Name": a lowercase');
    }
  });

  it('gives the reason for a refused exec once, however often it is tried', async function () {
    const program = needProgram(this, 'kubectl');
    const { namespace, proxy, lines } = await setUp();
    const spec = { containers: [{ name: 'web', image: 'web' }] };
    await east.create(`/api/v1/namespaces/${namespace}/pods`, { metadata: { name: 'web-0' }, spec });
    const args = `-n ${namespace} --cache-dir=${tempFolder()} exec web-0 -- ls`.split(' ');
    for (let count = 0; count < 2; count++) await run(program, args, { env: proxy.env });
    expect(proxy.calls({ subresource: 'exec' }).length).to.be.above(1);
    const said = lines.filter((line) => line.includes('pods/exec'));
    expect(said).to.have.length(1);
    expect(said[0]).to.include('pod web-0 does not have a host assigned');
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
