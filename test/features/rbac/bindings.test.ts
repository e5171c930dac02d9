import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { stringify } from 'yaml';
import type { ProxyOptions } from '../../../src/index.js';
import { runScript } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { needProgram } from '../../support/programs.js';
import { sandboxProxy } from '../../support/proxied.js';
import { direct, newNamespace } from '../../support/sandbox.js';
import { RBAC, role, rolesIn, rule } from './support.js';

const yaml = (...objects: object[]) => objects.map((object) => stringify(object)).join('---\n');
const account = (name: string, namespace = 'system') => ({ kind: 'ServiceAccount', name, namespace });
const lists = (resource: string, namespace?: string) =>
  role(resource, [rule('', resource, 'list')], namespace);

const binding = (to: ReturnType<typeof role>, subject: object, namespace?: string) => ({
  apiVersion: `${RBAC}/v1`,
  kind: namespace === undefined ? 'ClusterRoleBinding' : 'RoleBinding',
  metadata: { name: to.metadata.name, namespace },
  roleRef: { apiGroup: RBAC, kind: to.kind, name: to.metadata.name },
  subjects: [subject],
});

async function newAccount(name: string): Promise<string> {
  const namespace = await newNamespace();
  await direct('c-m-east').create(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name } });
  return `${namespace}/${name}`;
}

async function check(files: Record<string, string>, resources: string[], options: ProxyOptions = {}) {
  const { api, proxy, log } = await sandboxProxy({ rbacCheck: tempFolder(files), ...options });
  for (const resource of resources) await api.get(`/api/v1/${resource}`);
  await proxy.close();
  return { missing: proxy.failedChecks, log: log.join('\n') };
}

