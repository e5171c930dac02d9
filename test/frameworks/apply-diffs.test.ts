import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { startOperator } from '../../src/index.js';
import { followPage, kubeconfigFor } from '../observe/support.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { configMap, configMaps } from '../support/proxied.js';
import { direct, newNamespace, until } from '../support/sandbox.js';
import { needPrograms, PATIENCE_MS } from './support.js';
import { FIXTURES, kubebuilderScaffold, QUICK_GO } from './toolchains.js';

const east = direct('c-m-east');
const READS_WISHES = { apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] };

describe("the diffs of a controller-runtime operator's applies", function () {
  this.timeout(PATIENCE_MS);
  let program: string;
  before(async function () {
    needPrograms(this, 'go', 'make');
    program = join(tempFolder(), 'applier');
    const where = { cwd: await kubebuilderScaffold(), env: { ...process.env, ...QUICK_GO } };
    await promisify(execFile)('go', ['build', '-o', program, join(FIXTURES, 'applier/main.go')], where);
  });

  for (const mayList of [true, false]) {
    it(`show only its own changes, for a developer who may ${mayList ? '' : 'not '}list`, async () => {
      const namespace = await newNamespace();
      const path = `/apis/apps/v1/namespaces/${namespace}/deployments/web`;
      const verbs = ['get', 'create', 'patch', ...(mayList ? ['list', 'watch'] : [])];
      const { proxy } = closeAfterTest(
        await startOperator([program], {
          kubeconfig: await kubeconfigFor('apps', 'deployments', verbs, READS_WISHES),
          env: { NAMESPACE: namespace, WATCH_DEPLOYMENTS: String(mayList) },
          inspect: true,
        }),
      );
      const page = await followPage(proxy.inspectorUrl!);
      await east.create(configMaps(namespace), configMap('web', { image: 'v0' }));
      await until('c-m-east', path);
      for (let round = 1; round <= 3; round++) {
        for (let count = 1; count <= 15; count++) {
          await east.patch(`${path}/status`, { status: { replicas: count } });
          await east.patch(path, { metadata: { labels: { team: count % 2 ? 'a' : null } } });
        }
        await east.patch(`${configMaps(namespace)}/web`, { data: { image: `v${round}` } });
        await until('c-m-east', path, ({ spec }) => spec.template.spec.containers[0].image === `v${round}`);
      }
      await proxy.nextCall({ verb: 'patch' });

      const shown: string[] = [];
      const applies = proxy.calls({ verb: 'patch', status: 200 });
      for (const call of applies) {
        const { note, changes = [] } = await page.diffOf(call);
        shown.push(...(note ? [note] : changes.map((change: any) => `${change.path} ${change.after}`)));
      }
      expect(applies.length).to.be.above(10);
      expect(shown).to.deep.equal(
        [1, 2, 3].map((round) => `spec.template.spec.containers[name=web].image "v${round}"`),
      );
    });
  }
});
