import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { finishRun, widgetCrd } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { sparePort } from '../support/ports.js';
import { ROOT, run, startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { direct } from '../support/sandbox.js';

const CERTS = 'k8s-webhook-server/serving-certs';
const USERS_CERTS = { [`${CERTS}/tls.crt`]: 'my cert', [`${CERTS}/tls.key`]: 'my key' };
const service = (path: string) => ({ service: { name: 'webhook-service', namespace: 'system', path } });

const CONFIGURATION = JSON.stringify({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name: 'picky' },
  webhooks: [
    {
      name: 'picky.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: service('/validate'),
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] }],
    },
  ],
});

function convertedCrd() {
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: service('/convert') };
  const crd = widgetCrd(
    'example.com',
    { note: { type: 'string' } },
    { conversion: { strategy: 'Webhook', webhook } },
  );
  crd.spec.versions.push({ ...crd.spec.versions[0], name: 'v2', storage: false });
  return JSON.stringify(crd);
}

describe('run --webhooks', () => {
  it("gets real admission and conversion calls on the sandbox, and leaves the user's certificates be", async function () {
    const kubectl = needProgram(this, 'kubectl');
    const TMPDIR = tempFolder(USERS_CERTS);
    const cwd = tempFolder({
      'hooks/manifests.yaml': CONFIGURATION,
      'hooks/selector_patch.yaml': JSON.stringify({
        ...JSON.parse(CONFIGURATION),
        webhooks: [{ name: 'picky.example.com', namespaceSelector: {} }],
      }),
      'hooks/service.yaml': 'kind: Service',
      'crd.yaml': convertedCrd(),
    });
    const port = String(await sparePort());
    const flags = ['--sandbox', '--webhooks', 'hooks', '--webhook-port', port, '--crds', 'crd.yaml'];
    const running = startCli(['run', ...flags, `${ROOT}fixtures/runner/webhook.js`, '--', port], {
      cwd,
      env: { TMPDIR },
    });
    const [, KUBECONFIG] = await running.waitFor(/serving for (.*)/);
    const env = { KUBECONFIG, KUBECACHEDIR: tempFolder() };
    const call = async (args: string[], input = '') => (await run(kubectl, args, { env, input })).output;

    // The API server tells nobody when a new webhook takes effect.
    const probe = ['create', 'secret', 'generic', 'probe', '--dry-run=server'];
    await eventually(async () => !(await call(probe)).includes('created'));
    expect(await call(['create', 'secret', 'generic', 'mine'])).to.include('the webhook dislikes mine');
    const widget = JSON.stringify({ apiVersion: 'example.com/v2', kind: 'Widget', metadata: { name: 'w' } });
    expect(
      await call(['create', '--raw', '/apis/example.com/v2/namespaces/default/widgets', '-f', '-'], widget),
    ).to.include('"note":"converted"');
    await running.stop();
    expect(readFileSync(join(TMPDIR, CERTS, 'tls.key'), 'utf8')).to.equal('my key');
  });

  for (const [whose, files, start] of [
    ['ours', {}, '-----BEGIN CERTIFICATE'],
    ["the user's", USERS_CERTS, 'my cert'],
  ] as const) {
    it(`registers nothing on another cluster, and serves with ${whose}`, async () => {
      const options = {
        cwd: tempFolder({ 'hooks.yaml': CONFIGURATION }),
        env: { TMPDIR: tempFolder(files) },
      };
      const { stdout, stderr } = await finishRun(
        ['--webhooks', 'hooks.yaml', '--', 'sh', '-c', `cat "$TMPDIR/${CERTS}/tls.crt"`],
        options,
      );
      expect(stdout.slice(0, start.length)).to.equal(start);
      expect(stderr).to.include('webhooks are not registered');
      expect(
        (
          await direct('c-m-east').get(
            '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/picky',
          )
        ).status,
      ).to.equal(404);
    });
  }
});
