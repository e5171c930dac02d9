import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { leasePath } from '../../../src/kube/lease.js';
import { finishRun, startRun } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { configMap } from '../../support/proxied.js';
import { sharedSandbox, until } from '../../support/sandbox.js';
import { east, mustCreate } from '../rbac/support.js';
import { beginStandIn, type Deployed, newDeployment, POD, standIn } from './support.js';

describe('--scale-down', () => {
  const scale = async ({ read, path }: Deployed) => {
    const { metadata, spec } = await read(path);
    return [spec.replicas, metadata.labels?.['kdevproxy/replicas']];
  };

  it('notes the count, waits for the Pods to go, keeps a colleague out, and restores it', async () => {
    const deployed = await newDeployment({ replicas: 3 });
    await deployed.addPod(`${deployed.namespace}-pod`);
    const { starting, lines, close } = await beginStandIn(deployed, { scaleDown: true });
    await eventually(() => lines.join().includes('waiting for its Pods to go'));
    expect(await scale(deployed)).to.eql([0, '3']);
    expect(explain(await failureOf(standIn(deployed, { scaleDown: true })))).to.include('is standing in');
    expect(await Promise.race([starting, Promise.resolve('waiting')])).to.equal('waiting');
    await east.delete(deployed.core(`pods/${deployed.namespace}-pod`));
    await starting;
    await close();
    expect(await scale(deployed)).to.eql([3, undefined]);
    expect((await deployed.read(leasePath(deployed.namespace))).items).to.eql([]);
  });

  it('is repaired by the next run after a crash, also without the flag', async () => {
    const deployed = await newDeployment({ replicas: 2 });
    const command = ['--deployment', deployed.deployment, '--', 'sh', '-c'];
    const crashing = await startRun(['--scale-down', ...command, 'echo running; exec sleep 60']);
    await crashing.waitFor(/^running$/m);
    await crashing.stop('SIGKILL');
    expect(await scale(deployed)).to.eql([0, '2']);
    expect((await finishRun([...command, 'true'])).status).to.equal(0);
    expect(await scale(deployed)).to.eql([2, undefined]);
  });

  it('leaves a Deployment off that someone has switched off since the crash', async () => {
    const deployed = await newDeployment({ replicas: 2 });
    const crashing = await startRun([
      '--scale-down',
      '--deployment',
      deployed.deployment,
      '--',
      'sh',
      '-c',
      'echo running; exec sleep 60',
    ]);
    await crashing.waitFor(/^running$/m);
    await crashing.stop('SIGKILL');
    for (const replicas of [2, 0]) await east.patch(`${deployed.path}/scale`, { spec: { replicas } });
    await (await standIn(deployed)).proxy.close();
    expect((await scale(deployed))[0]).to.equal(0);
    await east.delete(leasePath(deployed.namespace, 'kdevproxy-operator'));
    await (await standIn(deployed, { scaleDown: true })).proxy.close();
    expect(await scale(deployed)).to.eql([0, undefined]);
  });

  it('gives the count back to its owner, whose next apply meets no conflict, and sets no annotation', async () => {
    const deployed = await newDeployment();
    const apply = (replicas: number, query = '') =>
      east.send(
        'PATCH',
        `${deployed.path}?fieldManager=helm${query}`,
        { apiVersion: 'apps/v1', kind: 'Deployment', spec: { replicas } },
        { 'content-type': 'application/apply-patch+yaml' },
      );
    await apply(2, '&force=true');
    const owners = async () => (await deployed.read(deployed.path)).metadata.managedFields;
    const before = await owners();
    const { proxy } = await standIn(deployed, { scaleDown: true });
    expect((await deployed.read(deployed.path)).metadata.annotations).to.equal(undefined);
    await proxy.close();
    expect(await owners()).to.have.deep.members(before);
    expect((await apply(3)).status).to.equal(200);
  });

  it("refuses writes from the moment that something scales up, and leaves that one's count", async () => {
    const deployed = await newDeployment();
    const { api, proxy } = await standIn(deployed, { scaleDown: true });
    const write = (name: string) => api.create(deployed.core('configmaps'), configMap(name));
    expect((await write('before')).status).to.equal(201);
    await east.patch(deployed.path, { spec: { replicas: 5 } });
    expect((await write('after')).body.message).to.include('up to 5 again');
    await proxy.close();
    expect(await scale(deployed)).to.eql([5, undefined]);
  });

  it('refuses writes when the Deployment is made again, and until its Pods are gone', async () => {
    const deployed = await newDeployment();
    const { spec } = await deployed.read(deployed.path);
    const { api } = await standIn(deployed, { scaleDown: true });
    const write = async () => (await api.create(deployed.core('configmaps'), configMap('c'))).status;
    await east.delete(deployed.path);
    await mustCreate(deployed.path.replace(/\/operator$/, ''), { metadata: { name: 'operator' }, spec });
    await deployed.addPod();
    const statuses = [await write()];
    await east.patch(deployed.path, { spec: { replicas: 0 } });
    expect([...statuses, await write()]).to.eql([503, 503]);
    await east.delete(deployed.core(`pods/${POD}`));
    await eventually(async () => (await write()) === 201);
  });

  it('exits with 1, and gives the command, if the count cannot be restored', async () => {
    const deployed = await newDeployment({ replicas: 2 });
    const cwd = tempFolder({ operator: '#!/bin/sh\necho running; exec sleep 60\n' });
    const running = await startRun(['--scale-down', '--deployment', deployed.deployment, './operator'], {
      cwd,
    });
    await running.waitFor(/^running$/m);
    await (await sharedSandbox()).stopFront();
    const { status, stderr } = await running.stop();
    expect(status, stderr).to.equal(1);
    expect(stderr).to.include('scale deployment operator --replicas=2');
  });

  it('tells the operator of a Pod that exists for as long as the run, and that never starts', async () => {
    const env = ['name', 'uid'].map((field) => ({
      name: field.toUpperCase(),
      valueFrom: { fieldRef: { fieldPath: `metadata.${field}` } },
    }));
    const deployed = await newDeployment({ container: { env } });
    await deployed.addPod(`${deployed.namespace}-pod`);
    const starting = standIn(deployed, { scaleDown: true });
    await until('c-m-east', deployed.path, ({ spec }) => spec.replicas === 0);
    await east.delete(deployed.core(`pods/${deployed.namespace}-pod`));
    const { proxy } = await starting;
    const { metadata, spec } = await deployed.read(deployed.core(`pods/${proxy.env.NAME}`));
    expect([metadata.uid, spec.schedulerName]).to.eql([proxy.env.UID, 'kdevproxy-none']);
    await proxy.close();
    expect((await deployed.read(deployed.core('pods'))).items).to.eql([]);
  });

  it('scales a StatefulSet too, and refuses a DaemonSet', async () => {
    const [set, daemons] = [
      await newDeployment({ kind: 'StatefulSet', replicas: 2 }),
      await newDeployment({ kind: 'DaemonSet' }),
    ];
    const { proxy } = await standIn(set, { scaleDown: true });
    expect(await scale(set)).to.eql([0, '2']);
    await proxy.close();
    expect(await scale(set)).to.eql([2, undefined]);
    expect((await failureOf(standIn(daemons, { scaleDown: true }))).message).to.include(
      'cannot be scaled down',
    );
  });
});
