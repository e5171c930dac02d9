import { expect } from 'chai';
import { finishRun } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { runCli } from '../../support/processes.js';
import { newNamespace, sharedSandbox } from '../../support/sandbox.js';
import { east, mustCreate } from '../rbac/support.js';

const REPORTER = `
import { readFileSync } from 'node:fs';
const { env, argv } = process;
const root = env.KDEVPROXY_ROOT;
const namespace = root && readFileSync(root + '/var/run/secrets/kubernetes.io/serviceaccount/namespace', 'utf8');
console.log(JSON.stringify({ env, args: argv.slice(2), namespace }));
`;
const fromField = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });

function deployment(metadata: { name: string; namespace: string; labels?: object }, container = {}) {
  const labels = { app: metadata.name };
  const spec = {
    serviceAccountName: 'widgets',
    containers: [{ name: 'manager', image: 'example/widget-operator', ...container }],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

const project = (...manifests: object[]) =>
  tempFolder({
    'package.json': JSON.stringify({ name: 'widget-operator', type: 'module', main: 'index.js' }),
    'index.js': REPORTER,
    'deploy/operator.yaml': manifests.map((each) => JSON.stringify(each, null, 2)).join('\n---\n'),
  });

describe("the project's own Deployment", () => {
  it("supplies on a sandbox what the user's shell leaves open, and what it lacks stops nothing", async () => {
    const settings = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'settings', namespace: 'shop' },
      data: { level: 'debug' },
    };
    const container = {
      args: ['--level=$(LEVEL)', '--config=/opt/image/op.yaml', '--token=$(TOKEN)'],
      env: [
        { name: 'LEVEL', valueFrom: { configMapKeyRef: { name: 'settings', key: 'level' } } },
        { name: 'TOKEN', valueFrom: { secretKeyRef: { name: 'absent', key: 'token' } } },
        { name: 'MODE', value: 'production' },
        fromField('NODE_NAME', 'spec.nodeName'),
        fromField('POD', 'metadata.name'),
      ],
    };
    const cwd = project(settings, deployment({ name: 'widget-operator', namespace: 'shop' }, container));
    const { status, stdout, stderr } = await runCli(['run', '--sandbox', '--no-watch', '.'], {
      cwd,
      env: { MODE: 'mine' },
    });
    expect(status, stderr).to.equal(0);
    const { env, args, namespace } = JSON.parse(stdout);
    expect([args, namespace, env.LEVEL, env.TOKEN, env.MODE]).to.eql([
      ['--level=debug'],
      'shop',
      'debug',
      undefined,
      'mine',
    ]);
    expect(env.NODE_NAME).to.match(/^sandbox-node/);
    expect(stderr)
      .to.include('the Secret shop/absent')
      .and.not.match(/running as|cannot be made/);
  });

  it('is refused on a real cluster while it has running Pods there, also under another name', async () => {
    const namespace = await newNamespace();
    const labels = { 'app.kubernetes.io/name': namespace };
    const cwd = project(deployment({ name: `${namespace}-operator`, namespace: 'shop', labels }));
    const installed = deployment({ name: 'release-operator', namespace, labels });
    const { metadata, spec } = installed.spec.template;
    await mustCreate(`/apis/apps/v1/namespaces/${namespace}/deployments`, installed);
    await mustCreate(`/api/v1/namespaces/${namespace}/pods`, {
      metadata: { ...metadata, name: 'pod' },
      spec,
    });
    const run = (...flags: string[]) => finishRun(['--no-watch', ...flags, '.'], { cwd });
    expect((await run()).status).to.equal(0);

    await east.patch(`/api/v1/namespaces/${namespace}/pods/pod/status`, { status: { phase: 'Running' } });
    const [refused, ...others] = await Promise.all([run(), run('--beside-deployed'), run('--read-only')]);
    expect([refused.status, refused.stdout, ...others.map(({ status }) => status)]).to.eql([3, '', 0, 0]);
    expect(refused.stderr)
      .to.include(`--deployment ${namespace}/release-operator`)
      .and.include('--beside-deployed');

    const forIde = [
      'serve',
      '-p0',
      '--write-env',
      'ide.env',
      '--kubeconfig',
      (await sharedSandbox()).kubeconfigPath,
    ];
    expect((await runCli(forIde, { cwd })).status).to.equal(3);
  });
});
