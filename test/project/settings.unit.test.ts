import { readFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { expect } from 'chai';
import { readConfigFile } from '../../src/cli/config-file.js';
import { initProject } from '../../src/project/settings-file.js';
import { projectSettings, withProjectSettings } from '../../src/project/settings.js';
import { tempFolder } from '../support/cleanup.js';
import { failureOf } from '../support/far-end.js';

const crd = (name: string) =>
  `apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: ${name}}\nspec: {group: g}\n`;
const KUBEBUILDER = {
  'go.mod': '',
  'cmd/main.go': '',
  'config/crd/kustomization.yaml': '',
  'config/webhook/manifests.yaml': '',
};

describe("a project's settings", () => {
  const CASES: [string, Record<string, string>, string[], folder?: string][] = [
    ['kubebuilder', KUBEBUILDER, ['config/crd', 'config/webhook']],
    ["kubebuilder's main package", KUBEBUILDER, ['config/crd', 'config/webhook'], 'cmd'],
    [
      'a monorepo',
      { 'go.mod': '', 'a/config/crd/bases/a.yaml': '', 'config/webhook/b': '' },
      ['a/config/crd/bases'],
      'a',
    ],
    [
      'CRDs that are not generated yet',
      { 'api/v1/types.go': '', Makefile: '\tcontroller-gen output:crd:artifacts:config=config/crd/bases' },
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
        'op/pom.xml': 'op',
        'op/src/main/B.java': '',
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
    [
      "other people's CRDs",
      { 'vendor/crd.yaml': crd('a'), 'test/crd.yaml': crd('b'), 'sub/go.mod': '', 'sub/crd.yaml': crd('c') },
      [],
    ],
  ];
  for (const [name, files, expected, folder = ''] of CASES) {
    it(`are found for ${name}`, async () => {
      const root = tempFolder(files);
      const { crds = [], webhooks = [] } = await projectSettings(`${root}/${folder}`);
      expect([crds, webhooks].flat().map((path) => relative(root, path))).to.eql(expected);
    });
  }

  it('are worked out only for a folder, and only if the user has named none', async () => {
    const root = tempFolder(KUBEBUILDER);
    const names = async (operator: string | string[], options: object) => [
      ...(await withProjectSettings(operator, options)).workedOut,
    ];
    expect(await names(root, { sandbox: true })).to.eql(['crds', 'webhooks', 'controllers']);
    expect(await names(root, { sandbox: true, controllers: false })).to.eql(['crds', 'webhooks']);
    expect(await names(root, {})).to.eql(['crds', 'webhooks']);
    for (const options of [{ detect: false }, { crds: 'a' }, { webhooks: 'a' }])
      expect(await names(root, { sandbox: true, ...options })).to.eql([]);
    for (const operator of [`${root}/go.mod`, [root]]) expect(await names(operator, {})).to.eql([]);
  });

  it('are written as a file that gives them back', async () => {
    const root = tempFolder({ 'my: op #1/a, b.yaml': crd('a'), 'my: op #1/c.yaml': crd('c') });
    const file = `${root}/kdevproxy.yaml`;
    const { crds } = await initProject(`${root}/my: op #1`, { file });
    expect(crds).to.have.length(2);
    expect(await readConfigFile(file)).to.eql({
      crds: crds!.map((path) => resolve(path)),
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
