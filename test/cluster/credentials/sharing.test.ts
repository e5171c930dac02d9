import { expect } from 'chai';
import { type ProxyOptions, startProxy } from '../../../src/index.js';
import { closeAfterTest } from '../../support/cleanup.js';
import { configFor, save, startFarEnd, steeredPlugin } from '../../support/far-end.js';
import { plainClient } from '../../support/proxied.js';

const IDS = ['c-m-a', 'c-m-b', 'c-m-c'];
const CLUSTERS = { data: IDS.map((id) => ({ id, name: `named-${id}`, state: 'active' })) };

async function threeContexts(exec?: object) {
  const end = await startFarEnd();
  const plugin = steeredPlugin(undefined, exec);
  const config = configFor(end.origin, plugin.user);
  const { cluster } = config.clusters[0]!;
  const kubeconfig = save({
    ...config,
    'current-context': IDS[0],
    clusters: IDS.map((name) => ({
      name,
      cluster: { ...cluster, server: `${end.origin}/k8s/clusters/${name}` },
    })),
    contexts: IDS.map((name) => ({ name, context: { cluster: name, user: 'u' } })),
  });
  async function start(options: ProxyOptions) {
    const proxy = closeAfterTest(await startProxy({ kubeconfig, secure: false, ...options }));
    return async (context: string) => (await plainClient(proxy.cluster(context).url).send('/api')).status;
  }
  return { end, plugin, start };
}

describe('contexts that share a user', () => {
  it('run its plugin once, and once more for each expiry', async () => {
    const { end, plugin, start } = await threeContexts();
    const status = await start({ contexts: IDS });
    expect(plugin.runs()).to.have.length(1);

    end.acceptOnly((token) => token === 't2');
    expect(await Promise.all(IDS.map(status))).to.deep.equal([200, 200, 200]);
    end.acceptOnly((token) => token === 't3');
    for (const id of IDS) expect(await status(id)).to.equal(200);
    expect(plugin.runs()).to.have.length(3);
  });

  it('run it once with --rancher-cluster, the look-up included', async () => {
    const { end, plugin, start } = await threeContexts();
    end.answer = (_, response) => response.end(JSON.stringify(CLUSTERS));
    await start({ rancherCluster: ['named-c-m-b', 'named-c-m-c'] });
    expect(end.seen.map(({ url }) => url).join()).to.include('/v3/clusters');
    expect(plugin.runs()).to.have.length(1);
  });

  it('each run a plugin that is told of the cluster', async () => {
    const { end, plugin, start } = await threeContexts({ provideClusterInfo: true });
    await start({ contexts: IDS });
    expect(plugin.runs().map(({ spec }) => spec.cluster.server)).to.have.members(
      IDS.map((id) => `${end.origin}/k8s/clusters/${id}`),
    );
  });

  it('share nothing with another start', async () => {
    const { plugin, start } = await threeContexts();
    await start({});
    await start({});
    expect(plugin.runs()).to.have.length(2);
  });
});
