import { expect } from 'chai';
import { findResource } from '../../src/kube/discovery.js';
import { connectTo, failureOf } from '../support/far-end.js';
import { sharedSandbox } from '../support/sandbox.js';

describe('findResource', () => {
  it("takes kubectl's spellings", async () => {
    const { unguardedClient: client } = (await connectTo((await sharedSandbox()).kubeconfigPath)).connection;
    const expected = {
      cm: '/v1/configmaps',
      ConfigMap: '/v1/configmaps',
      'configmaps.v1.': '/v1/configmaps',
      'deploy.apps': 'apps/v1/deployments',
      'Deployment.v1.apps': 'apps/v1/deployments',
      events: '/v1/events',
      'events.events.k8s.io': 'events.k8s.io/v1/events',
      'roles.rbac': 'rbac.authorization.k8s.io/v1/roles',
      hpa: 'autoscaling/v2/horizontalpodautoscalers',
      'hpa.v1.autoscaling': 'autoscaling/v1/horizontalpodautoscalers',
    };
    for (const [spelling, resource] of Object.entries(expected)) {
      const { group, version, name } = await findResource(client, spelling);
      expect(`${group}/${version}/${name}`, spelling).to.equal(resource);
    }
    expect((await failureOf(findResource(client, 'pods.apps'))).code).to.equal('INVALID_OPTION');
  });
});
