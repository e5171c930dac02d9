import { writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { startProxy } from '../../src/index.js';
import { yaml } from '../features/manifests/support.js';
import { RBAC, role, rule } from '../features/rbac/support.js';
import { widgetCrd } from '../runner/support.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { keptLog } from '../support/log.js';
import { needProgram } from '../support/programs.js';
import { clientOf } from '../support/proxied.js';

const containers = [{ name: 'main', image: 'none' }];
const named = (apiVersion: string, kind: string, name: string, namespace = 'shop') => ({
  apiVersion,
  kind,
  metadata: { name, namespace },
});
const target = ({ apiVersion, kind, metadata }: ReturnType<typeof named>) => ({
  apiVersion,
  kind,
  ...metadata,
});
const WAIT = { timeoutMs: 90_000 };

describe('manifests in a sandbox with controllers', function () {
  this.timeout(240_000);

  it('are in place for the account, roll out, follow a save, and have their children collected', async function () {
    for (const program of ['kube-controller-manager', 'kubectl', 'helm']) needProgram(this, program);
    const web = named('apps/v1', 'Deployment', 'web');
    const pod = named('v1', 'Pod', 'alone', 'elsewhere');
    const widget = named('example.com/v1', 'Widget', 'sample');
    const template = { metadata: { labels: { app: 'web' } }, spec: { serviceAccountName: 'op', containers } };
    const root = tempFolder({
      'crd.yaml': yaml(widgetCrd('example.com')),
      'chart/Chart.yaml': 'apiVersion: v2\nname: demo\nversion: 0.1.0',
      'chart/values.yaml': 'replicas: 1',
      'chart/templates/web.yaml': yaml({
        ...web,
        spec: { replicas: 0, selector: { matchLabels: { app: 'web' } }, template },
      }).replace('replicas: 0', 'replicas: {{ .Values.replicas }}'),
      'rbac/kustomization.yaml': 'namespace: shop\nresources: [all.yaml]',
      'rbac/all.yaml': yaml(
        {
          ...named(`${RBAC}/v1`, 'RoleBinding', 'op'),
          roleRef: { apiGroup: RBAC, kind: 'Role', name: 'op' },
          subjects: [{ kind: 'ServiceAccount', name: 'op', namespace: 'shop' }],
        },
        role('op', [rule('example.com', 'widgets', 'delete')], 'shop'),
        named('v1', 'ServiceAccount', 'op'),
      ),
      'rest.yaml': yaml(widget, { ...pod, spec: { containers } }),
    });
    const { logger, warnings } = keptLog();
    const proxy = closeAfterTest(
      await startProxy({
        sandbox: true,
        controllers: true,
        crds: `${root}/crd.yaml`,
        apply: ['rest.yaml', 'chart', 'rbac'].map((path) => `${root}/${path}`),
        serviceAccount: 'shop/op',
        logger,
      }),
    );
    const { direct } = proxy.cluster();
    const asAccount = clientOf(proxy.kubeconfigPath);

    const owner: any = await direct.waitFor(target(widget), Boolean, WAIT);
    const child = named('v1', 'ConfigMap', 'child');
    const ownerReferences = [
      { apiVersion: owner.apiVersion, kind: 'Widget', name: 'sample', uid: owner.metadata.uid },
    ];
    await direct.apply([{ ...child, metadata: { ...child.metadata, ownerReferences } }]);
    expect((await asAccount.get('/api/v1/namespaces/shop/configmaps')).status).to.equal(403);
    expect((await asAccount.delete('/apis/example.com/v1/namespaces/shop/widgets/sample')).status).to.equal(
      200,
    );
    await direct.waitFor(target(child), (object) => !object, WAIT);

    await direct.waitFor(target(pod), (object: any) => object?.status.phase === 'Running', WAIT);
    await direct.waitFor(target(web), (object: any) => object?.status.availableReplicas === 1, WAIT);
    writeFileSync(`${root}/chart/values.yaml`, 'replicas: 3');
    await direct.waitFor(target(web), (object: any) => object?.status.availableReplicas === 3, WAIT);
    expect(warnings.filter((line) => !line.includes('list configmaps'))).to.eql([]);
  });
});
