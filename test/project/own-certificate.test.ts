import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { createAuthority } from '../../src/base/pki/authority.js';
import { findingsFor } from '../../src/project/findings.js';
import { Survey } from '../../src/project/survey/survey.js';
import { webhookFor, workload, yaml } from '../features/manifests/support.js';
import { widgetCrd } from '../runner/support.js';
import { afterTest, tempFolder } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { ROOT, run, runCli, startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { deployment, goModule } from './layouts.js';

const GROUP = 'shop.example.com';
const NO_BUBBLEWRAP = { bwrap: '#!/bin/sh\nexit 1' };

/** Does what cert-controller does: fills its Secret and exits, then waits for the files, and puts its authority everywhere. */
const operator = (top: string, ca: string) => `
import { execFileSync, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
const kubectl = (words, body) => execFileSync('kubectl', words.split(' '), { input: JSON.stringify(body) });
const patch = (what, body) => kubectl('patch ' + what + ' --type=merge -p ' + JSON.stringify(body));
const caBundle = '${btoa(ca)}';
const said = patch('secret/shop-cert -n shop-system', { data: { 'tls.key': caBundle } });
if (!said.includes('no change')) process.exit(0);
while (!existsSync('${top}/k8s-webhook-server/serving-certs/tls.crt')) await new Promise((done) => setTimeout(done, 50));
function inject() {
  const hooks = JSON.parse(kubectl('get mutatingwebhookconfiguration shop-${GROUP} -o json'));
  Object.assign(hooks.webhooks[0], { timeoutSeconds: 7 }).clientConfig.caBundle = caBundle;
  const { metadata, webhooks } = JSON.parse(kubectl('replace -o json -f -', hooks));
  return metadata.resourceVersion + ' ' + webhooks[0].timeoutSeconds;
}
console.log('injected', inject(), inject());
patch('crd/widgets.${GROUP}', { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } });
spawn('kubectl', ['get', 'configmaps', '--watch']);
process.env.TMPDIR = '${top}';
await import('${ROOT}fixtures/runner/webhook.js');
`;

async function writeProject(top: string): Promise<string> {
  const clientConfig = { service: { name: 'hooks', namespace: 'system', path: '/convert' } };
  const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } };
  const crd = widgetCrd(GROUP, { note: { type: 'string' } }, { conversion });
  crd.spec.versions.push({ ...crd.spec.versions[0], name: 'v2', storage: false });
  const manager = workload('Deployment', { name: 'controller-manager' });
  const pod = Object.assign(manager.spec.template.spec, {
    volumes: [{ name: 'cert', secret: { secretName: 'cert' } }],
  });
  const mountPath = `${top}/k8s-webhook-server/serving-certs`;
  Object.assign(pod.containers[0], { volumeMounts: [{ name: 'cert', mountPath }] });
  return tempFolder({
    'package.json': '{"type": "module", "main": "main.js"}',
    'main.js': operator(top, (await createAuthority('its own')).cert),
    'config/crd/crd.yaml': yaml(crd),
    'config/default/kustomization.yaml':
      'namespace: shop-system\nnamePrefix: shop-\nresources: [../manager, ../webhook]',
    'config/manager/kustomization.yaml': 'resources: [manager.yaml]',
    'config/manager/manager.yaml': yaml(manager),
    'config/webhook/kustomization.yaml': 'resources: [manifests.yaml, secret.yaml]',
    'config/webhook/manifests.yaml': yaml(webhookFor(GROUP)),
    'config/webhook/secret.yaml': 'apiVersion: v1\nkind: Secret\nmetadata:\n  name: cert\n',
  });
}

/** Stands for /tmp in the operator's fixed path. */
function newTop(): string {
  const top = `/tmp/kdp-test-${randomUUID()}`;
  afterTest(() => rmSync(top, { recursive: true, force: true }));
  return top;
}

