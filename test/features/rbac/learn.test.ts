import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { silentLogger } from '../../../src/base/logger.js';
import { openReports } from '../../../src/features/rbac/reports.js';
import type { ProxyOptions } from '../../../src/index.js';
import { KubeClient } from '../../../src/kube/client.js';
import { parseRequestInfo } from '../../../src/kube/request-info.js';
import { tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { configMap, configMaps, sandboxProxy } from '../../support/proxied.js';
import { newNamespace } from '../../support/sandbox.js';
import { accountUser, east, grant, mustCreate, newAccount, RBAC, role, rolesIn, rule } from './support.js';

type Api = typeof east;
type Script = (api: Api, namespace: string) => Promise<number[]>;

const NAME = 'kdevproxy-operator';
const apply = (api: Api, path: string, object: object) =>
  api.send('PATCH', `${path}?fieldManager=test`, object, { 'content-type': 'application/apply-patch+yaml' });

async function learn(script: (api: Api) => Promise<unknown>, file = 'role.yaml', options: ProxyOptions = {}) {
  const rbacOut = file.startsWith('/') ? file : join(tempFolder(), file);
  const { api, proxy, log } = await sandboxProxy({ rbacOut, ...options });
  await script(api);
  await proxy.close();
  return { rbacOut, log, text: readFileSync(rbacOut, 'utf8') };
}

/** Each call needs a grant of its own, and the whole can be repeated. */
const everyKindOfCall: Script = async (api, namespace) => {
  const maps = configMaps(namespace);
  const core = `/api/v1/namespaces/${namespace}`;
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
  await east.delete(leases);
  const watch = await api.open('GET', `${core}/secrets?watch=1`);
  watch.on('error', () => {}).destroy();
  const answers = [
    await apply(api, `${maps}/a`, configMap('a')),
    await api.delete(maps),
    await api.get(`${core}/services?watch=false&fieldSelector=metadata.name%3Da`),
    await api.send('PUT', `${leases}/a`, { metadata: { name: 'a' } }),
    await api.patch(`/apis/apps/v1/namespaces/${namespace}/deployments/a/scale`, {}),
    await api.create(`${core}/serviceaccounts/operator/token`, { spec: {} }),
    await api.get(core),
    await api.get('/api/v1/nodes'),
    await api.get('/livez/ping'),
  ];
  return [watch.statusCode!, ...answers.map(({ status }) => status)];
};

describe('--rbac-out', () => {
  it('keeps an encoded query out of the role, the check and the log, and grants nothing for it', async () => {
    const rbacCheck = tempFolder({ 'role.json': JSON.stringify(role('r', [rule('', 'nodes', 'list')])) });
    const paths = ['pods/b/exec', 'secrets', 'configmaps/c'].map((path) => `/api/v1/namespaces/a/${path}`);
    const { rbacOut, log, text } = await learn(
      async (api) => {
        for (const path of [...paths, '/api/v1/namespaces/a', '/metrics'])
          expect((await api.get(`${path}%3Fcommand=hunter2`)).status).to.equal(403);
      },
      'role.yaml',
      { rbacCheck, as: 'nobody' },
    );
    expect([...log, text].join('\n'))
      .to.include('may not get configmaps "c"')
      .and.not.include('hunter2');
    expect(rolesIn(rbacOut).flatMap(({ rules }) => rules)).to.eql([rule('', 'configmaps', 'get')]);
  });

  it('writes what the real authorizer asks for, with create for an apply or a PUT that creates', async () => {
    const namespace = await newNamespace();
    await newAccount(namespace);
    let asAdministrator: number[] = [];
    const { rbacOut } = await learn(async (api) => (asAdministrator = await everyKindOfCall(api, namespace)));
    expect(asAdministrator).to.eql([200, 201, 200, 200, 201, 404, 201, 200, 200, 200]);
    const roles = rolesIn(rbacOut);
    expect(JSON.stringify(roles)).to.equal(
      JSON.stringify([
        role(NAME, [{ nonResourceURLs: ['/livez/ping'], verbs: ['get'] }, rule('', 'nodes', 'list')]),
        role(
          NAME,
          [
            rule('', 'configmaps', 'create deletecollection patch'),
            rule('', 'namespaces', 'get'),
            rule('', 'secrets', 'watch'),
            rule('', 'serviceaccounts/token', 'create'),
            rule('', 'services', 'list'),
            rule('apps', 'deployments/scale', 'patch'),
            rule('coordination.k8s.io', 'leases', 'create update'),
          ],
          namespace,
        ),
      ]),
    );

    async function replayWith(granted: object[]) {
      const home = await newNamespace();
      await newAccount(home);
      await grant(home, granted);
      await east.delete(configMaps(namespace));
      return everyKindOfCall((await sandboxProxy({ as: accountUser(home) })).api, namespace);
    }
    expect(await replayWith(roles)).to.eql(asAdministrator);
    const withoutCreate = JSON.parse(JSON.stringify(roles).replaceAll('"create",', ''));
    expect(await replayWith(withoutCreate)).to.eql(asAdministrator.with(1, 403).with(4, 403));
  });

  it('needs no create for an apply to what exists, and no Role where the ClusterRole covers it', async () => {
    const namespace = await newNamespace();
    await mustCreate(configMaps(namespace), configMap('a'));
    const { rbacOut } = await learn(async (api) => {
      await apply(api, `${configMaps(namespace)}/a`, configMap('a'));
      await api.get(configMaps(namespace));
      await api.get('/api/v1/configmaps');
    });
    expect(rolesIn(rbacOut).map(({ rules }) => rules)).to.eql([
      [rule('', 'configmaps', 'list')],
      [rule('', 'configmaps', 'patch')],
    ]);
  });

  it('leaves out all that the real default roles give every user', async () => {
    const bindings = (await east.get(`/apis/${RBAC}/v1/clusterrolebindings`)).body.items.filter(
      ({ subjects = [] }: any) => subjects.some(({ name }: any) => name === 'system:authenticated'),
    );
    expect(bindings).to.have.length.above(2);
    const { rbacOut } = await learn(async (api) => {
      for (const { roleRef } of bindings) {
        for (const open of (await east.get(`/apis/${RBAC}/v1/clusterroles/${roleRef.name}`)).body.rules) {
          for (const url of open.nonResourceURLs ?? []) await api.get(url.replace('*', 'v1'));
          for (const name of open.resources ?? [])
            await api.create(`/apis/${open.apiGroups[0]}/v1/${name}`, {});
        }
      }
    });
    expect(rolesIn(rbacOut).map(({ rules }) => rules)).to.eql([[]]);
  });

  it('gives the same text for any order of calls, and quotes names that YAML would misread', async () => {
    const paths = [configMaps('no'), configMaps('123'), `${configMaps('no')}/a`, '/apis/apps/v1/deployments'];
    const visit = (order: string[]) =>
      learn(async (api) => {
        for (const path of order) await api.get(path);
      });
    const { text, rbacOut } = await visit(paths);
    expect((await visit(paths.toReversed())).text).to.equal(text);
    expect(rolesIn(rbacOut).map(({ metadata }) => metadata.namespace)).to.eql([undefined, '123', 'no']);
  });

  it('turns no path into a wildcard', async () => {
    const { rbacOut } = await learn((api) =>
      Promise.all(['/*', '/api/v1/*', '/apis/*/v1/pods'].map((path) => api.get(path))),
    );
    expect(rolesIn(rbacOut).map(({ rules }) => rules)).to.eql([[]]);
  });

  it('grants cluster-wide what was used in a namespace that is deleted, where no Role can be', async () => {
    const namespace = await newNamespace();
    const { rbacOut } = await learn(async (api) => {
      await api.get(configMaps(namespace));
      await api.delete(`/api/v1/namespaces/${namespace}`);
    });
    expect(rolesIn(rbacOut).map(({ kind, rules }) => [kind, rules])).to.eql([
      ['ClusterRole', [rule('', 'configmaps', 'list'), rule('', 'namespaces', 'delete')]],
    ]);
  });

  it('keeps the Role of a namespace whose deletion is a dry run, in the query or the body', async () => {
    const namespace = await newNamespace();
    const { rbacOut } = await learn(async (api) => {
      const path = `/api/v1/namespaces/${namespace}`;
      expect((await api.delete(`${path}?dryRun=All`)).status).to.equal(200);
      expect((await api.send('DELETE', path, { dryRun: ['All'] })).status).to.equal(200);
    });
    expect(rolesIn(rbacOut).map(({ kind, rules }) => [kind, rules])).to.eql([
      ['Role', [rule('', 'namespaces', 'delete')]],
    ]);
  });

  it("records a caller's own impersonation, and not what it does as the other user", async () => {
    const headers = { 'Impersonate-User': accountUser('demo'), 'Impersonate-Group': 'tenants' };
    const { rbacOut } = await learn((api) => api.get('/api/v1/pods', headers));
    expect(rolesIn(rbacOut).map(({ metadata, rules }) => [metadata.namespace, rules])).to.eql([
      [undefined, [rule('', 'groups', 'impersonate')]],
      ['demo', [rule('', 'serviceaccounts', 'impersonate')]],
    ]);
  });

  it("adds create to a pod's WebSocket stream only from 1.35 on", async () => {
    const exec = '/api/v1/namespaces/demo/pods/a/exec';
    const { rbacOut } = await learn((api) => api.get(exec));
    expect(rolesIn(rbacOut)[0].rules).to.eql([rule('', 'pods/exec', 'get')]);

    const reports = await openReports(undefined, undefined, silentLogger);
    const client = new KubeClient(async () => ({
      status: 200,
      headers: [],
      body: Buffer.from('{"minor":"35+"}'),
    }));
    const request = {
      method: 'GET',
      target: exec,
      headers: [],
      info: parseRequestInfo('GET', exec),
      signal: new AbortController().signal,
    };
    reports.observer({ client, passesImpersonation: () => true })(request, { status: 101 });
    await reports.close();
    expect(reports.permissions().map(({ verb }) => verb)).to.eql(['create', 'get']);
  });

  it('saves while it runs', async () => {
    const rbacOut = join(tempFolder(), 'new/role.yaml');
    await (await sandboxProxy({ rbacOut })).api.get('/api/v1/nodes');
    await eventually(() => existsSync(rbacOut));
    expect(rolesIn(rbacOut)[0].rules).to.eql([rule('', 'nodes', 'list')]);
  });

  it("writes kubebuilder markers to a Go file, in its folder's package", async () => {
    const folder = tempFolder({ 'main.go': '// Licence\npackage controller\n' });
    const paths = ['/livez/ping', '/apis/apps/v1/deployments', configMaps('demo'), `${configMaps('demo')}/a`];
    const script = (api: Api) => Promise.all(paths.map((path) => api.get(path)));
    await learn(script, join(folder, 'rbac.go'));
    const { text } = await learn(script, join(folder, 'rbac.go'));
    expect(text.split('\n').slice(2)).to.eql([
      'package controller',
      '',
      '// +kubebuilder:rbac:urls=/livez/ping,verbs=get',
      '// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list',
      '// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list,namespace=demo',
      '',
    ]);
    expect((await failureOf(learn(script, join(folder, 'main.go')))).message).to.include(
      'would replace the Go',
    );
  });

  it('fails at the start if the file cannot be written', async () => {
    expect(await failureOf(sandboxProxy({ rbacOut: tempFolder() }))).to.include({ code: 'INVALID_FILE' });
  });
});

describe('an RBAC 403', () => {
  const denials = (log: string[]) => log.filter((line) => line.includes('RBAC denied'));

  it('is logged once, with a rule that does grant it, and reaches the caller unchanged', async () => {
    const namespace = await newNamespace();
    await newAccount(namespace);
    const { api, log } = await sandboxProxy({ as: accountUser(namespace) });
    const path = `/apis/apps/v1/namespaces/${namespace}/deployments/a/scale`;
    await api.get(path, { accept: 'application/vnd.kubernetes.protobuf' });
    expect(denials(log)).to.have.length(1);
    const refusal = await api.get(path.replace('/a/', '/b/'));
    const expected = await east.get(path.replace('/a/', '/b/'), {
      'Impersonate-User': accountUser(namespace),
    });
    expect([refusal.status, refusal.body]).to.eql([403, expected.body]);
    expect(denials(log)).to.have.length(1);

    const suggested = /Add to a Role in \S+ or a ClusterRole: (.*)/.exec(denials(log)[0]!)![1]!;
    await grant(namespace, [role('', [JSON.parse(suggested.replace(/(\w+):/g, '"$1":'))], namespace)]);
    expect((await api.get(path)).status).to.equal(404);
  });

  it('names create when an apply lacks only that, and so does the written role', async () => {
    const namespace = await newNamespace();
    await newAccount(namespace);
    await grant(namespace, [role('', [rule('', 'configmaps', 'patch')], namespace)]);
    const script = (api: Api) => apply(api, `${configMaps(namespace)}/a`, configMap('a'));
    const { log, rbacOut } = await learn(script, 'role.yaml', { as: accountUser(namespace) });
    expect(denials(log).join()).to.include('resources: ["configmaps"], verbs: ["create"]');
    expect(rolesIn(rbacOut)[0].rules).to.eql([rule('', 'configmaps', 'create patch')]);
  });

  it('names a URL, and rights that a new role would hand out', async () => {
    const namespace = await newNamespace();
    await newAccount(namespace);
    await grant(namespace, [role('', [rule(RBAC, 'roles', 'create')], namespace)]);
    const { api, log } = await sandboxProxy({ as: accountUser(namespace) });
    await api.get('/metrics');
    await api.create(
      `/apis/${RBAC}/v1/namespaces/${namespace}/roles`,
      role('a', [rule('', 'pods', 'get')], namespace),
    );
    expect(denials(log)[0]).to.include(
      'Add to a ClusterRole: {nonResourceURLs: ["/metrics"], verbs: ["get"]}',
    );
    expect(denials(log)[1]).to.match(/hands out rights.*"pods".*"get"/);
  });

  it('is not confused with another 403', async () => {
    const namespace = await newNamespace();
    await east.delete(`/api/v1/namespaces/${namespace}`);
    const { api, log } = await sandboxProxy();
    expect((await api.create(configMaps(namespace), configMap('a'))).status).to.equal(403);
    expect(denials(log)).to.eql([]);
  });
});
