import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import {
  DEAD_PROXY,
  expectCleanEnd,
  needPrograms,
  note,
  PATIENCE_MS,
  type Running,
  runInSandbox,
} from './support.js';
import { ansibleEnvironment, edit, FIXTURES, runnersFolder } from './toolchains.js';

const FLAGS = [
  '--metrics-bind-address=0',
  '--health-probe-bind-address=0',
  '--leader-elect',
  '--leader-election-id=notes',
  '--leader-election-namespace=default',
];

/** In operator-sdk's layout, with the runner where `make run` would download it. */
async function project(framework: string, watch: string, files: Record<string, string>): Promise<string> {
  const crd = readFileSync(join(FIXTURES, 'python/crd.yaml'), 'utf8')
    .replaceAll('python', framework)
    .replace('storage: true', 'storage: true\n      subresources: { status: {} }');
  const folder = tempFolder({
    'watches.yaml': `- { group: ${framework}.example.com, version: v1, kind: Note, ${watch} }\n`,
    'config/crd/bases/notes.yaml': crd,
    'config/crd/kustomization.yaml': 'resources: [bases/notes.yaml]\n',
    ...files,
  });
  symlinkSync(await runnersFolder(), join(folder, 'bin'));
  return folder;
}

async function expectConfigMapToFollow(running: Running, framework: string, source: string) {
  await running.started();
  await running.create(note(framework, 'one'));
  await running.until('configmap/one', 'create');
  expect(await running.field('configmap/one', '.data.word')).to.equal('first-build');
  edit(source, 'first-build', 'second-build');
  await running.until('configmap/one', 'jsonpath={.data.word}=second-build');
  await running.waitFor(/successfully acquired lease/i, 2);
  expect(await running.field('configmap/one', '.metadata.ownerReferences[0].kind')).to.equal('Note');
  await expectCleanEnd(running, 2);
}

describe("operator-sdk's runners", function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this, 'go');
  });

  it('helm-operator leads, installs a chart, and upgrades it at a save', async () => {
    const template = 'helm-charts/note/templates/configmap.yaml';
    const cwd = await project('helm', 'chart: helm-charts/note', {
      'helm-charts/note/Chart.yaml': 'apiVersion: v2\nname: note\nversion: 0.1.0\n',
      [template]:
        'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  word: first-build\n',
    });
    const running = runInSandbox(['.', '--', ...FLAGS], { cwd });
    await expectConfigMapToFollow(running, 'helm', join(cwd, template));
  });

  it('ansible-operator leads, finds its own role and one from Galaxy, and runs the new tasks at a save', async function () {
    needPrograms(this, 'python3');
    const tasks = 'roles/note/tasks/main.yml';
    const metadata = {
      name: '{{ ansible_operator_meta.name }}',
      namespace: '{{ ansible_operator_meta.namespace }}',
    };
    const definition = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { word: '{{ word }}' } };
    const ANSIBLE_HOME = tempFolder({
      'roles/someone.writer/tasks/main.yml': JSON.stringify([{ 'kubernetes.core.k8s': { definition } }]),
    });
    // For a watch that names a role, ansible-runner narrows the search to that role's folder.
    const cwd = await project('ansible', 'playbook: playbooks/note.yml', {
      'playbooks/note.yml': '- { hosts: localhost, gather_facts: false, roles: [note] }\n',
      [tasks]: '- include_role: { name: someone.writer }\n  vars: { word: first-build }\n',
    });
    symlinkSync(await ansibleEnvironment(), join(cwd, '.venv'));
    // Its inner proxy needs port 8888: playbooks call that one whatever --proxy-port says.
    const running = runInSandbox(['.', '--', ...FLAGS], { cwd, env: { ...DEAD_PROXY, ANSIBLE_HOME } });
    await expectConfigMapToFollow(running, 'ansible', join(cwd, tasks));
  });
});
