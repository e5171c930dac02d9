// `npm run test:rancher`: checks what we assume about Rancher against a real one. It only reads.
import { expect } from 'chai';
import { identifyClusters, listClusters, startProxy } from '../../src/index.js';
import { failureOf } from '../support/far-end.js';

const contexts = process.env.RANCHER_CONTEXT;

describe('a real Rancher', () => {
  before(() =>
    expect(contexts, 'Set RANCHER_CONTEXT to the context of a downstream cluster').to.be.a('string'),
  );

  it('lists the cluster, and its id and its name lead to it', async () => {
    const { server, uid } = (await identifyClusters({ contexts }))[0]!;
    const listed = (await listClusters({ contexts })).find(({ id }) =>
      server.endsWith(`/k8s/clusters/${id}`),
    );
    expect(listed, `${server} in the list`).to.include({ state: 'active' });
    for (const rancherCluster of [listed!.id, listed!.name]) {
      expect((await identifyClusters({ contexts, rancherCluster }))[0]!.uid).to.equal(uid);
    }
  });

  it('has its management cluster refused, under both of its URLs', async () => {
    const root = (await identifyClusters({ contexts }))[0]!.server.replace(/\/k8s\/clusters\/.*/, '');
    for (const server of [root, `${root}/k8s/clusters/local`]) {
      expect((await failureOf(startProxy({ contexts, server, readOnly: true }))).code).to.equal(
        'MANAGEMENT_CLUSTER',
      );
    }
  });

  it('has a bad token recognised', async () => {
    const starting = startProxy({ contexts, token: 'token-none:expired', readOnly: true });
    expect((await failureOf(starting)).code).to.equal('LOGIN_FAILED');
  });

  it('streams a watch', async () => {
    await using proxy = await startProxy({ contexts, readOnly: true, secure: false });
    const answer = await fetch(`${proxy.cluster().url}/api/v1/namespaces?watch=true&timeoutSeconds=2`);
    expect(await answer.text()).to.include('"type":"ADDED"');
  });
});
