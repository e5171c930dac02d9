import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { type ProxyOptions, startOperator } from '../../../src/index.js';
import { finishRun } from '../../runner/support.js';
import { closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { runCli } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { sandboxProxy } from '../../support/proxied.js';
import { sharedSandbox } from '../../support/sandbox.js';
import { accountUser, east, rule } from '../rbac/support.js';
import { developerKubeconfig, leadingDeployment, newDeployment, POD } from './support.js';

const REPORTER = 'console.log(JSON.stringify({ env: process.env, args: process.argv.slice(2) }))';
const fromKey = (name: string, kind: string, source: string, key: string, optional = false) => ({
  name,
  valueFrom: { [`${kind}KeyRef`]: { name: source, key, optional } },
});
const fromField = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
const fromResource = (name: string, resource: string, divisor?: string) => ({
  name,
  valueFrom: { resourceFieldRef: { resource, divisor } },
});

async function report(args: string[]) {
  const cwd = tempFolder({ 'operator.mjs': REPORTER, 'mine.env': 'FROM_FILE=mine\n' });
  const { status, stdout, stderr } = await finishRun(['--no-watch', ...args], {
    cwd,
    env: { PLAIN: 'shell' },
  });
  expect(status, stderr).to.equal(0);
  return { ...JSON.parse(stdout), stderr, cwd };
}

async function userOf(options: ProxyOptions): Promise<string> {
  const { api } = await sandboxProxy(options);
  const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  return (await api.create('/apis/authentication.k8s.io/v1/selfsubjectreviews', review)).body.status.userInfo
    .username;
}

describe("a Deployment's inputs", () => {
  it("are its variables and arguments by Kubernetes' rules, under the user's own", async () => {
    const deployed = await newDeployment({
      container: {
        command: ['/manager'],
        args: ['--greet=$(JOINED)', '$$(PLAIN)', '$(UNKNOWN)', '--token=$(PASSWORD)'],
        resources: { limits: { cpu: '1500m', memory: '128Mi' }, requests: { cpu: '10m' } },
        envFrom: [
          { configMapRef: { name: 'settings' } },
          { prefix: 'S_', secretRef: { name: 'login' } },
          { configMapRef: { name: 'absent', optional: true } },
        ],
        env: [
          { name: 'PLAIN', value: 'pod' },
          { name: 'BEATEN', value: 'by env' },
          { name: 'JOINED', value: '$(PLAIN)-$(COLOR)-$(FROM_FLAG)-$(LATER)' },
          { name: 'LATER', value: 'later' },
          { name: 'EMPTY' },
          ...['FROM_FILE', 'PATH', 'HOME', 'TMPDIR', 'KUBECONFIG'].map((name) => ({ name, value: '/image' })),
          fromKey('FROM_FLAG', 'secret', 'absent', 'key'),
          fromKey('PASSWORD', 'secret', 'login', 'password'),
          fromKey('BLANK', 'configMap', 'settings', 'blank'),
          fromKey('NO_KEY', 'configMap', 'settings', 'absent', true),
          fromKey('NO_SECRET', 'secret', 'absent', 'key', true),
          fromField('NAMESPACE', 'metadata.namespace'),
          fromField('APP', "metadata.labels['app']"),
          fromField('ACCOUNT', 'spec.serviceAccountName'),
          fromField('IP', 'status.podIP'),
          fromResource('CPUS', 'limits.cpu'),
          fromResource('MILLIS', 'requests.cpu', '1m'),
          fromResource('MEBIBYTES', 'requests.memory', '1Mi'),
        ],
      },
    });
    await deployed.addConfigMap('settings', { COLOR: 'grün', BEATEN: 'no', 'dotted.key': 'x', blank: '' });
    await deployed.addSecret('login', { password: 'hunter2\nline two' });
    const { env, args, stderr, cwd } = await report([
      ...`--deployment ${deployed.deployment} -e FROM_FLAG=mine --env-file mine.env`.split(' '),
      ...'--log-level debug --record calls.jsonl operator.mjs'.split(' '),
    ]);
    expect(env).to.include({
      PLAIN: 'pod',
      COLOR: 'grün',
      'dotted.key': 'x',
      BEATEN: 'by env',
      JOINED: 'pod-grün-mine-$(LATER)',
      EMPTY: '',
      BLANK: '',
      FROM_FLAG: 'mine',
      FROM_FILE: 'mine',
      PASSWORD: 'hunter2\nline two',
      S_password: 'hunter2\nline two',
      NAMESPACE: deployed.namespace,
      APP: 'operator',
      ACCOUNT: 'operator',
      IP: '127.0.0.1',
      CPUS: '2',
      MILLIS: '10',
      MEBIBYTES: '128',
      PATH: process.env.PATH,
    });
    expect(env).not.to.have.any.keys('NO_KEY', 'NO_SECRET');
    expect(Object.values(env)).not.to.include('/image');
    expect(args).to.eql([
      '--greet=pod-grün-mine-$(LATER)',
      '$(PLAIN)',
      '$(UNKNOWN)',
      '--token=hunter2\nline two',
    ]);
    expect(stderr + readFileSync(join(cwd, 'calls.jsonl'), 'utf8')).not.to.match(/hunter2|aHVudGVy/);
  });

  it('leave out, and name, the variables that load code, unless the user gives them', async () => {
    const loaders = {
      LD_PRELOAD: '/opt/hook.so',
      NODE_OPTIONS: '--require /opt/agent.js',
      JAVA_TOOL_OPTIONS: '-javaagent:/a.jar',
    };
    const harmless = { ENV: 'production', LD_SDK_KEY: 'flags', PYTHONUNBUFFERED: '1' };
    const deployed = await newDeployment({
      container: {
        envFrom: [{ configMapRef: { name: 'settings' } }],
        env: Object.entries({ ...harmless, PYTHONPATH: '/app' }).map(([name, value]) => ({ name, value })),
      },
    });
    await deployed.addConfigMap('settings', loaders);
    const { env, stderr } = await report([
      '--deployment',
      deployed.deployment,
      '-e',
      'PYTHONPATH=mine',
      'operator.mjs',
    ]);
    expect(env).to.include({ ...harmless, PYTHONPATH: 'mine' });
    expect(Object.values(env)).not.to.include.oneOf(Object.values(loaders));
    expect(stderr).to.include(
      "leaving out the container's JAVA_TOOL_OPTIONS, LD_PRELOAD, NODE_OPTIONS, which",
    );
  });

  for (const kind of ['StatefulSet', 'DaemonSet'] as const) {
    it(`may be a ${kind}'s`, async () => {
      const container = {
        args: ['/usr/local/bin/manager', '--dry-run'],
        env: [{ name: 'KIND', value: kind }],
      };
      const { deployment, namespace } = await newDeployment({ kind, container });
      const { env, args } = await report(['--deployment', deployment, '-n', namespace, 'operator.mjs']);
      expect([env.KIND, env.WATCH_NAMESPACE, args]).to.eql([kind, undefined, ['--dry-run']]);
    });
  }

  it('give way to arguments after --, and add none to a whole command', async () => {
    const { deployment } = await newDeployment({ container: { args: ['--theirs'] } });
    const [own, whole] = await Promise.all([
      report(['--deployment', deployment, 'operator.mjs', '--', '--mine']),
      finishRun(['--deployment', deployment, '--', 'echo', 'only']),
    ]);
    expect([own.args, whole.stdout]).to.eql([['--mine'], 'only\n']);
  });

  it("have a Pod's name of their own in each run, if there is no Pod to lend one", async () => {
    const { deployment } = await newDeployment({ container: { env: [fromField('POD', 'metadata.name')] } });
    const args = ['--deployment', deployment, '--no-service-account', '--', 'printenv', 'POD'];
    const [one, other] = await Promise.all([finishRun(args), finishRun(args)]);
    expect(one.stdout, one.stderr)
      .to.match(/^operator-/)
      .and.not.equal(other.stdout);
  });

  it('are its volumes at their paths in the pod, with a warning for any other kind', async function () {
    needProgram(this, 'bwrap');
    const volumes = {
      '/etc/kdp-test/settings': { configMap: { name: 'settings', defaultMode: 0o777 } },
      '/kdp-test/login': {
        secret: { secretName: 'login', items: [{ key: 'password', path: 'a/b', mode: 0o400 }] },
      },
      '/var/run/kdp-test': {
        projected: {
          sources: [
            { downwardAPI: { items: [{ path: 'notes', fieldRef: { fieldPath: 'metadata.annotations' } }] } },
            { secret: { name: 'absent', optional: true } },
            { serviceAccountToken: { path: 'token' } },
          ],
        },
      },
      '/kdp-test/scratch': { emptyDir: {} },
      '/tmp': { emptyDir: {} },
      '/kdp-test/data': { persistentVolumeClaim: { claimName: 'data' } },
    };
    const deployed = await newDeployment({
      container: {
        volumeMounts: [
          ...Object.keys(volumes).map((mountPath, at) => ({ name: `v${at}`, mountPath })),
          { name: 'v0', mountPath: '/etc/kdp-test.yaml', subPath: 'config.yaml' },
        ],
      },
      pod: { volumes: Object.values(volumes).map((source, at) => ({ name: `v${at}`, ...source })) },
    });
    await deployed.addConfigMap('settings', { 'config.yaml': 'a: 1\n' }, { binaryData: { raw: 'AP8=' } });
    await deployed.addSecret('login', { password: 'hunter2\n', unlisted: 'x' });
    const script = `set -e
      cat /etc/kdp-test/settings/config.yaml /etc/kdp-test.yaml /kdp-test/login/a/b "$KDEVPROXY_ROOT/kdp-test/login/a/b"
      od -An -tx1 /etc/kdp-test/settings/raw; ls /kdp-test/login; stat -c %a /kdp-test/login/a/b /etc/kdp-test.yaml
      cat /var/run/kdp-test/notes; echo
      cmp /var/run/kdp-test/token /var/run/secrets/kubernetes.io/serviceaccount/token
      touch /kdp-test/scratch/new made-here; touch /etc/kdp-test/settings/new || echo read-only`;
    const cwd = tempFolder();
    const { stdout, stderr } = await finishRun(
      ['--deployment', deployed.deployment, '--', 'sh', '-c', script],
      { cwd },
    );
    expect(stdout, stderr).to.equal(
      'a: 1\na: 1\nhunter2\nhunter2\n 00 ff\na\n400\n777\nteam="a \\"b\\""\nread-only\n',
    );
    expect(stderr).to.include('the volume v5 (persistentVolumeClaim) at /kdp-test/data is left out');
    expect(
      [join(cwd, 'made-here'), '/kdp-test', '/etc/kdp-test', '/var/run/kdp-test'].map(existsSync),
    ).to.eql([true, false, false, false]);
  });

  it('are read again for each restart, and a key that has gone leaves the operator running', async function () {
    needProgram(this, 'bwrap');
    const deployed = await newDeployment({
      container: {
        env: [fromKey('LEVEL', 'configMap', 'settings', 'level')],
        volumeMounts: [{ name: 'settings', mountPath: '/etc/kdp-level', subPath: 'level' }],
      },
      pod: { volumes: [{ name: 'settings', configMap: { name: 'settings' } }] },
    });
    await deployed.addConfigMap('settings', { level: 'one' });
    const seen = join(tempFolder({ seen: '' }), 'seen');
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const script = `echo "$LEVEL $(cat /etc/kdp-level)" >> '${seen}'; exec sleep 60`;
    const operator = closeAfterTest(
      await startOperator(['sh', '-c', script], { kubeconfig, deployment: deployed.deployment }),
    );
    await eventually(() => readFileSync(seen, 'utf8') === 'one one\n');
    await east.patch(deployed.core('configmaps/settings'), { data: { level: 'two' } });
    await operator.restart();
    await eventually(() => readFileSync(seen, 'utf8') === 'one one\ntwo two\n');
    await east.patch(deployed.core('configmaps/settings'), { data: { level: null } });
    expect((await failureOf(operator.restart())).message).to.include('has no key "level"');
    await operator.close();
  });

  it("are in proxy.env and in the file of --write-env, and the kubeconfig has the pod's namespace", async () => {
    const { deployment, namespace } = await leadingDeployment({
      container: { env: [fromField('POD', 'metadata.name')] },
    });
    const writeEnv = join(tempFolder(), 'env');
    const { proxy } = await sandboxProxy({ deployment, writeEnv, readOnly: true });
    expect(proxy.env).to.include({ POD, HOSTNAME: POD }).and.not.have.property('KUBERNETES_SERVICE_HOST');
    expect(readFileSync(writeEnv, 'utf8')).to.include(`\nPOD=${POD}\n`);
    const account = `${proxy.env.KDEVPROXY_ROOT}/var/run/secrets/kubernetes.io/serviceaccount`;
    const inKubeconfig = JSON.parse(readFileSync(proxy.kubeconfigPath, 'utf8')).contexts[0].context.namespace;
    expect([readFileSync(`${account}/namespace`, 'utf8'), inKubeconfig]).to.eql([namespace, namespace]);
    const chosen = await sandboxProxy({ deployment, readOnly: true, namespace: 'mine' });
    expect(chosen.proxy.cluster().namespace).to.equal('mine');
  });

  it('come from the container that is named, annotated as the default, or called manager', async () => {
    const containers = ['proxy', 'manager', 'other'].map((name) => ({
      name,
      image: name,
      env: [{ name: 'WHO', value: name }],
    }));
    const { deployment, path } = await newDeployment({ pod: { containers } });
    const who = async (container?: string) => (await sandboxProxy({ deployment, container })).proxy.env.WHO;
    expect([await who(), await who('proxy')]).to.eql(['manager', 'proxy']);
    const annotations = { 'kubectl.kubernetes.io/default-container': 'other' };
    await east.patch(path, { spec: { template: { metadata: { annotations } } } });
    expect(await who()).to.equal('other');
    expect((await failureOf(who('manger'))).hint).to.include('proxy, manager, other');
  });

  it('include its service account, unless the user chooses who to be', async () => {
    const [{ deployment, namespace }, other] = [await newDeployment(), await newDeployment()];
    const choices = [
      {},
      { serviceAccount: false },
      { as: 'ann' },
      { serviceAccount: `${other.namespace}/operator` },
    ] as const;
    expect(await Promise.all(choices.map((choice) => userOf({ deployment, ...choice })))).to.eql([
      accountUser(namespace),
      await userOf({}),
      'ann',
      accountUser(other.namespace),
    ]);
  });

  it('come from --apply on a sandbox, with a certificate where cert-manager would have put one', async function () {
    needProgram(this, 'bwrap');
    const labels = { app: 'operator' };
    const spec = {
      containers: [
        {
          name: 'manager',
          image: 'x',
          args: ['/certs/tls.crt'],
          volumeMounts: [{ name: 'certs', mountPath: '/certs' }],
        },
      ],
      volumes: [{ name: 'certs', secret: { secretName: 'webhook-server-cert' } }],
    };
    const manifests = [
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'my-system' } },
      {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name: 'operator', namespace: 'my-system' },
        spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
      },
    ];
    const cwd = tempFolder({
      'config/all.yaml': manifests.map((each) => JSON.stringify(each)).join('\n---\n'),
      operator: '#!/bin/sh\nhead -1 "$1"\n',
    });
    const { stdout, stderr } = await runCli(
      'run --sandbox --no-watch --apply config --deployment operator ./operator'.split(' '),
      { cwd },
    );
    expect(stdout, stderr).to.equal('-----BEGIN CERTIFICATE-----\n');
    expect(stderr)
      .to.include('running as system:serviceaccount:my-system:default')
      .and.not.include('--controllers');
  });
});