describe('--rbac-check with bindings', () => {
  const [pods, nodes, secrets] = [lists('pods'), lists('nodes'), lists('secrets')];
  const manager = account('controller-manager');

  it("counts no role that nothing binds or that is another's, and names the account", async () => {
    const text = yaml(pods, nodes, secrets, binding(pods, manager), binding(nodes, account('prometheus')));
    const { missing, log } = await check({ 'rbac.yaml': text }, ['pods', 'nodes', 'secrets']);
    expect(missing).to.eql(['list nodes cluster-wide', 'list secrets cluster-wide']);
    expect(log).to.include('the roles of the service account system/controller-manager lack 2 grants');
  });

  it('gives a ClusterRole only in the namespace of its RoleBinding', async () => {
    const files = { 'rbac.yaml': yaml(pods, binding(pods, manager, 'a')) };
    expect((await check(files, ['namespaces/a/pods', 'namespaces/b/pods', 'pods'])).missing).to.eql([
      'list pods in the namespace b',
      'list pods cluster-wide',
    ]);
  });

  it('follows aggregation and groups', async () => {
    const whole = {
      ...role('whole', []),
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] },
    };
    const part = { ...pods, metadata: { name: 'part', labels: { a: 'b' } } };
    const group = (name: string) => ({ kind: 'Group', name });
    const bindings = [
      binding(whole, manager),
      binding(nodes, group('system:serviceaccounts')),
      binding(secrets, group('admins')),
    ];
    const files = { 'rbac.yaml': yaml(whole, part, nodes, secrets, ...bindings) };
    expect((await check(files, ['pods', 'nodes', 'secrets'])).missing).to.eql(['list secrets cluster-wide']);
  });

  it('refuses more aggregation than it can follow quickly', async () => {
    const aggregationRule = { clusterRoleSelectors: [{}] };
    const wholes = Array.from({ length: 101 }, (_, index) => ({ ...role(`r${index}`, []), aggregationRule }));
    const error = await failureOf(check({ 'rbac.yaml': yaml(...wholes) }, []));
    expect(error.message).to.include('limit of 100 labels');
  });

  it('takes the account from the Deployment or a flag, and says when it cannot tell', async () => {
    const roles = yaml(pods, nodes, binding(pods, account('one')), binding(nodes, account('two')));
    const spec = { template: { spec: { serviceAccountName: 'two' } } };
    const deployed = { roles: `${roles}---\n${yaml({ apiVersion: 'apps/v1', kind: 'Deployment', spec })}` };
    expect((await check({ 'r.yaml': deployed.roles }, ['pods', 'nodes'])).missing).to.eql([
      'list pods cluster-wide',
    ]);
    const prefixed = await check({ 'r.yaml': roles }, ['pods', 'nodes'], {
      serviceAccount: await newAccount('my-one'),
    });
    expect(prefixed.missing).to.eql(['list nodes cluster-wide']);
    expect((await check({ 'r.yaml': roles }, [])).log).to.include(
      "Name the operator's with --service-account",
    );
  });

  it('takes the account of --deployment, and does not ask for another flag', async () => {
    const [namespace, serviceAccountName] = (await newAccount('my-two')).split('/');
    const labels = { app: 'op' };
    const spec = { serviceAccountName, containers: [{ name: 'manager', image: 'none' }] };
    await direct('c-m-east').create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
      metadata: { name: 'op' },
      spec: { replicas: 0, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    const files = {
      'r.yaml': yaml(pods, nodes, binding(pods, account('one')), binding(nodes, account('two'))),
    };
    const { missing, log } = await check(files, ['pods', 'nodes'], { deployment: `${namespace}/op` });
    expect(missing).to.eql(['list pods cluster-wide']);
    expect(log).to.include('bound to the service account system/two').and.not.include("Name the operator's");
  });

  it('says so when no binding reaches the account of the flag', async () => {
    const files = { 'rbac.yaml': yaml(pods, binding(pods, account('one', 'a'))) };
    const { missing, log } = await check(files, ['pods'], { serviceAccount: await newAccount('one') });
    expect(missing).to.eql(['list pods cluster-wide']);
    expect(log).to.match(
      /no binding in .* reaches the service account test-\w+\/one.*service account a\/one/,
    );
  });

  it('renders a kustomization, so a role that it does not list does not count', async function () {
    needProgram(this, 'kubectl');
    const files = {
      'kustomization.yaml': 'namespace: a\nnamePrefix: my-\nresources: [role.yaml]',
      'role.yaml': yaml(lists('pods', 'system')),
      'unlisted.yaml': yaml(nodes),
    };
    expect((await check(files, ['namespaces/a/pods', 'namespaces/b/pods', 'nodes'])).missing).to.eql([
      'list pods in the namespace b',
      'list nodes cluster-wide',
    ]);
  });

  it('reads the roles again when they are saved, and forgives what they then grant', async () => {
    const file = join(tempFolder({ 'rbac.yaml': yaml(pods, nodes, binding(pods, manager)) }), 'rbac.yaml');
    const { api, proxy } = await sandboxProxy({ rbacCheck: file });
    await api.get('/api/v1/nodes');
    expect(proxy.failedChecks).to.eql(['list nodes cluster-wide']);
    writeFileSync(file, yaml(pods, nodes, binding(pods, manager), binding(nodes, manager)));
    await eventually(() => proxy.failedChecks.length === 0);
  });

  it('waits for a role that the build writes', async () => {
    const folder = tempFolder({ source: yaml(pods) });
    const options = {
      build: `cp '${folder}/source' '${folder}/role.yaml'`,
      rbacCheck: `${folder}/role.yaml`,
    };
    expect(await runScript('true', options)).to.eql({ status: 0, warnings: [] });
  });
});

describe('a watch that sends the initial events', () => {
  it('needs list too, in the learnt role and in the check', async () => {
    const watches = role('r', [rule('', 'pods', 'watch'), rule('', 'nodes', 'watch')]);
    const folder = tempFolder({ 'role.yaml': yaml(watches) });
    const rbacOut = join(tempFolder(), 'out.yaml');
    const { api, proxy } = await sandboxProxy({ rbacCheck: folder, rbacOut });
    const query = 'watch=true&timeoutSeconds=1&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';
    await Promise.all([
      api.get(`/api/v1/pods?${query}&sendInitialEvents=true`),
      api.get(`/api/v1/nodes?${query}&sendInitialEvents=false`),
    ]);
    await proxy.close();
    expect(proxy.failedChecks).to.eql(['list pods cluster-wide']);
    expect(rolesIn(rbacOut)[0].rules).to.eql([rule('', 'nodes', 'watch'), rule('', 'pods', 'list watch')]);
  });
});
