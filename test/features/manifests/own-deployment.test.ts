import { expect } from 'chai';
import type { OwnDeployment } from '../../../src/project/own-deployment.js';
import { tempFolder } from '../../support/cleanup.js';
import { newNamespace } from '../../support/sandbox.js';
import { asOnSandbox, east, groupForTest, MUTATING, webhookFor, workload, yaml } from './support.js';

describe("the project's own Deployment", () => {
  let namespace: string;
  const core = (kind: string, name: string, rest = {}) => ({
    apiVersion: 'v1',
    kind,
    metadata: { name, namespace },
    ...rest,
  });
  const deployment = (name: string) => workload('Deployment', { name, namespace });
  const own = (source: string, name = 'op'): OwnDeployment => ({
    source,
    kind: 'Deployment',
    namespace,
    name,
    container: 'c',
  });
  const names = async (api: string, resource: string) =>
    (await east.get(`${api}/namespaces/${namespace}/${resource}`)).body.items.map(
      ({ metadata }: any) => metadata.name,
    );
  const deployments = () => names('/apis/apps/v1', 'deployments');

  beforeEach(async () => (namespace = `${await newNamespace()}-system`));

  it('gets what it needs from its source, and nothing that would block or mislead', async () => {
    const { group } = groupForTest();
    const issuer = { apiVersion: 'cert-manager.io/v1', kind: 'Issuer', metadata: { name: 'i' } };
    const needed = [core('ServiceAccount', 'op'), core('ConfigMap', 'settings'), core('Secret', 'login')];
    const source = tempFolder({
      'a.yaml': yaml(
        deployment('op'),
        deployment('second'),
        deployment('other'),
        issuer,
        webhookFor(group),
        ...needed,
      ),
    });
    const { launch, warnings } = await asOnSandbox({}, { hasGenerator: true }, [
      own(source),
      own(source, 'second'),
    ]);
    expect(await deployments()).to.eql(['op', 'second']);
    expect(await names('/api/v1', 'secrets')).to.eql(['login']);
    await launch();
    expect([await deployments(), (await east.get(`${MUTATING}/${group}`)).status, warnings]).to.eql([
      ['op', 'second'],
      404,
      [],
    ]);
  });

  it('costs only a warning where it is broken', async () => {
    const root = tempFolder({
      'a.yaml': yaml(core('ConfigMap', 'Bad_Name'), deployment('op')),
      'b.yaml': 'a: [',
    });
    const { launch, warnings } = await asOnSandbox({}, {}, [own(`${root}/a.yaml`), own(`${root}/b.yaml`)]);
    await launch();
    expect(await deployments()).to.eql(['op']);
    expect(warnings).to.have.length(2);
    expect(warnings.join()).to.include('Bad_Name').and.include('b.yaml is not valid');
  });

  it('yields to --apply', async () => {
    const settings = (from: string) => yaml(core('ConfigMap', 'settings', { data: { from } }));
    const root = tempFolder({ 'own.yaml': settings('own'), 'mine.yaml': settings('mine') });
    await (await asOnSandbox({ apply: `${root}/mine.yaml` }, {}, [own(`${root}/own.yaml`)])).launch();
    expect((await east.get(`/api/v1/namespaces/${namespace}/configmaps/settings`)).body.data).to.eql({
      from: 'mine',
    });
  });

  it('leaves a setting that the user has changed in the sandbox', async () => {
    const source = tempFolder({ 'a.yaml': yaml(core('ConfigMap', 'settings', { data: { from: 'own' } })) });
    const path = `/api/v1/namespaces/${namespace}/configmaps/settings`;
    const { launch, warnings } = await asOnSandbox({}, {}, [own(source)]);
    await east.patch(path, { data: { from: 'hand' } });
    await launch('asked');
    expect((await east.get(path)).body.data).to.eql({ from: 'hand' });
    expect(warnings.join()).to.include('stays as it was set');
  });

  it('is not written to any other cluster', async () => {
    const source = tempFolder({ 'a.yaml': yaml(deployment('op')) });
    await (await asOnSandbox({ crds: source }, { isSandbox: false }, [own(source)])).launch();
    expect((await east.get(`/api/v1/namespaces/${namespace}`)).status).to.equal(404);
  });
});
