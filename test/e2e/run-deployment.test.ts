import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { leasePath } from '../../src/kube/lease.js';
import { accountUser, east, grant, role, rule } from '../features/rbac/support.js';
import { newDeployment, POD } from '../features/stand-in/support.js';
import { startRun } from '../runner/support.js';
import { afterTest, tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { start } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { sharedSandbox, until } from '../support/sandbox.js';

const LEADING = /successfully acquired lease/i;
const LOCK = 'kube-controller-manager';
const ARGS = [
  '--secure-port=0',
  '--controllers=deployment-controller',
  '--leader-elect-resource-namespace=$(POD_NAMESPACE)',
  '--leader-elect-lease-duration=7s',
  '--leader-elect-renew-deadline=5s',
  '--leader-elect-retry-period=500ms',
];
const RIGHTS = [rule('apps', '*', '*'), rule('', 'pods', 'list watch'), rule('', 'events', 'create patch')];

describe('run --deployment with kube-controller-manager as the deployed copy and as the child', () => {
  it('has one writer at a time: through the take-over, a save, the hand-back and a SIGKILL', async function () {
    this.timeout(180_000);
    const [manager, bwrap] = [needProgram(this, 'kube-controller-manager'), needProgram(this, 'bwrap')];
    const sandbox = await sharedSandbox();
    const env = [{ name: 'POD_NAMESPACE', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } }];
    const deployed = await newDeployment({ container: { command: ['/manager'], args: ARGS, env } });
    const { namespace, deployment } = deployed;
    await deployed.addPod();
    await grant(namespace, [role('operator', RIGHTS)]);

    // As a kubelet would: with its Pod's name as the hostname, and again when it exits.
    const asPod = ['--dev-bind', '/', '/', '--unshare-user', '--unshare-uts', '--hostname', POD];
    const startCopy = () =>
      start(bwrap, [
        ...asPod,
        '--die-with-parent',
        manager,
        `--kubeconfig=${sandbox.kubeconfigPath}`,
        ...ARGS.map((arg) => arg.replace('$(POD_NAMESPACE)', namespace)),
      ]);
    const oldLeader = startCopy();
    await oldLeader.waitFor(LEADING);

    // Whoever leads always has work: a Deployment whose every new count must reach its ReplicaSet.
    const work = await newDeployment();
    let replicas = 1;
    const giveWork = setInterval(() => void east.patch(work.path, { spec: { replicas: ++replicas } }), 250);
    afterTest(() => clearInterval(giveWork));
    const writers = () =>
      sandbox
        .auditEvents('c-m-east')
        .filter(({ stage, verb }) => stage === 'RequestReceived' && ['create', 'update'].includes(verb))
        .filter(
          ({ objectRef }) => objectRef?.namespace === work.namespace && objectRef.resource === 'replicasets',
        );
    const turns = () => {
      const byChild = new Set(
        sandbox
          .auditEvents('c-m-east')
          .filter(({ impersonatedUser }) => impersonatedUser?.username === accountUser(namespace))
          .map(({ auditID }) => auditID),
      );
      return writers()
        .map(({ auditID }) => (byChild.has(auditID) ? 'child' : 'copy'))
        .filter((writer, at, all) => writer !== all[at - 1]);
    };
    const caughtUp = () => {
      const wanted = replicas + 1;
      return until('c-m-east', work.path, ({ status }) => status.observedGeneration >= wanted);
    };
    await caughtUp();

    // It has no --kubeconfig, so it finds the proxy as a pod finds its cluster.
    const cwd = tempFolder({ manager: `#!/bin/sh\nexec '${manager}' "$@"\n` });
    const standIn = () => startRun(['--deployment', deployment, './manager'], { cwd });
    const first = await standIn();
    await oldLeader.done;
    const standby = startCopy();
    await first.waitFor(LEADING);
    await caughtUp();
    const stoodIn = await deployed.read(leasePath(namespace, LOCK));
    expect(stoodIn.spec.holderIdentity).to.match(/^kdevproxy_.+@.+/);

    appendFileSync(join(cwd, 'manager'), '# saved\n');
    await first.waitFor(LEADING, 2);
    await caughtUp();
    expect((await deployed.read(leasePath(namespace, LOCK))).spec.acquireTime).to.equal(
      stoodIn.spec.acquireTime,
    );
    expect(standby.seen.output).not.to.match(LEADING);

    expect((await first.stop()).status).to.equal(0);
    await standby.waitFor(LEADING);
    await caughtUp();

    const second = await standIn();
    await standby.done;
    const healer = startCopy();
    await second.waitFor(LEADING);
    await caughtUp();
    await second.stop('SIGKILL');
    await healer.waitFor(LEADING);
    await caughtUp();

    await eventually(() => turns().at(-1) === 'copy');
    expect(turns()).to.eql(['copy', 'child', 'copy', 'child', 'copy']);
    expect((await deployed.read(deployed.path)).spec.replicas).to.equal(1);
  });
});
