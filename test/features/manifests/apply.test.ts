import { writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { runScript, widgetCrd } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';
import { sparePort } from '../../support/ports.js';
import { ROOT, start } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { newNamespace, until } from '../../support/sandbox.js';
import { asOnSandbox, east, groupForTest, MUTATING, scaffold, workload, yaml } from './support.js';

const configMap = (name: string, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});

describe('--apply', () => {
  let group: string;
  let crdPath: string;
  let namespace: string;
  const widget = (version = 'v1') => ({
    apiVersion: `${group}/${version}`,
    kind: 'Widget',
    metadata: { name: 'w' },
  });
  const widgetPath = () => `/apis/${group}/v1/namespaces/${namespace}/widgets/w`;
  const core = (path: string) => `/api/v1/namespaces/${namespace}/${path}`;
  const status = async (path: string) => (await east.get(path)).status;

  function installation() {
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'manager' } };
    const issuer = { apiVersion: 'cert-manager.io/v1', kind: 'Issuer', metadata: { name: 'i' } };
    return tempFolder({
      ...scaffold(group),
      'config/default/kustomization.yaml': `namespace: ${namespace}\nresources: [../crd, ../webhook, rest.yaml]`,
      'config/default/rest.yaml': yaml(account, issuer, { ...issuer, kind: 'Certificate' }),
      'samples/widget.yaml': yaml(widget('v2')),
    });
  }

  beforeEach(async () => {
    ({ group, crdPath } = groupForTest());
    namespace = await newNamespace();
  });

  it('is refused outside the sandbox', async () => {
    const error = await failureOf(
      runScript('true', { apply: tempFolder({ 'a.yaml': yaml(configMap('a')) }) }),
    );
    expect([error.code, error.message]).to.eql(['INVALID_OPTION', '--apply is only for a sandbox']);
  });

  it('has everything in place before the next feature attaches, in a namespace that it makes', async () => {
    namespace += '-new';
    await asOnSandbox({
      namespace,
      apply: tempFolder({ 'a.yaml': yaml(widget()), 'b.yaml': yaml(widgetCrd(group)) }),
    });
    expect(await status(widgetPath())).to.equal(200);
  });

  it('makes a namespace that an object names and no manifest has, and says so', async () => {
    namespace += '-named';
    const object = { ...configMap('a'), metadata: { name: 'a', namespace } };
    const { lines } = await asOnSandbox({ apply: tempFolder({ 'a.yaml': yaml(object) }) });
    expect(await status(core('configmaps/a'))).to.equal(200);
    expect(lines.join('\n')).to.match(new RegExp(`created the namespace ${namespace} .*a\\.yaml`));
  });

  it('puts accounts in before the generator runs, and custom resources after it', async () => {
    const root = tempFolder({ 'a.yaml': yaml(widget(), configMap('early')) });
    const options = { namespace, apply: `${root}/a.yaml`, crds: `${root}/crd.yaml` };
    const { launch, warnings } = await asOnSandbox(options, { hasGenerator: true });
    expect(await status(core('configmaps/early'))).to.equal(200);
    writeFileSync(options.crds, yaml(widgetCrd(group)));
    await launch();
    expect([await status(widgetPath()), warnings]).to.eql([200, []]);
  });

  it('installs CRDs while the build runs, and follows a generator that changes their scope', async () => {
    const crds = tempFolder({ 'crd.yaml': yaml(widgetCrd(group)) });
    const { launch } = await asOnSandbox({ crds }, { hasGenerator: true });
    expect((await until('c-m-east', crdPath)).spec.scope).to.equal('Namespaced');
    writeFileSync(`${crds}/crd.yaml`, yaml(widgetCrd(group, {}, { scope: 'Cluster' })));
    await launch();
    expect((await east.get(crdPath)).body.spec.scope).to.equal('Cluster');

    writeFileSync(`${crds}/crd.yaml`, yaml(widgetCrd(group)));
    expect((await failureOf(launch())).message).to.include('immutable');
  });

  it('applies again what has changed, and all of it when asked', async () => {
    const apply = tempFolder({ 'a.yaml': yaml(configMap('a'), configMap('b')) });
    const { launch } = await asOnSandbox({ namespace, apply });
    await east.delete(core('configmaps/b'));
    writeFileSync(`${apply}/a.yaml`, yaml(configMap('a', { k: 'v' }), configMap('b')));
    await launch();
    expect((await east.get(core('configmaps/a'))).body.data).to.eql({ k: 'v' });
    expect(await status(core('configmaps/b'))).to.equal(404);
    await launch('asked');
    expect(await status(core('configmaps/b'))).to.equal(200);
  });

  it('warns of a sample outside the namespaces that the operator watches', async () => {
    const far = { ...widget(), metadata: { name: 'w', namespace: `${namespace}-far` } };
    const apply = tempFolder({
      'near.yaml': yaml(widget(), widgetCrd(group), { ...configMap('c'), metadata: far.metadata }),
      'far.yaml': yaml(far),
    });
    const { events, warnings } = await asOnSandbox({ namespace, apply });
    events.emit('environment', { WATCH_NAMESPACE: '' });
    expect(warnings).to.eql([]);
    events.emit('environment', { WATCH_NAMESPACE: `other,${namespace}` });
    expect(warnings).to.have.length(1);
    expect(warnings[0]).to.include(`far.yaml puts a Widget in the namespace ${namespace}-far`);
  });

  const jobImages = async () =>
    (await east.get(`/apis/batch/v1/namespaces/${namespace}/jobs`)).body.items.map(
      ({ spec }: any) => spec.template.spec.containers[0].image,
    );

  it('replaces a Job that was edited, unless the edit is invalid in itself', async () => {
    const job = (image: string) => yaml(workload('Job', { name: 'j' }, image));
    const apply = tempFolder({ 'a.yaml': job('x:1') });
    const { launch } = await asOnSandbox({ namespace, apply });
    writeFileSync(`${apply}/a.yaml`, job(''));
    expect((await failureOf(launch())).code).to.equal('INVALID_FILE');
    expect(await jobImages()).to.eql(['x:1']);
    writeFileSync(`${apply}/a.yaml`, job('x:2'));
    await launch();
    expect(await jobImages()).to.eql(['x:2']);
  });

  it('creates each object with a generateName once, and again when it is edited', async () => {
    const jobs = (...images: string[]) =>
      yaml(...images.map((image) => workload('Job', { generateName: 'j-' }, image)));
    const apply = tempFolder({ 'a.yaml': jobs('a', 'a') });
    const { launch } = await asOnSandbox({ namespace, apply });
    await launch('asked');
    expect(await jobImages()).to.eql(['a', 'a']);
    writeFileSync(`${apply}/a.yaml`, jobs('a', 'b'));
    await launch();
    expect(await jobImages()).to.have.members(['a', 'a', 'b']);
  });

  it('lets nothing that calls a Service block a write, and skips unknown kinds with one warning', async function () {
    needProgram(this, 'kubectl');
    const root = installation();
    const { launch, warnings } = await asOnSandbox({
      namespace,
      apply: [`${root}/samples`, `${root}/config/default`],
    });
    await launch();
    const paths = [core('serviceaccounts/manager'), widgetPath(), `${MUTATING}/${group}`];
    expect(await Promise.all(paths.map(status))).to.eql([200, 200, 404]);
    expect(warnings.filter((line) => line.includes('cert-manager.io'))).to.have.length(1);
    expect(warnings.join())
      .to.include('add --webhooks')
      .and.include('without the conversion webhook')
      .and.include('https:// URL');
  });

  it("holds a sample back until the operator's webhook answers", async function () {
    needProgram(this, 'kubectl');
    const root = installation();
    const webhookPort = await sparePort();
    const apply = [`${root}/config/default`, `${root}/samples`];
    const { launch, lines, webhooksAnswer } = await asOnSandbox({
      namespace,
      apply,
      webhooks: `${root}/config/webhook`,
      webhookPort,
    });
    const { overrides: env } = await launch();
    expect(lines.filter((line) => line.includes('holding back 1 object'))).to.have.length(1);
    expect((await east.get(crdPath)).body.spec.conversion.webhook.clientConfig.url).to.include(
      `:${webhookPort}/`,
    );
    writeFileSync(`${root}/samples/widget.yaml`, yaml(widget('v1')));
    await launch();
    expect(await webhooksAnswer()).to.equal(false);
    start(process.execPath, [`${ROOT}fixtures/runner/webhook.js`, String(webhookPort)], { env });
    expect((await until('c-m-east', widgetPath())).note).to.equal('defaulted');
    expect(await webhooksAnswer()).to.equal(true);
    await east.delete(widgetPath());
  });

  it("takes its webhooks out of a sandbox that it shares, and leaves another run's", async () => {
    const other = groupForTest().group;
    const open = (name: string) =>
      asOnSandbox({ webhooks: `${tempFolder(scaffold(name))}/config/webhook` }, { isSandboxShared: true });
    const runs = [await open(group), await open(other)];
    for (const { launch } of runs) await launch();
    await runs[0]!.close();
    expect([await status(`${MUTATING}/${group}`), await status(`${MUTATING}/${other}`)]).to.eql([404, 200]);
  });

  it('takes its webhooks out of a sandbox that is kept', async () => {
    const webhooks = `${tempFolder(scaffold(group))}/config/webhook`;
    const { launch, close } = await asOnSandbox({ webhooks, state: 'kept' });
    await launch();
    expect(await status(`${MUTATING}/${group}`)).to.equal(200);
    await close();
    expect(await status(`${MUTATING}/${group}`)).to.equal(404);
  });

  it("names the file and gives the server's reason for an object that it refuses", async () => {
    const apply = tempFolder({ 'bad.yaml': yaml(configMap('Not_A_Name')) });
    const error = await failureOf(asOnSandbox({ namespace, apply }));
    expect(error.code).to.equal('INVALID_FILE');
    expect(error.message).to.match(/bad\.yaml.*Not_A_Name.*RFC 1123/);
  });
});
