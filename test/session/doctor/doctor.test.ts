import type { ServerResponse } from 'node:http';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { checkWatch } from '../../../src/session/doctor/cluster.js';
import { diagnose, type DiagnoseOptions } from '../../../src/session/doctor/doctor.js';
import { runScript } from '../../runner/support.js';
import {
  authority,
  configFor,
  connectTo,
  failureOf,
  save,
  startFarEnd,
  steeredPlugin,
} from '../../support/far-end.js';
import { sparePort } from '../../support/ports.js';
import { runCli } from '../../support/processes.js';
import { direct, type SharedSandbox, sharedSandbox } from '../../support/sandbox.js';

const STEPS = ['files', 'route', 'tls', 'login', 'prefix', 'identity', 'user', 'watch'];

describe('doctor', () => {
  let sandbox: SharedSandbox;
  before(async () => {
    sandbox = await sharedSandbox();
  });

  async function details(options: DiagnoseOptions): Promise<Record<string, string>> {
    const { ok, checks } = await diagnose(options);
    expect(ok, JSON.stringify(checks)).to.equal(true);
    return Object.fromEntries(checks.map(({ name, status, detail }) => [name, `${status}: ${detail}`]));
  }

  it('passes every step with one plugin run, and tells what dropping the prefix would reach', async () => {
    const plugin = steeredPlugin({ token: sandbox.token });
    const found = await details({ kubeconfig: sandbox.kubeconfigWith({ user: plugin.user }) });
    const { body } = await direct('c-m-east').get('/api/v1/namespaces/kube-system');
    expect(Object.keys(found)).to.deep.equal(STEPS);
    expect(Object.values(found).filter((line) => !line.startsWith('ok'))).to.deep.equal([]);
    expect(found.prefix).to.include("a different cluster: Rancher's management cluster");
    expect(found.identity).to.include(body.metadata.uid);
    expect(plugin.runs()).to.have.length(1);
  });

  it('checks the identity that the child will have', async () => {
    const options = { kubeconfig: sandbox.kubeconfigPath, as: 'someone' };
    expect((await details(options)).user)
      .to.include('you are sandbox-admin')
      .and.include('the child will be someone');
    sandbox.changeCluster('c-m-east', { dropsImpersonation: true });
    const { checks } = await diagnose(options);
    expect(checks.find(({ status }) => status === 'failed')).to.include({ name: 'user' });
  });

  it('knows when the prefix makes no difference, or there is none', async () => {
    const local = await details({
      kubeconfig: sandbox.kubeconfigPath,
      contexts: 'local',
      allowManagement: true,
    });
    expect(local.prefix).to.include('the same cluster');
    const { url, ca, token } = sandbox.apiServer('c-m-east');
    const plain = await details({
      kubeconfig: save(configFor(url, { token }, { 'certificate-authority-data': btoa(ca) })),
    });
    expect(plain.prefix).to.include('no prefix');
  });

  it('only warns about what a user without rights cannot see', async () => {
    const { url, ca } = sandbox.apiServer('c-m-east');
    const found = await details({
      kubeconfig: save(configFor(url, null, { 'certificate-authority-data': btoa(ca) })),
    });
    expect(found.login).to.match(/^warning.*has no credential/);
    expect(found.user).to.match(/^warning.*system:anonymous/);
    expect([found.identity, found.watch].map((line) => line!.split(':')[0])).to.deep.equal([
      'warning',
      'warning',
    ]);
  });

  it('points out a misspelt key that kubectl would pass over', async () => {
    const kubeconfig = sandbox.kubeconfigWith({ cluster: { proxy_url: 'http://proxy.test' } });
    const { checks } = await diagnose({ kubeconfig });
    expect(checks[0]).to.include({ status: 'warning', remedy: 'Did you mean proxy-url?' });
  });

  const withCluster = (cluster: object) => ({ kubeconfig: sandbox.kubeconfigWith({ cluster }) });
  const inState = (state: 'agent-disconnected' | 'not-provisioned') => {
    sandbox.changeCluster('c-m-east', { state });
    return withCluster({});
  };
  const scripted = async (answer: Awaited<ReturnType<typeof startFarEnd>>['answer']) => ({
    kubeconfig: save(configFor(Object.assign(await startFarEnd(), { answer }).origin)),
  });
  const FAILURES: [string, RegExp, () => DiagnoseOptions | Promise<DiagnoseOptions>][] = [
    ['files', /not valid YAML/, () => ({ kubeconfig: save('a: [') })],
    [
      'files',
      /cannot read the token file/,
      () => ({ kubeconfig: sandbox.kubeconfigWith({ user: { tokenFile: 'gone' } }) }),
    ],
    [
      'files',
      /dashboard.* https:\/\/127.0.0.1:\d+\/k8s\/clusters\/east$/,
      () => withCluster({ server: `${sandbox.origin}/dashboard/c/east/explorer#cluster-events` }),
    ],
    [
      'tls',
      /speaks TLS.* https:\/\/127.0.0.1:\d+\/k8s\/clusters\/c-m-east$/,
      () => withCluster({ server: sandbox.server('c-m-east').replace('https', 'http') }),
    ],
    ['tls', /speaks TLS/, () => withCluster({ server: new URL(sandbox.apiServer('c-m-east').url).host })],
    [
      'login',
      /^(?!.*(expired|hunter2)).*has no credential.*"tokn".*Did you mean token\?/,
      () => ({ kubeconfig: sandbox.kubeconfigWith({ user: { hunter2: null, tokn: 'hunter2' } }) }),
    ],
    ['watch', /namespace absent does not exist/, () => ({ ...withCluster({}), namespace: 'absent' })],
    [
      'route',
      /connection refused/,
      async () => withCluster({ server: `https://127.0.0.1:${await sparePort()}` }),
    ],
    [
      'tls',
      /issued by.*--extra-ca/,
      () => withCluster({ 'certificate-authority-data': btoa(authority.cert) }),
    ],
    [
      'login',
      /expired.*Log in to Rancher again/,
      () => ({ kubeconfig: sandbox.kubeconfigWith({ user: { token: 'old' } }) }),
    ],
    ['prefix', /does not know this cluster/, () => withCluster({ server: sandbox.server('c-m-gone') })],
    [
      'prefix',
      /Try .*\d\/k8s\/clusters\/c-m-east$/,
      () => withCluster({ server: `${sandbox.server('c-m-east')}/api/v1` }),
    ],
    [
      'prefix',
      /Try .*\d\/k8s\/clusters\/c-x$/,
      () => withCluster({ server: `${sandbox.origin}/v3/clusters/c-x` }),
    ],
    ['prefix', /agent is disconnected/, () => inState('agent-disconnected')],
    ['prefix', /not provisioned/, () => inState('not-provisioned')],
    ['prefix', /management cluster.*--allow-management/, () => withCluster({ server: sandbox.origin })],
    ['prefix', /not as Kubernetes does/, () => scripted((_, response) => response.end('<html>'))],
    ['identity', /not the expected cluster/, () => ({ ...withCluster({}), expectUid: 'another' })],
  ];
  for (const [step, expected, arrange] of FAILURES) {
    it(`stops at ${step} with ${expected.source}`, async () => {
      const { ok, checks } = await diagnose(await arrange());
      const index = checks.findIndex(({ status }) => status === 'failed');
      expect([ok, checks[index]?.name]).to.deep.equal([false, step]);
      expect(`${checks[index]!.detail} ${checks[index]!.remedy}`).to.match(expected);
      expect(checks.slice(index + 1).filter(({ status }) => status !== 'skipped')).to.deep.equal([]);
    });
  }

  for (const [step, expected, arrange] of FAILURES.filter(([, { source }]) =>
    /speaks TLS|tokn/.test(source),
  )) {
    it(`names the same cause at ${step} as a start does: ${expected.source}`, async () => {
      expect(explain(await failureOf(runScript('true', await arrange())))).to.match(expected);
    });
  }

  for (const [what, holdBack] of Object.entries({
    head: () => {},
    'first event': (response: ServerResponse) => response.flushHeaders(),
  })) {
    it(`suspects a proxy that buffers when a watch's ${what} does not come`, async () => {
      const { kubeconfig } = await scripted(({ url }, response) =>
        url.includes('watch') ? holdBack(response) : response.end('{}'),
      );
      const { connection } = await connectTo(kubeconfig);
      expect(explain(await failureOf(checkWatch(connection, 300)))).to.match(/delivered nothing.*buffers/);
    });
  }

  it('prints a line for each step, or JSON, and exits 1 on a failure', async () => {
    const good = await runCli([
      'doctor',
      '--kubeconfig',
      sandbox.kubeconfigPath,
      '--context',
      'c-m-east',
      '--context',
      'c-m-west',
    ]);
    expect([good.status, good.stderr]).to.deep.equal([0, '']);
    expect(good.stdout.match(/(?<=^  ok +)\w+/gm)).to.deep.equal([...STEPS, ...STEPS]);
    expect(good.stdout).not.to.include(sandbox.token);
    const bad = await runCli(['doctor', '--json', '--kubeconfig', sandbox.kubeconfigPath, '--token', 'old']);
    expect(bad.status).to.equal(1);
    expect(JSON.parse(bad.stdout).checks[3]).to.include({
      context: 'c-m-east',
      name: 'login',
      status: 'failed',
    });
  });
});