describe('a start that cannot stand in', () => {
  const container = { env: [fromKey('PASSWORD', 'secret', 'login', 'password')] };

  it('names what is missing, and has changed nothing', async () => {
    const deployed = await leadingDeployment({ container });
    const { deployment, namespace } = deployed;
    const before = await deployed.read(deployed.lock);
    const problem = async (options: ProxyOptions) =>
      explain(await failureOf(sandboxProxy({ deployment, ...options })));

    expect(await problem({ deployment: `${namespace}/operater` })).to.include(`Did you mean ${deployment}?`);
    expect(await problem({ deployment: 'a/b/c' })).to.include('is not [NAMESPACE/]NAME');
    expect(await problem({ deployment: undefined, scaleDown: true })).to.include(
      '--scale-down needs --deployment',
    );
    expect(await problem({ contexts: ['c-m-east', 'c-m-west'] })).to.include('works on one cluster');
    expect(await problem({ lease: 'lok' })).to.include(`there is no Lease ${namespace}/lok`);
    expect(await problem({})).to.include(
      `the Secret ${namespace}/login, which the variable PASSWORD needs, does not exist`,
    );
    await deployed.addSecret('login', { passwort: 'x' });
    expect(await problem({})).to.include('has no key "password"');
    expect(await deployed.read(deployed.lock)).to.eql(before);
  });

  it('names each right that the user lacks, and has changed nothing', async () => {
    const deployed = await leadingDeployment({ container });
    const { deployment } = deployed;
    await deployed.addSecret('login', { password: 'x' });
    const before = await deployed.read(deployed.lock);
    const { kubeconfig, allow } = await developerKubeconfig(deployed.namespace);
    const steps = [
      ['may not read the Deployment', rule('apps', 'deployments', 'get')],
      ['may not list the Pods', rule('', 'pods', 'list')],
      ['may not read the Leases', rule('coordination.k8s.io', 'leases', 'get list')],
      ['may not read the Secret', rule('', 'secrets', 'get')],
      ['may not scale', rule('apps', 'deployments', 'patch')],
      ['may not take the Lease', rule('coordination.k8s.io', 'leases', 'update create')],
    ] as const;
    for (const [words, right] of steps) {
      expect(explain(await failureOf(sandboxProxy({ kubeconfig, deployment, scaleDown: true })))).to.include(
        words,
      );
      await allow(right);
    }
    expect([
      await deployed.read(deployed.lock),
      (await deployed.read(deployed.path)).metadata.generation,
    ]).to.eql([before, 1]);
  });
});