describe('an operator that makes its own certificate', () => {
  async function startIn(top: string, scripts: Record<string, string>, kubectl: string) {
    const port = String(await sparePort());
    const PATH = [tempFolder(scripts), dirname(kubectl), process.env.PATH].join(':');
    const flags = ['--sandbox', '--no-controllers', '--webhook-port', port];
    return startCli(['run', ...flags, '.', '--', port], { cwd: await writeProject(top), env: { PATH } });
  }

  for (const [how, scripts] of Object.entries({ mounted: {}, linked: NO_BUBBLEWRAP })) {
    it(`starts with no settings and gets its webhooks' calls, with its files ${how}`, async function () {
      if (how === 'mounted') needProgram(this, 'bwrap');
      const kubectl = needProgram(this, 'kubectl');
      const top = newTop();
      const certs = join(top, 'k8s-webhook-server/serving-certs');
      if (how === 'linked') {
        // As a run that was killed leaves it.
        mkdirSync(dirname(certs), { recursive: true });
        symlinkSync('/gone', certs);
      }
      const running = await startIn(top, scripts, kubectl);
      const [, first, second] = await running.waitFor(/injected (\d+) 7 (\d+) 7/);
      expect(second, 'a second injection changes nothing').to.equal(first);
      const [, KUBECONFIG] = await running.waitFor(/serving for (.*)/);
      expect(existsSync(certs)).to.equal(how === 'linked');

      const env = { KUBECONFIG, KUBECACHEDIR: tempFolder() };
      for (const [version, note] of Object.entries({ v1: 'defaulted', v2: 'converted' })) {
        const input = JSON.stringify({
          apiVersion: `${GROUP}/${version}`,
          kind: 'Widget',
          metadata: { generateName: 'w' },
        });
        const args = ['create', '--raw', `/apis/${GROUP}/${version}/namespaces/default/widgets`, '-f', '-'];
        expect((await run(kubectl, args, { env, input })).output).to.include(`"note":"${note}"`);
      }
      await running.stop();
      expect(existsSync(dirname(certs)) && readdirSync(dirname(certs))).to.eql(how === 'linked' && []);
    });
  }

  it('does not fail `kdevproxy test` by its exit for the certificate', async function () {
    const [kubectl, top, port] = [needProgram(this, 'kubectl'), newTop(), String(await sparePort())];
    const flags = ['--no-controllers', '--webhook-port', port, '--add-arg', port];
    const { status, output } = await runCli(['test', ...flags, '.', '--', 'echo', 'the suite ran'], {
      cwd: await writeProject(top),
      env: { PATH: [dirname(kubectl), process.env.PATH].join(':') },
    });
    expect(output).to.contain('exited with status 0').and.contain('the suite ran');
    expect(status, output).to.equal(0);
  });

  it('is told what to do where its files can be neither mounted nor linked', async function () {
    const running = await startIn('/nowhere', NO_BUBBLEWRAP, needProgram(this, 'kubectl'));
    await running.waitFor(
      /may wait for its certificate in \/nowhere.*\$\(KDEVPROXY_ROOT\)\/nowhere.*--add-arg/,
    );
    await running.stop();
  });

  const SECRETS: [string, string, boolean][] = [
    ['an empty Secret for a certificate', 'metadata:\n  name: webhook-server-cert', true],
    ['one with an empty mapping', 'data: {}\nmetadata:\n  name: hooks-tls', true],
    ['one that is filled', 'metadata:\n  name: cert\ndata:\n  tls.crt: YQ==', false],
    ['one for something else', 'metadata:\n  name: token', false],
  ];
  for (const [title, rest, isOwn] of SECRETS) {
    it(`is ${isOwn ? '' : 'not '}told by ${title}`, async () => {
      const root = tempFolder({
        ...goModule('cmd'),
        Makefile: 'run:\n\tgo run ./cmd\n',
        'config/larger/kustomization.yaml': 'resources: [../plain]',
        'config/plain/kustomization.yaml': 'resources: [../manager, ../webhook]',
        'config/manager/kustomization.yaml': 'resources: [manager.yaml]',
        'config/webhook/kustomization.yaml': 'resources: [secret.yaml]',
        'config/manager/manager.yaml': deployment('controller-manager'),
        'config/webhook/secret.yaml': `kind: Service\n---\nkind: Secret\n${rest}\n`,
      });
      const { start, manifests } = await findingsFor(root, new Survey({}));
      expect([start.needsDeployment, manifests().webhooks]).to.eql([
        isOwn,
        `${root}/config/${isOwn ? 'plain' : 'webhook'}`,
      ]);
    });
  }
});
