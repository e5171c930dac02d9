import { writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'chai';
import { ManifestPath, type RenderContext } from '../../src/project/rendering/render.js';
import { widgetCrd } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { eventually, failureOf } from '../support/far-end.js';
import { needProgram } from '../support/programs.js';
import { sandboxProxy } from '../support/proxied.js';

const configMap = (name: string) => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n`;
const CRD = JSON.stringify(widgetCrd('example.com'));
const CRDS = { kinds: /^CustomResourceDefinition$/ };
const CHART = { 'Chart.yaml': 'apiVersion: v2\nname: demo\nversion: 0.1.0', 'crds/widgets.yaml': CRD };
const OVERLAY = {
  'base/kustomization.yaml': 'resources: [map.yaml]\nconfigMapGenerator: [{name: made, envs: [made.env]}]',
  'base/map.yaml': configMap('a'),
  'base/made.env': 'A=1',
  'overlay/kustomization.yaml': 'namePrefix: my-\nresources: [../base]',
};

function open(path: string, PATH: string, more: Partial<RenderContext> = {}) {
  const warnings: string[] = [];
  const environment = async () => ({ PATH, HOME: tempFolder() });
  const source = new ManifestPath(path, { environment, warn: (text) => warnings.push(text), ...more });
  const names = async () => (await source.read()).map(({ object }: any) => object.metadata?.name);
  return { source, names, warnings };
}

describe('rendering a path', () => {
  const NO_PROGRAMS = '/nonexistent';

  it('builds a kustomization, and again only when an input changes, also outside its folder', async function () {
    const root = tempFolder(OVERLAY);
    const { source, names } = open(`${root}/overlay`, dirname(needProgram(this, 'kubectl')));
    const first = await source.read();
    expect(await source.read()).to.equal(first);
    writeFileSync(`${root}/base/made.env`, 'A=1');
    expect(await source.read()).to.equal(first);
    const [, made] = await names();
    writeFileSync(`${root}/base/made.env`, 'A=2');
    expect(await names())
      .to.include('my-a')
      .and.have.length(2)
      .and.not.include(made);
    expect((await source.watchRoots()).map(({ path }) => path.slice(root.length))).to.eql([
      '/overlay',
      '/base',
      '/base/made.env',
    ]);
  });

  it('parses only the file that has changed, among the CRDs that a kustomization lists', async () => {
    const folder = tempFolder({
      'kustomization.yaml': 'resources: [a.yaml, b.yaml]',
      'a.yaml': CRD,
      'b.yaml': CRD,
    });
    const { source, names } = open(folder, NO_PROGRAMS, CRDS);
    const [first] = await source.read();
    writeFileSync(`${folder}/b.yaml`, configMap('b'));
    expect(await names()).to.eql(['widgets.example.com', 'b']);
    expect((await source.read())[0]).to.equal(first);
  });

  it('does so at a save while a proxy runs', async function () {
    needProgram(this, 'kubectl');
    const role = (resource: string) =>
      `apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: r}\nrules: [{apiGroups: [""], resources: [${resource}], verbs: [list]}]`;
    const root = tempFolder({ ...OVERLAY, 'base/map.yaml': role('pods') });
    const { api, proxy } = await sandboxProxy({ rbacCheck: `${root}/overlay` });
    await api.get('/api/v1/nodes');
    expect(proxy.failedChecks).to.have.length(1);
    writeFileSync(`${root}/base/map.yaml`, role('nodes'));
    await eventually(() => proxy.failedChecks.length === 0);
  });

  it("prefers the project's own bin/, and no bin/ outside a project", async () => {
    const printing = (name: string) => `#!/bin/sh\necho '{"kind": "A", "metadata": {"name": "${name}"}}'`;
    const root = tempFolder({
      'bin/kustomize': printing('stranger'),
      'path/kustomize': printing('path'),
      'own/Makefile': '',
      'own/bin/kustomize-v5.3.0': printing('own'),
      'own/config/kustomization.yaml': '',
      'other/kustomization.yaml': '',
      'node/package.json': '{}',
      'node/bin/kustomize': printing('node'),
      'node/deploy/kustomization.yaml': '',
    });
    expect(await open(`${root}/own/config/kustomization.yaml`, `${root}/path`).names()).to.eql(['own']);
    expect(await open(`${root}/node/deploy`, `${root}/path`).names()).to.eql(['node']);
    expect(await open(`${root}/other`, `${root}/path`).names()).to.eql(['path']);
  });

  it("passes on the renderer's complaint, and knows that a file is still to come", async function () {
    const folder = tempFolder({ 'kustomization.yaml': 'resources: [gone.yaml]' });
    const { source } = open(folder, dirname(needProgram(this, 'kubectl')));
    expect(await source.isComplete()).to.equal(false);
    const error = await failureOf(source.read());
    expect(error.code).to.equal('INVALID_FILE');
    expect(error.message).to.include(`cannot render ${folder}`).and.include('gone.yaml');
  });

  it('renders a chart with its CRDs, and without the hooks that an install does not run', async function () {
    const hook = (name: string) => `${configMap(name)}  annotations: {helm.sh/hook: ${name}}\n`;
    const root = tempFolder({
      ...CHART,
      'values.yaml': 'word: hello',
      'templates/map.yaml': configMap('{{ .Values.word }}-{{ .Release.Namespace }}'),
      'templates/hooks.yaml': ['pre-install', 'pre-delete', 'test'].map(hook).join('---\n'),
    });
    const { names } = open(root, dirname(needProgram(this, 'helm')), { namespace: 'demo' });
    expect(await names()).to.eql(['widgets.example.com', 'hello-demo', 'pre-install']);
    writeFileSync(`${root}/values.yaml`, 'word: goodbye');
    expect(await names()).to.include('goodbye-demo');
  });

  describe('without a renderer', () => {
    it('takes the files of a kustomization that only lists them', async () => {
      const files = {
        'kustomization.yaml': 'resources: [a.yaml]',
        'a.yaml': configMap('a'),
        'b.yaml': configMap('b'),
      };
      const { names, warnings } = open(tempFolder(files), NO_PROGRAMS);
      expect([await names(), warnings]).to.eql([['a'], []]);
    });

    it('takes the plain files, with a warning, if they have what is wanted', async () => {
      const folder = tempFolder({ 'kustomization.yaml': 'namespace: a\nresources: [a.yaml]', 'a.yaml': CRD });
      const { names, warnings } = open(folder, NO_PROGRAMS, CRDS);
      expect(await names()).to.eql(['widgets.example.com']);
      expect(warnings.join()).to.include('as plain files');
      expect((await failureOf(open(folder, NO_PROGRAMS).names())).code).to.equal('COMMAND_NOT_FOUND');
    });

    it("takes a chart's crds/, unless a template has more", async () => {
      const chart = (kind: string) =>
        tempFolder({ ...CHART, 'templates/a.yaml': `kind: ${kind}\nspec: {{ .a }}` });
      expect(await open(chart('Pod'), NO_PROGRAMS, CRDS).names()).to.eql(['widgets.example.com']);
      const error = await failureOf(open(chart('CustomResourceDefinition'), NO_PROGRAMS, CRDS).names());
      expect(error.message).to.include('without helm');
    });

    it('says what to install for an overlay', async () => {
      const error = await failureOf(open(`${tempFolder(OVERLAY)}/overlay`, NO_PROGRAMS, CRDS).names());
      expect(error.code).to.equal('COMMAND_NOT_FOUND');
      expect(error.message).to.include('without kustomize or kubectl');
    });
  });
});
