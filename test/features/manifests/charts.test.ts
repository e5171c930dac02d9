import { readdirSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { widgetCrd } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';
import { needProgram } from '../../support/programs.js';
import { newNamespace } from '../../support/sandbox.js';
import { asOnSandbox, east, groupForTest, yaml } from './support.js';

const chartFile = (name: string, more = '') => `apiVersion: v2\nname: ${name}\nversion: 0.1.0\n${more}`;
const needs = (name: string) =>
  `dependencies: [{name: ${name}, version: 0.1.0, repository: "file://../${name}"}]`;
const template = (name: string, data: Record<string, string>) =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata:\n` +
  Object.entries(data)
    .map(([key, value]) => `  ${key}: {{ ${value} | quote }}\n`)
    .join('');
const has = (api: string) => `.Capabilities.APIVersions.Has "${api}"`;
const VERSION = '.Capabilities.KubeVersion.Version';

describe('a chart under --apply', () => {
  let namespace: string;
  let version: string;
  const dataOf = async (name: string, place = namespace) =>
    (await east.get(`/api/v1/namespaces/${place}/configmaps/${name}`)).body.data;

  beforeEach(async function () {
    needProgram(this, 'helm');
    namespace = await newNamespace();
    version = (await east.get('/version')).body.gitVersion;
  });

  it("is told the cluster's version and APIs, with those of its own crds/ and of --crds", async () => {
    const [own, named] = [groupForTest().group, groupForTest().group];
    const asked = {
      a: has('apps/v1/Deployment'),
      b: has(`${own}/v1/Widget`),
      c: has(`${named}/v1`),
      d: has('no.example/v1'),
    };
    const root = tempFolder({
      'chart/Chart.yaml': chartFile('chart'),
      'chart/crds/a.yaml': yaml(widgetCrd(own)),
      'chart/templates/a.yaml': template('a', { ...asked, version: VERSION }),
      'crd.yaml': yaml(widgetCrd(named)),
    });
    await asOnSandbox({ namespace, apply: `${root}/chart`, crds: `${root}/crd.yaml` });
    expect(await dataOf('a')).to.eql({ a: 'true', b: 'true', c: 'true', d: 'false', version });
  });

  it('takes values as Helm does, follows their files, and goes into the namespace of its release', async () => {
    const root = tempFolder({
      'chart/Chart.yaml': chartFile('chart'),
      'chart/values.yaml': 'a: chart\nb: chart\nc: chart',
      'chart/templates/a.yaml': template('a', {
        a: '.Values.a',
        b: '.Values.b',
        c: '.Values.c',
        ns: '.Release.Namespace',
      }),
      'mine.yaml': 'b: file\nc: file',
    });
    const releaseNamespace = `${namespace}-release`;
    const options = { apply: `${root}/chart`, values: `${root}/mine.yaml`, set: 'c=set', releaseNamespace };
    const { launch, inputs } = await asOnSandbox({ namespace, ...options });
    expect(await dataOf('a', releaseNamespace)).to.eql({
      a: 'chart',
      b: 'file',
      c: 'set',
      ns: releaseNamespace,
    });
    expect(inputs).to.include(options.values);
    writeFileSync(options.values, 'b: edited');
    await launch();
    expect((await dataOf('a', releaseNamespace)).b).to.equal('edited');
  });

  it('gets its file:// dependencies as they are now, and none of its files changes', async () => {
    const root = tempFolder({
      'top/Chart.yaml': chartFile('top', needs('sub')),
      'top/charts/sub-0.1.0.tgz': 'stale',
      'sub/Chart.yaml': chartFile('sub', needs('leaf')),
      'leaf/Chart.yaml': chartFile('leaf'),
      'leaf/templates/a.yaml': template('a', { v: '"one"' }),
    });
    const before = readdirSync(root, { recursive: true });
    const { launch, inputs } = await asOnSandbox({ namespace, apply: `${root}/top` });
    expect(inputs).to.include(`${root}/leaf`);
    writeFileSync(`${root}/leaf/templates/a.yaml`, template('a', { v: '"two"' }));
    await launch();
    expect([await dataOf('a'), readdirSync(root, { recursive: true })]).to.eql([{ v: 'two' }, before]);

    writeFileSync(`${root}/leaf/Chart.yaml`, chartFile('leaf', needs('top')));
    expect((await failureOf(launch())).message).to.include('depends on itself');
  });

  it('may stand in a kustomization', async function () {
    needProgram(this, 'kubectl');
    const apply = tempFolder({
      'kustomization.yaml': 'helmCharts: [{name: app, releaseName: app}]',
      'charts/app/Chart.yaml': chartFile('app'),
      'charts/app/values.yaml': 'a: b',
      'charts/app/templates/a.tpl': template('a', { version: VERSION }),
    });
    const { inputs } = await asOnSandbox({ namespace, apply });
    expect(await dataOf('a')).to.eql({ version });
    expect(inputs).to.include(`${apply}/charts/app/templates/a.tpl`);
  });

  it('keeps the values of --set out of its error', async () => {
    const apply = tempFolder({ 'Chart.yaml': chartFile('a'), 'templates/a.yaml': '{{ fail "no way" }}' });
    const error = await failureOf(asOnSandbox({ namespace, apply, set: 'password=s3cret' }));
    expect(explain(error)).to.include('no way').and.not.include('s3cret');
  });
});
