import { expect } from 'chai';
import { startProxy } from '../../src/index.js';
import { CRDS } from '../../src/kube/crd.js';
import { LARGE_CRD_BYTES } from '../../src/sandbox/large-crds.js';
import { yaml } from '../features/manifests/support.js';
import { widgetCrd } from '../runner/support.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { direct, newNamespace, sharedSandbox, until } from '../support/sandbox.js';

const CONTEXT = 'c-m-east';
const api = () => direct(CONTEXT);

function largeCrd(group: string, plural = 'widgets', kind = 'Widget', type = 'integer') {
  const size = { type, default: 3, description: 'x'.repeat(LARGE_CRD_BYTES) };
  const crd = widgetCrd(group, { size }, { names: { plural, kind, shortNames: [`${plural}1`] } });
  crd.metadata.name = `${plural}.${group}`;
  afterTest(() => api().delete(`${CRDS}/${crd.metadata.name}`));
  return crd;
}

async function install(...crds: object[]) {
  const { kubeconfigPath } = await sharedSandbox();
  const folder = tempFolder({ 'crds.yaml': yaml(...crds) });
  closeAfterTest(await startProxy({ sandbox: { kubeconfigPath }, crds: folder }));
}

const failureOf = (work: Promise<unknown>) => work.then(() => 'no failure', String);
const isEstablished = ({ status }: any) => status.conditions?.[1]?.status === 'True';

describe('a large CRD in a sandbox', () => {
  it('ends as the API server would leave it, with no write of its status, and serves objects', async () => {
    const namespace = await newNamespace();
    const [ours, theirs] = [`ours.${namespace}.example`, `theirs.${namespace}.example`];
    await install(largeCrd(ours), largeCrd(ours, 'gadgets', 'Gadget'));
    await api().create(CRDS, largeCrd(theirs));
    const essence = async (group: string) => {
      const { metadata, spec, status } = await until(CONTEXT, `${CRDS}/widgets.${group}`, isEstablished);
      const conditions = status.conditions.map((each: object) => ({ ...each, lastTransitionTime: 0 }));
      const filled = [metadata.generation, !!metadata.uid, !!metadata.creationTimestamp];
      return { filled, spec: { ...spec, group: 0 }, status: { ...status, conditions } };
    };
    expect(await essence(ours)).to.eql(await essence(theirs));

    const widget = { apiVersion: `${ours}/v1`, kind: 'Widget', metadata: { name: 'one' } };
    const made = await api().create(`/apis/${ours}/v1/namespaces/${namespace}/widgets`, widget);
    expect([made.status, made.body.size]).to.eql([201, 3]);
    const hasStatusWriter = async (name: string) =>
      (await api().get(`${CRDS}/${name}`)).body.metadata.managedFields.some((each: any) => each.subresource);
    const names = [`widgets.${ours}`, `gadgets.${ours}`, `widgets.${theirs}`];
    expect(await Promise.all(names.map(hasStatusWriter))).to.eql([false, false, true]);
  });

  it('is refused in the words of the server if it is invalid', async () => {
    const crd = largeCrd(`${await newNamespace()}.example`, 'widgets', 'Widget', 'string');
    expect(await failureOf(install(crd))).to.match(/cannot apply the CRD .* must be of type string/);
    expect((await api().get(`${CRDS}/${crd.metadata.name}`)).status).to.equal(404);
  });

  it('does not get a name that another has', async () => {
    const group = `${await newNamespace()}.example`;
    await api().create(CRDS, largeCrd(group));
    await until(CONTEXT, `${CRDS}/widgets.${group}`, isEstablished);
    expect(await failureOf(install(largeCrd(group, 'others')))).to.match(/"Widget(List)?" is already in use/);
    const twins = [largeCrd(group, 'firsts', 'Twin'), largeCrd(group, 'seconds', 'Twin')];
    expect(await failureOf(install(...twins))).to.match(/"Twin(List)?" is already in use/);
  });
});
