import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { createAuthority } from '../../src/base/pki/authority.js';
import { keepWriting } from '../features/intercept/support.js';
import { tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { sparePort } from '../support/ports.js';
import { run, startCli } from '../support/processes.js';
import { needPrograms, PATIENCE_MS } from './support.js';
import { edit, QUICK_GO, writeKubebuilderProject } from './toolchains.js';

const WEBHOOK = 'internal/webhook/v1/widget_webhook.go';
const STEP_MS = 300_000;
const SYSTEM = 'widgets-system';
const env = { GOFLAGS: QUICK_GO.GOFLAGS };

const widget = (name: string) =>
  JSON.stringify({ apiVersion: 'demo.example.com/v1', kind: 'Widget', metadata: { name }, spec: {} });

/** `kdevproxy sandbox --controllers` plays the remote cluster, from a folder of its own. */
async function remoteCluster(files: Record<string, string> = {}) {
  const sandbox = startCli(['sandbox', '--controllers'], { cwd: tempFolder(files) });
  const [, KUBECONFIG = ''] = await sandbox.waitFor(/export KUBECONFIG='(.*)'/, 1, PATIENCE_MS);
  const attempt = (words: string[], input = '') => run('kubectl', words, { env: { KUBECONFIG }, input });
  async function kubectl(words: string, input?: string): Promise<string> {
    const { status, stdout, stderr } = await attempt(words.split(' '), input);
    if (status !== 0) throw new Error(`kubectl ${words}: ${stderr}`);
    return stdout;
  }
  return {
    kubectl,
    /** What the webhooks make of a new Widget: its default, or their refusal. */
    verdict: async (name: string, namespace = 'default'): Promise<string> => {
      const words = `apply -n ${namespace} -f - --dry-run=server -o=jsonpath={.spec.foo}`.split(' ');
      const { stdout, stderr } = await attempt(words, widget(name));
      return stdout + stderr;
    },
    start: (cwd: string, args: string[]) => startCli(['run', ...args], { cwd, env: { ...env, KUBECONFIG } }),
  };
}

describe('--intercept, with a kubebuilder operator', function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this, 'go', 'make');
  });

  it('lets a changed webhook decide in place of the deployed one, which decides again afterwards', async function () {
    needPrograms(this, 'bwrap');
    const [cwd, binaries] = [tempFolder(), tempFolder()];
    await writeKubebuilderProject(cwd);
    const built = await run('sh', ['-ec', `make manifests; go build -buildvcs=false -o ${binaries} ./cmd`], {
      cwd,
      env,
    });
    expect(built.status, built.stderr).to.equal(0);
    const certs = '"$KDEVPROXY_ROOT/tmp/k8s-webhook-server/serving-certs"';
    const flags = `--leader-elect --webhook-port=$KDEVPROXY_PORT_9443 --webhook-cert-path=${certs} --health-probe-bind-address=127.0.0.1:$KDEVPROXY_PORT_8081`;
    const pods = [{ image: 'controller', run: `exec ${join(binaries, 'cmd')} ${flags}` }];
    const { kubectl, verdict, start } = await remoteCluster({ 'kdevproxy.yaml': JSON.stringify({ pods }) });

    // What cert-manager would do.
    const authority = await createAuthority('widgets');
    const { cert, key } = await authority.issueServer([`widgets-webhook-service.${SYSTEM}.svc`]);
    writeFileSync(join(cwd, 'tls.crt'), cert);
    writeFileSync(join(cwd, 'tls.key'), key);
    const manifests = (await kubectl(`kustomize ${cwd}/config/default`))
      .split(/^---\n/m)
      .filter((each) => !each.startsWith('apiVersion: cert-manager.io'))
      .map((each) => each.replace(/^( *)service:$/gm, `$1caBundle: ${btoa(authority.cert)}\n$&`));
    await kubectl('apply --server-side -f -', manifests.join('---\n'));
    await kubectl(
      `-n ${SYSTEM} create secret tls webhook-server-cert --cert=${cwd}/tls.crt --key=${cwd}/tls.key`,
    );
    await kubectl(`-n ${SYSTEM} rollout status deployment`);
    await eventually(async () => (await verdict('one')) === 'defaulted');
    await eventually(() => kubectl(`-n ${SYSTEM} get leases -o=jsonpath={..holderIdentity}`));
    await kubectl('create -f -', widget('stored'));
    const converted = () =>
      kubectl('get widgets.v2.demo.example.com -o=jsonpath={..foo} --field-selector=metadata.name=stored');
    expect(await converted()).to.include('converted');
    const ownership = () =>
      kubectl(
        `-n ${SYSTEM} get services,mutatingwebhookconfigurations,validatingwebhookconfigurations,crds --show-managed-fields -o=jsonpath={..managedFields}{..annotations}{..selector}{..path}`,
      );
    const before = await ownership();

    edit(join(cwd, WEBHOOK), '"defaulted"', '"from-the-laptop"');
    edit(join(cwd, 'api/v2/widget_conversion.go'), '"converted"', '"converted-here"');
    const [webhookPort, metricsPort] = [`--webhook-port=${await sparePort()}`, await sparePort()];
    const own = [
      '--leader-elect',
      webhookPort,
      '--health-probe-bind-address=0',
      `--metrics-bind-address=127.0.0.1:${metricsPort}`,
    ];
    const writes = keepWriting(() => verdict('one'), 1);
    const laptop = start(cwd, [
      '--deployment',
      `${SYSTEM}/widgets-controller-manager`,
      '--intercept',
      '.',
      '--',
      ...own,
    ]);
    await laptop.waitFor(/Starting workers/, 1, STEP_MS);
    await eventually(async () => (await verdict('one')) === 'from-the-laptop');
    await kubectl('annotate widgets.v1.demo.example.com stored changed=yes');
    expect(await converted()).to.include('converted-here');

    edit(join(cwd, WEBHOOK), 'that name is taken', 'the laptop says no');
    await laptop.waitFor(/started the operator/, 2, STEP_MS);
    expect(await verdict('refused')).to.include('the laptop says no');

    const { status, stderr } = await laptop.stop();
    expect(status, stderr).to.equal(0);
    expect(stderr)
      .to.include('create widgets default/refused (dry run): denied')
      .and.match(/convert to demo.*: converted/);
    expect(await verdict('refused')).to.include('that name is taken');
    expect(await writes.stop()).to.eql(['defaulted', 'from-the-laptop']);
    expect(await ownership()).to.equal(before);
  });

  it("registers the webhooks that it finds, with no deployed copy, for the developer's namespace", async () => {
    const cwd = tempFolder();
    await writeKubebuilderProject(cwd);
    const { kubectl, verdict, start } = await remoteCluster();
    await kubectl('create namespace mine');
    await kubectl(`apply -f ${cwd}/config/crd/bases`);
    const own = [`--webhook-port=${await sparePort()}`, '--health-probe-bind-address=0'];
    const laptop = start(cwd, ['--intercept', '-n', 'mine', '.', '--', ...own]);
    await laptop.waitFor(/Starting workers/, 1, STEP_MS);
    expect(await verdict('refused', 'mine')).to.include('that name is taken');
    expect(await verdict('one', 'mine')).to.equal('defaulted');
    expect(await verdict('refused')).to.equal('');
    await laptop.stop('SIGKILL');
    await eventually(async () => (await verdict('refused', 'mine')) === '');
  });
});
