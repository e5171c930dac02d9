import { CoreV1Api, makeInformer } from '@kubernetes/client-node';
import { expect } from 'chai';
import { type OperatorOptions, startOperator } from '../../../src/index.js';
import { PROTOBUF } from '../../../src/kube/protobuf.js';
import { afterTest, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { needProgram } from '../../support/programs.js';
import { configMap, configMaps } from '../../support/proxied.js';
import { direct, newNamespace, sharedSandbox, until } from '../../support/sandbox.js';
import { cachingProxy, eventually, frameReader, type Headers, openWhenReady } from './support.js';

describe('real informers and the cache', () => {
  describe('kube-controller-manager', () => {
    let program: string;
    before(function () {
      program = needProgram(this, 'kube-controller-manager');
    });

    /** It lists in protobuf. Its controller makes a ReplicaSet for each Deployment, and keeps its replicas right. */
    async function restartOnce(context: string, watchList: boolean, options?: OperatorOptions) {
      const namespace = await newNamespace(context);
      const deployments = `/apis/apps/v1/namespaces/${namespace}/deployments`;
      const create = (name: string) => {
        const labels = { app: name };
        const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
        return direct(context).create(deployments, {
          metadata: { name },
          spec: { selector: { matchLabels: labels }, template },
        });
      };
      const reconciled = (name: string) =>
        until(
          context,
          `${deployments}/${name}`,
          ({ metadata, status }) => status.observedGeneration === metadata.generation,
        );
      const folder = tempFolder({
        manager: `#!/bin/sh
          exec ${program} --kubeconfig "$KUBECONFIG" --secure-port=0 --leader-elect=false \\
            --controllers=deployment-controller --feature-gates=WatchListClient=${watchList} 2>/dev/null`,
      });
      await Promise.all([create('before'), create('steady')]);
      const { kubeconfigPath: kubeconfig } = await sharedSandbox();
      const operator = closeAfterTest(
        await startOperator(`${folder}/manager`, { kubeconfig, contexts: [context], ...options }),
      );
      await Promise.all([reconciled('before'), reconciled('steady')]);

      const seen = operator.proxy.calls().length;
      await operator.restart();
      await direct(context).patch(`${deployments}/before`, { spec: { replicas: 3 } });
      await reconciled('before');
      // Its caches are synced by now, so only the watch can tell it of this one.
      await create('after');
      await reconciled('after');
      const sets = (await direct(context).get(deployments.replace('deployments', 'replicasets'))).body.items;
      expect(sets.map(({ metadata, spec }: any) => `${metadata.labels.app} ${spec.replicas}`)).to.eql([
        'after 1',
        'before 3',
        'steady 1',
      ]);
      return operator.proxy
        .calls()
        .slice(seen)
        .filter(({ cached, resource }) => cached && resource === 'deployments');
    }

    it('is served its list warm after a restart', async () => {
      expect((await restartOnce('c-m-east', false)).map(({ verb }) => verb)).to.eql(['list']);
    });

    it('is served its initial events warm', async () => {
      const calls = await restartOnce('c-m-west', true);
      expect(calls.map(({ verb, query }) => [verb, query.includes('sendInitialEvents=true')])).to.eql([
        ['watch', true],
      ]);
    });

    it('is not with `cache: false`', async () => {
      expect(await restartOnce('c-m-east', false, { cache: false })).to.eql([]);
    });
  });

  describe('the first call, as a client spells it', () => {
    const GO_STREAM =
      '?allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan&sendInitialEvents=true' +
      '&timeout=7m3s&timeoutSeconds=423&watch=true';
    const go = (accept: string) => ({ accept, 'accept-encoding': 'gzip' });
    const calls: [client: string, query: string, headers?: Headers][] = [
      ['client-go', '?limit=500&resourceVersion=0', go(`${PROTOBUF},application/json`)],
      ['client-go, streaming', GO_STREAM, go(`${PROTOBUF},application/json`)],
      ['client-go, dynamic', '?limit=500&resourceVersion=0', go('application/json')],
      ['controller-runtime', '?limit=500&resourceVersion=0', go(`${PROTOBUF}, */*`)],
      ['controller-runtime, streaming JSON', GO_STREAM, go('application/json, */*')],
      ['kube-rs', '?&limit=500'],
      ['kube-rs, any version', '?&resourceVersion=0&resourceVersionMatch=NotOlderThan'],
      [
        'kube-rs, streaming',
        '?&watch=true&timeoutSeconds=290&allowWatchBookmarks=true&sendInitialEvents=true' +
          '&resourceVersionMatch=NotOlderThan&resourceVersion=0',
      ],
      ['kopf', '', { accept: '*/*', 'accept-encoding': 'gzip, deflate' }],
      ['fabric8', '?resourceVersion=0'],
    ];
    for (const [client, query, headers] of calls) {
      it(`${client}: is warm the second time`, async () => {
        const path = configMaps(await newNamespace('c-m-west'));
        await direct('c-m-west').create(path, configMap('only'));
        const { api, wasWarm } = await cachingProxy('c-m-west');
        async function start(): Promise<boolean> {
          const answer = await openWhenReady(api, path + query, headers);
          const isStream = query.includes('watch=true');
          const parts = isStream ? await frameReader(answer)('initial-events-end') : await answer.toArray();
          expect(Buffer.concat(parts).toString()).to.include('only');
          return wasWarm();
        }
        expect([await start(), await start()]).to.eql([false, true]);
      });
    }
  });

  it("client-node's informer starts warm, and then hears of changes", async () => {
    const namespace = await newNamespace();
    const path = configMaps(namespace);
    const server = direct('c-m-east');
    for (const name of ['kept', 'changed', 'deleted']) await server.create(path, configMap(name, { n: '1' }));
    const { proxy } = await cachingProxy('c-m-east');
    const config = await proxy.cluster().kubeConfig();
    async function startInformer() {
      const informer = makeInformer(config, path, () =>
        config.makeApiClient(CoreV1Api).listNamespacedConfigMap({ namespace }),
      );
      afterTest(() => informer.stop());
      await informer.start();
      return informer;
    }

    await (await startInformer()).stop();
    await server.patch(`${path}/changed`, { data: { n: '2' } });
    await server.delete(`${path}/deleted`);
    const informer = await startInformer();
    const held = () => informer.list().map(({ metadata, data }) => `${metadata!.name} ${data!.n}`);
    expect(held()).to.eql(['changed 2', 'kept 1']);
    expect(proxy.calls({ verb: 'list' }).map(({ cached }) => cached)).to.eql([false, true]);
    await server.delete(`${path}/kept`);
    await eventually('it hears of the deletion', async () => held().length === 1);
  });
});
