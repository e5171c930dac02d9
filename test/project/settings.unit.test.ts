import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect } from 'chai';
import { readConfigFile } from '../../src/cli/config-file.js';
import { workOutProject } from '../../src/project/project.js';
import { initProject, draftProjectFile } from '../../src/project/settings-file.js';
import { tempFolder } from '../support/cleanup.js';
import { failureOf } from '../support/far-end.js';
import { crd, MAIN, settingsIn } from './layouts.js';

const JSON_CRD = JSON.stringify({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'a' },
  spec: { group: 'g' },
});
const KUBEBUILDER = {
  'go.mod': '',
  'cmd/main.go': MAIN,
  'config/crd/kustomization.yaml': '',
  'config/webhook/manifests.yaml': '',
};

describe("a project's settings", () => {
  const CASES: [string, Record<string, string>, string[], folder?: string][] = [
    ['kubebuilder', KUBEBUILDER, ['config/crd', 'config/webhook']],
    ["kubebuilder's main package", KUBEBUILDER, ['config/crd', 'config/webhook'], 'cmd'],
    [
      'a monorepo',
      { 'go.mod': '', 'a/main.go': MAIN, 'a/config/crd/bases/a.yaml': '', 'config/webhook/b': '' },
      ['a/config/crd/bases'],
      'a',
    ],
    [
      'CRDs that are not generated yet',
      {
        'api/v1/types.go': '',
        Makefile: 'manifests:\n\tcontroller-gen output:crd:artifacts:config=config/crd/bases',
      },
      ['config/crd/bases'],
    ],
    ['Maven', { 'pom.xml': 'crd-generator-maven-plugin' }, ['target/classes/META-INF/fabric8']],
    ['Gradle', { 'build.gradle.kts': 'crd-generator-apt' }, ['build/classes/java/main/META-INF/fabric8']],
    [
      'Maven with modules',
      {
        'pom.xml': '',
        'api/pom.xml': 'crd-generator-maven-plugin',
        'api/src/main/A.java': '',
        'op/pom.xml': '<artifactId>shop-api</artifactId>',
        'op/src/main/B.java': 'void main()',
      },
      ['api/target/classes/META-INF/fabric8'],
    ],
    ['Quarkus', { 'pom.xml': 'quarkus-operator-sdk' }, ['target/kubernetes']],
    [
      'Java with written CRDs',
      { 'pom.xml': '', 'src/main/resources/a.yml': crd('a') },
      ['src/main/resources/a.yml'],
    ],
    [
      'kopf',
      { 'op.py': '', 'crd.yaml': crd('a'), 'obj.yaml': 'kind: A', '.venv/crd.yaml': crd('b') },
      ['crd.yaml'],
    ],
    [
      'kube-rs, with copies',
      {
        'yaml/crd.yaml': crd('a'),
        'yaml/all.yaml': crd('a'),
        'charts/c/templates/crd.yaml': crd('{{ .a }}'),
      },
      ['yaml/crd.yaml'],
    ],
    [
      "a chart's crds/",
      { 'chart/Chart.yaml': '', 'chart/crds/a.yaml': crd('a'), 'chart/crds/b.yaml': crd('b') },
      ['chart/crds'],
    ],
    ["a chart's templates", { 'chart/Chart.yaml': '', 'chart/templates/a.yaml': crd('{{ .a }}') }, ['chart']],
    ['a package beside pkg/cmd', { 'pkg/cmd/a.go': '', 'pkg/crds/a.yaml': crd('a') }, ['pkg/crds']],
    [
      'a scaffold that was left behind',
      { 'config/crd/kustomization.yaml': '- bases/a.yaml', 'pkg/crds/a.yaml': crd('a') },
      ['pkg/crds'],
    ],
    ['the manual, if nothing else has them', { 'docs/a.yaml': crd('a') }, ['docs/a.yaml']],
    ['webhooks that another program serves', { ...KUBEBUILDER, 'webhook/main.go': MAIN }, ['config/crd']],
    [
      'a flag that is off by default',
      { ...KUBEBUILDER, 'cmd/b.go': 'package main\nflag.Bool("webhook", false)' },
      ['config/crd'],
    ],
    [
      'a run target that turns them on',
      {
        ...KUBEBUILDER,
        'cmd/b.go': 'package main\nflag.Bool("webhook", false)',
        Makefile: 'run:\n\tgo run ./cmd --webhook',
      },
      ['config/crd', 'config/webhook'],
    ],
    ['JSON', { 'deploy/a.json': JSON_CRD }, ['deploy/a.json']],
    [
      'flow style',
      { 'deploy/a.yaml': JSON_CRD.replaceAll('"', '').replaceAll(':', ': ') },
      ['deploy/a.yaml'],
    ],
    ['a list', { 'a.yaml': `kind: List\nitems:\n- ${JSON_CRD}` }, ['a.yaml']],
    ['Windows line endings', { 'a.yaml': `\uFEFF${crd('a').replaceAll('\n', '\r\n')}` }, ['a.yaml']],
    [
      'examples, if nothing else has them',
      { 'example/crd/a.yaml': crd('a'), 'example/crd-full/a.yaml': crd('a') },
      ['example/crd'],
    ],
    [
      'a demo beside them',
      { 'deploy/a.yaml': crd('as.a.io'), 'examples/b.yaml': crd('bs.a.io'), 'mon/c.yaml': crd('cs.c.io') },
      ['deploy/a.yaml'],
    ],
    [
      'another module',
      { 'go.mod': '', 'cmd/op/main.go': MAIN, 'api/go.mod': '', 'api/crds/a.yaml': crd('a') },
      ['api/crds'],
      'cmd/op',
    ],
    [
      'components',
      {
        'config/parts/crd/kustomization.yaml': 'resources: [bases/a.yaml]',
        'config/parts/crd/bases/a.yaml': crd('a'),
        'config/parts/crd/patches/a.yaml': crd('a').replace('group', 'conversion'),
        'config/parts/webhook/manifests.yaml': '',
      },
      ['config/parts/crd', 'config/parts/webhook'],
    ],
    [
      'a run target that turns webhooks off',
      { ...KUBEBUILDER, Makefile: 'run:\n\tENABLE_WEBHOOKS=false go run ./cmd' },
      ['config/crd'],
    ],
    [
      "other people's CRDs",
      { 'vendor/crd.yaml': crd('a'), 'test/crd.yaml': crd('b'), 'sub/main.go': '', 'sub/crd.yaml': crd('c') },
      [],
    ],
  ];
  for (const [name, files, expected, folder = ''] of CASES) {
    it(`are found for ${name}`, async () => {
      const { crds = [], webhooks = [] } = await settingsIn(files, folder);
      expect([crds, webhooks].flat()).to.eql(expected);
    });
  }

  it('are found in UTF-16, and beside a pipe', async () => {
    const root = tempFolder();
    writeFileSync(`${root}/a.yaml`, `\uFEFF${crd('a')}`, 'utf16le');
    execFileSync('mkfifo', [`${root}/b.yaml`]);
    expect((await draftProjectFile(root)).settings.crds?.map((path) => resolve(path))).to.eql([
      `${root}/a.yaml`,
    ]);
  });

  it('are worked out only for a folder, and only if the user has named none', async () => {
    const root = tempFolder({ ...KUBEBUILDER, 'bin/go': '#!/bin/sh' });
    const names = async (operator: string | string[], options: object) =>
      Object.keys((await workOutProject(operator, options, { env: { PATH: `${root}/bin` } })).workedOut);
    expect(await names(root, { sandbox: true })).to.eql(['crds', 'webhooks', 'controllers']);
    expect(await names(root, { sandbox: true, controllers: false })).to.eql(['crds', 'webhooks']);
    expect(await names(root, {})).to.eql(['crds', 'webhooks']);
    for (const options of [{ detect: false }, { crds: 'a' }, { webhooks: 'a' }])
      expect(await names(root, { sandbox: true, ...options })).to.eql([]);
    for (const operator of [`${root}/bin/go`, ['go']]) expect(await names(operator, {})).to.eql([]);
  });

  it('are written as a file that gives them back', async () => {
    const root = tempFolder({ 'my: op #1/a, b.yaml': crd('a'), 'my: op #1/c.yaml': crd('c') });
    const file = `${root}/kdevproxy.yaml`;
    const { crds } = await initProject(`${root}/my: op #1`, { file });
    expect(crds).to.have.length(2);
    expect(await readConfigFile(file)).to.eql({
      crds: crds!.map((path) => resolve(path)),
      installCrds: 'sandbox',
      controllers: true,
    });
  });

  for (const name of ['kdevproxy.yaml', 'kdevproxy.yml']) {
    it(`never replace or hide a ${name}`, async () => {
      const root = tempFolder({ [name]: 'mine' });
      const error = await failureOf(initProject(root, { file: `${root}/kdevproxy.yaml` }));
      expect(error.message).to.include(`${name} already exists`);
      expect(readFileSync(`${root}/${name}`, 'utf8')).to.equal('mine');
    });
  }
});
