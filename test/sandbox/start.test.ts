import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { CRDS } from '../../src/kube/crd.js';
import { type OpenSandbox, openSandbox } from '../../src/sandbox/open.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { setEnv } from '../support/far-end.js';
import { run } from '../support/processes.js';
import { clientOf, realBinaries, THING } from './support.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const FIRST_OBJECTS = [
  `${RBAC}/clusterroles`,
  `${RBAC}/clusterrolebindings`,
  `${RBAC}/roles`,
  `${RBAC}/rolebindings`,
  '/apis/scheduling.k8s.io/v1/priorityclasses',
  '/api/v1/services',
  '/api/v1/namespaces',
];

async function firstObjectsOf(sandbox: OpenSandbox): Promise<{ name: string; uid: string }[]> {
  const lists = await Promise.all(FIRST_OBJECTS.map((path) => clientOf(sandbox).get(path)));
  return lists.flatMap(({ body }) => body.items.map(({ metadata }: any) => metadata));
}

describe("the sandbox's start", function () {
  this.timeout(180_000);

  it('has the same objects at once from a seed as without, and replaces a damaged seed', async () => {
    const cache = tempFolder();
    setEnv({ KUBEBUILDER_ASSETS: dirname((await realBinaries()).apiServer) });
    setEnv({ XDG_CACHE_HOME: cache });
    const unseeded = await firstObjectsOf(closeAfterTest(await openSandbox()));
    const sandbox = closeAfterTest(await openSandbox());
    const seeded = await firstObjectsOf(sandbox);
    expect((await clientOf(sandbox).get('/readyz')).status).to.equal(200);
    expect(seeded.map(({ name }) => name)).to.deep.equal(unseeded.map(({ name }) => name));
    const uids = (name: string) =>
      new Set([unseeded, seeded].map((all) => all.find((each) => each.name === name)!.uid));
    expect([uids('view').size, uids('kube-system').size]).to.deep.equal([1, 2]);

    const seeds = join(cache, 'kdevproxy', 'seeds');
    const seed = join(seeds, readdirSync(seeds)[0]!);
    writeFileSync(seed, readFileSync(seed).subarray(0, 1000));
    expect(await firstObjectsOf(closeAfterTest(await openSandbox()))).to.have.lengthOf(unseeded.length);
    expect(JSON.parse(readFileSync(seed, 'utf8'))).to.have.length.above(100);
  });

  describe('for a project', () => {
    let sandbox: OpenSandbox;
    after(() => sandbox?.close());

    it("keeps etcd's socket within macOS's limit under a long TMPDIR", async () => {
      const long = join(tempFolder(), 'x'.repeat(100));
      mkdirSync(long);
      setEnv({ TMPDIR: long });
      sandbox = await openSandbox({ largeCrds: true });
      expect(sandbox.etcd.socketPath).to.have.length.below(104);
    });

    it('has a folder that serves as KUBEBUILDER_ASSETS', async () => {
      for (const name of ['etcd', 'kube-apiserver'])
        expect((await run(join(sandbox.assetsFolder, name), ['--version'])).stdout).to.match(/\d+\.\d+\.\d+/);
    });

    it('makes a new CRD look old before its first create, which the API server would hold', async () => {
      const api = clientOf(sandbox);
      await api.make(await api.defineThings(), { ...THING, metadata: { name: 'first' } });
      const { metadata, status } = (await api.get(`${CRDS}/things.example.com`)).body;
      const { lastTransitionTime } = status.conditions.find(({ type }: any) => type === 'Established');
      expect(Date.parse(lastTransitionTime)).to.be.below(Date.parse(metadata.creationTimestamp));
    });

    it("lets CRDs past Rancher's limit, and nothing else", async () => {
      const api = clientOf(sandbox);
      const openAPIV3Schema = { type: 'object', description: 'x'.repeat(1_100_000) };
      const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }];
      const spec = {
        group: 'example.com',
        scope: 'Cluster',
        names: { plural: 'bigs', kind: 'Big' },
        versions,
      };
      const crd = { metadata: { name: 'bigs.example.com' }, spec };
      expect((await api.create(CRDS, crd)).status).to.equal(201);
      expect((await api.create('/api/v1/namespaces/default/configmaps', crd)).status).to.equal(500);
    });
  });
});
