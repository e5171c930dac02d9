import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { stringify } from 'yaml';
import { parseDenial } from '../../../src/features/rbac/denial.js';
import { covers, grantsOf } from '../../../src/features/rbac/rule.js';
import { tempFolder } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';
import { configMaps, sandboxProxy } from '../../support/proxied.js';
import { newNamespace } from '../../support/sandbox.js';
import { accountUser, grant, isAllowed, RBAC, role, rule } from './support.js';

const yaml = (...objects: object[]) => objects.map((object) => stringify(object)).join('---\n');

/** Makes a GET to each path, with the files as the project's manifests. */
async function check(files: Record<string, string | Buffer>, paths: string[]) {
  const { api, proxy, log } = await sandboxProxy({ rbacCheck: tempFolder(files) });
  for (const path of paths) await api.get(path);
  const whileRunning = log.filter((line) => line.includes('missing grant'));
  await proxy.close();
  return { missing: proxy.failedChecks, whileRunning, log: log.join('\n') };
}

describe('--rbac-check', () => {
  it('names each missing grant once, at its first use, and lets the call through', async () => {
    const files = { 'role.yaml': yaml(role('r', [rule('', 'configmaps', 'list')], 'a')) };
    const paths = [configMaps('a'), configMaps('b'), configMaps('b'), '/api/v1/configmaps', '/livez/ping'];
    const { missing, whileRunning, log } = await check(files, [...paths, '/version', '/apis/apps/v1']);
    expect(missing).to.eql([
      'list configmaps in the namespace b',
      'list configmaps cluster-wide',
      'get /livez/ping',
    ]);
    expect(whileRunning).to.have.length(3);
    expect(log)
      .to.include('lack 3 grants')
      .and.not.match(/\b403\b/);
  });

  it('passes with unused grants, and lists them as a hint', async () => {
    const files = {
      'role.yaml': yaml(role('r', [rule('', 'nodes', 'list watch'), rule('apps', '*', 'get')])),
    };
    const { missing, log } = await check(files, ['/api/v1/nodes']);
    expect(missing).to.eql([]);
    expect(log).to.include('hint: unused in ClusterRole r: watch on nodes; get on *.apps');
  });

  it('honours resourceNames, also for a list of one name', async () => {
    const files = {
      'role.yaml': yaml(role('r', [rule('', 'configmaps', 'get list', { resourceNames: ['x'] })])),
    };
    const maps = configMaps('a');
    expect((await check(files, [`${maps}/x`, `${maps}?fieldSelector=metadata.name%3Dx`])).missing).to.eql([]);
    expect((await check(files, [`${maps}/x`, `${maps}/y`, maps])).missing).to.eql([
      'get configmaps "y" in the namespace a (not in resourceNames)',
      'list configmaps in the namespace a (not in resourceNames)',
    ]);
  });

  it('reads a folder of mixed files, where a Role has no real namespace yet', async () => {
    const files = {
      'values.yaml': 'resources: [role.yaml]',
      'patch.yaml': '- {op: add, path: /rules/-, value: {}}',
      'role.yaml': `---\n${yaml(role('a', [rule('', 'pods', 'list')], 'system'))}---\n`,
      'more/list.json': JSON.stringify({
        kind: 'List',
        items: [role('b', [rule('', 'secrets', 'list')], '')],
      }),
      'binding.yml': yaml({ kind: 'RoleBinding', roleRef: { kind: 'ClusterRole', name: 'view' } }),
      'other.yaml': yaml({ ...role('c', [rule('*', '*', '*')]), apiVersion: 'iam.example/v1' }),
    };
    const paths = ['/api/v1/namespaces/a/pods', '/api/v1/namespaces/b/secrets', '/api/v1/pods'];
    const { missing, log } = await check(files, paths);
    expect(missing).to.eql(['list pods cluster-wide']);
    expect(log).to.include('ClusterRole view is bound but not among the files');
    expect(log).to.include('other.yaml has the apiVersion "iam.example/v1"');
  });

  it("counts an aggregating role's parts, and its own rules only while no part replaces them", async () => {
    const selector = { matchExpressions: [{ key: 'part', operator: 'In', values: ['yes'] }] };
    const whole = {
      ...role('whole', [rule('', 'nodes', 'list')]),
      aggregationRule: { clusterRoleSelectors: [selector] },
    };
    const part = {
      ...role('', [rule('', 'pods', 'list')]),
      metadata: { name: 'part', labels: { part: 'yes' } },
    };
    const paths = ['/api/v1/nodes', '/api/v1/pods'];
    const together = await check({ 'role.yaml': yaml(whole, part) }, paths);
    expect(together.missing).to.eql(['list nodes cluster-wide']);
    expect(together.log).to.include('its own rules do not count');
    const alone = await check({ 'role.yaml': yaml(whole) }, paths);
    expect(alone.missing).to.eql(['list pods cluster-wide']);
    expect(alone.log).to.include('aggregates roles that are not among the files');
  });

  it('reads a file as Windows saves it', async () => {
    const text = `\ufeff${yaml(role('r', [rule('', 'nodes', 'list')]))}`.replaceAll('\n', '\r\n');
    expect((await check({ 'ROLE.YAML': Buffer.from(text, 'utf16le') }, ['/api/v1/nodes'])).missing).to.eql(
      [],
    );
  });

  const broken: [string, RegExp][] = [
    ['', /no Role or ClusterRole/],
    [yaml({ ...role('r', []), kind: 'clusterrole' }), /rules of the kind "clusterrole"/],
    ['rules: [', /not valid YAML or JSON: .* line 1/],
    [yaml(role('r', [{ ...rule('', 'pods', 'get'), verbs: 'get' }])), /rules.0.verbs must be a list/],
    [yaml(role('r', [rule('', 'pods', 'get', { resourceName: ['a'] })])), /rules.0.resourceName is not/],
    [yaml(role('r', [{ resources: ['pods'], verbs: ['get'] }])), /needs apiGroups/],
    [`kind: Role\napiVersion: ${RBAC}/v1\nmetadata:\n  name: {{ .Release.Name }}`, /helm template/],
  ];
  for (const [text, reason] of broken) {
    it(`refuses a file with ${reason}`, async () => {
      const error = await failureOf(
        sandboxProxy({ rbacCheck: join(tempFolder({ 'r.yaml': text }), 'r.yaml') }),
      );
      expect(error.code).to.equal('INVALID_FILE');
      expect(`${error.message} ${error.hint}`).to.match(reason).and.include('r.yaml');
    });
  }

  it('matches rules as the real authorizer does', async () => {
    const some = (...values: string[]) => fc.subarray(values, { minLength: 1, maxLength: 2 });
    const verbs = some('get', 'update', '*');
    const rules = fc.oneof(
      {
        weight: 3,
        arbitrary: fc.record({
          verbs,
          apiGroups: some('', 'apps', '*'),
          resources: some('pods', 'pods/scale', '*/scale', 'pods/*', '*/*', '*'),
          resourceNames: fc.constantFrom([], [], ['x'], ['*']),
        }),
      },
      { weight: 1, arbitrary: fc.record({ verbs, nonResourceURLs: some('/a', '/a/*', '/a*', '/*/b', '*') }) },
    );
    const verb = fc.constantFrom('get', 'update');
    const needs = fc.record({
      verb,
      group: fc.constantFrom('', 'apps'),
      resource: fc.constantFrom('pods', 'pods/scale', 'pods/log', 'nodes', '/a', '/a/b', '/ab'),
      name: fc.constantFrom('', 'x', 'y'),
      namespace: fc.constant(''),
    });
    const verdicts = new Set<boolean>();
    for (const [index, given] of fc.sample(rules, { seed: 61_225, numRuns: 20 }).entries()) {
      const namespace = await newNamespace();
      await grant(namespace, [role('', [given])]);
      const asked = fc.sample(needs, { seed: index, numRuns: 15 }).map(async (need) => {
        const [resource, subresource] = need.resource.split('/');
        const attributes = resource
          ? { ...need, resource, subresource }
          : { verb: need.verb, path: need.resource };
        const allowed = await isAllowed(accountUser(namespace), attributes);
        verdicts.add(allowed);
        expect(
          grantsOf(given).some((each) => covers(each, need)),
          JSON.stringify([given, need]),
        ).to.equal(allowed);
      });
      await Promise.all(asked);
    }
    expect(verdicts.size).to.equal(2);
  });
});

describe("reading the authorizer's refusal", () => {
  it('finds the verb, whatever the user is called', () => {
    const asked = { verb: 'patch', group: 'apps', resource: 'deployments', namespace: 'a', name: 'x' };
    const property = fc.property(fc.string(), fc.constantFrom('patch', 'create'), (user, verb) => {
      const message = `deployments.apps "x" is forbidden: User ${JSON.stringify(user)} cannot ${verb} resource "deployments" in API group "apps" in the namespace "a"`;
      expect(parseDenial(message, asked)?.need).to.eql({ ...asked, verb });
      expect(parseDenial(`admission webhook "w" denied the request: ${message}`, asked)).to.equal(undefined);
    });
    fc.assert(property, { seed: 61_225 });
  });
});
