import { expect } from 'chai';
import { parseManifests } from '../../src/base/files/manifests.js';
import { applyObjects } from '../../src/kube/apply.js';
import { KubeClient } from '../../src/kube/client.js';
import { openStandalone } from '../../src/session/proxy.js';
import { newGroup, widgetCrd } from '../runner/support.js';
import { afterTest } from '../support/cleanup.js';
import { CRDS } from '../support/operator.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';

describe('applying objects', () => {
  let client: KubeClient;
  const apply = (text: string, namespace = 'default') =>
    applyObjects(client, parseManifests(text, 'the text'), namespace) as Promise<any[]>;

  beforeEach(async () => {
    const { proxy, clusters } = await openStandalone({ kubeconfig: (await sharedSandbox()).kubeconfigPath });
    afterTest(() => proxy.close());
    client = clusters[0]!.client;
  });

  it('puts what others need first, and gives the results in the order given', async () => {
    const group = newGroup();
    const namespace = group.split('.')[0]!;
    afterTest(() => direct('c-m-east').delete(`${CRDS}/widgets.${group}`));
    const objects = [
      { apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name: 'w' } },
      widgetCrd(group),
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    ];
    const stored = await apply(objects.map((each) => JSON.stringify(each)).join('\n'), namespace);
    expect(stored.map(({ kind, metadata }) => [kind, metadata.namespace])).to.eql([
      ['Widget', namespace],
      ['CustomResourceDefinition', undefined],
      ['Namespace', undefined],
    ]);
  });

  it('takes back an object that was saved from the server, and drops a key that has gone', async () => {
    const text = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {a: x, b: x}';
    const [saved] = await apply(text, await newNamespace());
    const [changed] = await apply(JSON.stringify({ ...saved, data: { a: 'z' } }));
    expect([changed.metadata.uid, changed.data]).to.eql([saved.metadata.uid, { a: 'z' }]);
  });

  for (const [text, message] of [
    ['apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndta: {}', '.dta: field not declared'],
    ['apiVersion: no.example/v1\nkind: Thing\nmetadata: {name: c}', 'does not serve the kind Thing'],
    ['apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: c}', 'metadata.name of a ConfigMap is missing'],
    ['data: {}', 'without a kind'],
  ] as const) {
    it(`refuses: ${message}`, async () => {
      const error = await Promise.resolve(text)
        .then(apply)
        .catch((reason) => reason);
      expect(error.message).to.include(message);
    });
  }
});
