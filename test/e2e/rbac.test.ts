import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  accountUser,
  east,
  grant,
  isAllowed,
  mustCreate,
  newAccount,
  rolesIn,
  rule,
} from '../features/rbac/support.js';
import { finishRun, runArgs, startRun } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { createGreeting, greetings, installGreetings, OPERATOR } from '../support/operator.js';
import { CLI, run, runCli, startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { plainClient } from '../support/proxied.js';
import { newNamespace, sharedSandbox, until } from '../support/sandbox.js';

const EAST = 'c-m-east';
const REFUSED = /RBAC denied| 403 |forbidden: User/;

async function expectDenied(namespace: string, ...rights: object[]) {
  for (const right of rights) {
    expect(await isAllowed(accountUser(namespace), { namespace, ...right }), JSON.stringify(right)).to.equal(
      false,
    );
  }
}

describe('learning a role and running with it', function () {
  this.timeout(180_000);

  it("works for kube-controller-manager's deployment controller", async function () {
    const [manager, kubectl] = ['kube-controller-manager', 'kubectl'].map((name) => needProgram(this, name));
    const namespace = await newNamespace();
    const apps = `/apis/apps/v1/namespaces/${namespace}`;
    // The controller works in all namespaces, and would take up what other tests have left.
    for (const { metadata } of (await east.get('/apis/apps/v1/deployments')).body.items)
      await east.delete(`/apis/apps/v1/namespaces/${metadata.namespace}/deployments/${metadata.name}`);

    async function rollOut(name: string, flags: string[]) {
      const script = `exec "$0" --kubeconfig "$KUBECONFIG" --secure-port=0 --controllers=deployment-controller \
        --leader-elect-resource-namespace=${namespace} --leader-elect-resource-name=${name}`;
      const running = await startRun([...flags, '--', 'sh', '-c', script, manager!]);
      const labels = { app: name };
      const template = { metadata: { labels }, spec: { containers: [{ name, image: 'example' }] } };
      const spec = { selector: { matchLabels: labels }, template };
      await mustCreate(`${apps}/deployments`, { metadata: { name }, spec });
      await until(EAST, `${apps}/deployments/${name}`, ({ status }) => status.observedGeneration);
      await east.patch(`${apps}/deployments/${name}`, { spec: { replicas: 3 } });
      const events = `/api/v1/namespaces/${namespace}/events?fieldSelector=involvedObject.name%3D${name}`;
      await eventually(async () =>
        (await east.get(events)).body.items.some(({ message }: any) => message.endsWith('to 3')),
      );
      const lease = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases/${name}`;
      await until(EAST, lease, (held) => held.spec.renewTime !== held.spec.acquireTime);
      const { output } = await running.stop();
      await east.delete(`${apps}/deployments/${name}`);
      return output;
    }

    const file = join(tempFolder(), 'role.yaml');
    await rollOut('first', ['--rbac-out', file]);
    const applied = await run(kubectl!, ['apply', '--dry-run=server', '-f', file], {
      env: { KUBECONFIG: (await sharedSandbox()).kubeconfigPath, KUBECACHEDIR: tempFolder() },
    });
    expect([applied.status, applied.stderr]).to.eql([0, '']);
    const [clusterRole, role] = rolesIn(file);
    expect(clusterRole.rules).to.deep.include(rule('', 'pods', 'list watch'));
    expect(role.rules).to.deep.include(rule('apps', 'deployments/status', 'update'));

    const account = await newAccount(namespace);
    await grant(namespace, rolesIn(file));
    const output = await rollOut('second', ['--service-account', account, '--rbac-check', file]);
    expect(output)
      .to.include(`running as ${accountUser(namespace)}`)
      .and.include('--rbac-check passed');
    expect(output).not.to.match(REFUSED);
    await expectDenied(
      namespace,
      { verb: 'get', resource: 'secrets' },
      { verb: 'delete', group: 'apps', resource: 'deployments' },
      { verb: 'create', group: 'apps', resource: 'replicasets', namespace: 'default' },
    );
  });

  it('works for the example operator, across a restart', async () => {
    await installGreetings(EAST);
    const namespace = await newNamespace();
    const watched = tempFolder({ trigger: '' });
    const file = join(watched, 'role.yaml');

    /** The first process creates a ConfigMap, and the second only updates one. */
    async function operate(name: string, flags: string[]) {
      await createGreeting(EAST, namespace, name);
      const running = await startRun(['-n', namespace, '--watch', watched, ...flags, OPERATOR]);
      const reconciled = new RegExp(`reconciled ${namespace}/${name}`);
      await running.waitFor(reconciled);
      writeFileSync(join(watched, 'trigger'), name);
      await running.waitFor(reconciled, 2);
      const path = `${greetings(namespace)}/${name}`;
      const { generation } = (await east.patch(path, { spec: { message: 'changed' } })).body.metadata;
      // A watch starts from the server's cache, which may still hold the reconciled generation before.
      await until(EAST, path, ({ status }) => status?.observedGeneration === generation);
      return running.stop();
    }

    const learning = await operate('first', ['--rbac-out', file, '--rbac-check', `${OPERATOR}/rbac.yaml`]);
    expect(learning.output).to.include('--rbac-check passed').and.not.include('unused');
    expect(rolesIn(file).map(({ kind, rules }) => [kind, rules])).to.eql([
      [
        'Role',
        [
          rule('', 'configmaps', 'create get update'),
          rule('kdevproxy.example', 'greetings', 'get list watch'),
          rule('kdevproxy.example', 'greetings/status', 'update'),
        ],
      ],
    ]);

    const account = await newAccount(namespace);
    await grant(namespace, rolesIn(file));
    const { output } = await operate('second', ['--service-account', account]);
    expect(output)
      .to.include(`running as ${accountUser(namespace)}`)
      .and.not.match(REFUSED);
    await expectDenied(
      namespace,
      { verb: 'list', resource: 'configmaps' },
      { verb: 'update', group: 'kdevproxy.example', resource: 'greetings' },
      { verb: 'get', resource: 'configmaps', namespace: 'default' },
    );
  });
});

describe('--rbac-out /dev/stdout', () => {
  it("follows the command's own output in a file", async () => {
    const cwd = tempFolder();
    const args = await runArgs(['--rbac-out', '/dev/stdout', '--', 'echo', 'first']);
    await run('sh', ['-c', '"$@" > out', 'sh', CLI, ...args], { cwd });
    expect(readFileSync(join(cwd, 'out'), 'utf8')).to.match(/^first\n# Written by kdevproxy/);
  });
});

describe('exit statuses', () => {
  const check = ['--rbac-check', `${OPERATOR}/rbac.yaml`];

  it('is 1 after a missing grant, unless the command has a failure of its own', async () => {
    const script = `fetch(process.env.KDEVPROXY_URL + process.argv[1]).then(() => process.exit(+process.argv[2]))`;
    const statusOf = async (path: string, own: string) =>
      (await finishRun([...check, '--no-secure', '--', process.execPath, '-e', script, path, own])).status;
    expect(await statusOf('/api/v1/namespaces/a/configmaps/b', '0')).to.equal(0);
    expect(await statusOf('/api/v1/nodes', '0')).to.equal(1);
    expect(await statusOf('/api/v1/nodes', '7')).to.equal(7);
  });

  it('is 1 when serve stops after a missing grant, and the role is written', async () => {
    const file = join(tempFolder(), 'role.yaml');
    const { kubeconfigPath } = await sharedSandbox();
    const serving = startCli([
      'serve',
      '--kubeconfig',
      kubeconfigPath,
      '-p',
      '0',
      '--rbac-out',
      file,
      ...check,
    ]);
    const [, address] = await serving.waitFor(/Starting to serve on (\S+)\n/);
    await plainClient(`http://${address}`).send('/api/v1/nodes');
    await serving.waitFor(/missing grant to list nodes/);
    expect((await serving.stop('SIGINT')).status).to.equal(1);
    expect(rolesIn(file)[0].rules).to.eql([rule('', 'nodes', 'list')]);
  });

  it('is 3, with nothing started, where Rancher drops the impersonation', async () => {
    const flags = [
      '--kubeconfig',
      (await sharedSandbox()).kubeconfigPath,
      '--context',
      'local',
      '--allow-management',
    ];
    for (const args of [
      ['run', ...flags, '--as', 'ann', '--', 'echo', 'ran'],
      // An account that exists would get in with its own token.
      ['serve', ...flags, '-p', '0', '--service-account', 'default/absent'],
    ]) {
      const { status, stdout, stderr } = await runCli(args);
      expect([status, stdout], stderr).to.eql([3, '']);
      expect(stderr).to.include('sees the user sandbox-admin');
    }
  });
});
