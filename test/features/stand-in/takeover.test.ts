import { appendFileSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect } from 'chai';
import { leasePath, microTime } from '../../../src/kube/lease.js';
import { finishRun, startRun } from '../../runner/support.js';
import { afterTest, tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf } from '../../support/far-end.js';
import { start, startCli } from '../../support/processes.js';
import { configMap } from '../../support/proxied.js';
import { newNamespace, sharedSandbox, until } from '../../support/sandbox.js';
import { east, mustCreate } from '../rbac/support.js';
import {
  beginStandIn,
  standIn,
  COPY,
  type Deployed,
  leadingDeployment,
  newDeployment,
  POD,
} from './support.js';

const OURS = /^kdevproxy_.+@.+_\d+_/;
const HOUR = { leaseDurationSeconds: 3600 };

const untilOurs = ({ lock }: Pick<Deployed, 'lock'>) =>
  until('c-m-east', lock, ({ spec }) => OURS.test(spec.holderIdentity));

/** One whose Lease an earlier run has handed back, so that there is no wait. */
async function handedBack(): Promise<Deployed> {
  const deployed = await newDeployment();
  await deployed.addPod();
  await deployed.addLease('', {}, { annotations: { 'kdevproxy/deployment': deployed.deployment } });
  return deployed;
}

describe("taking a Deployment's Lease", () => {
  it('waits out the old leader, renews, refuses writes after a loss until it leads again, and hands back', async () => {
    const deployed = await leadingDeployment();
    const { api, proxy, log } = await standIn(deployed);
    const { spec } = await deployed.read(deployed.lock);
    expect(spec.holderIdentity).to.match(OURS);
    expect(Date.now() - Date.parse(spec.acquireTime)).to.be.at.least(2000);
    expect(Date.parse(spec.renewTime)).to.be.above(Date.parse(spec.acquireTime));

    let count = 0;
    const write = () => api.create(deployed.core('configmaps'), configMap(`c${count++}`));
    await eventually(async () => (await write()).status === 201);
    await east.patch(deployed.lock, { spec: { holderIdentity: 'kdevproxy_ann@elsewhere_1_a', ...HOUR } });
    await eventually(async () =>
      (await write()).body.message?.includes('kdevproxy_ann@elsewhere_1_a holds the Lease'),
    );
    expect([(await write()).status, (await api.get(deployed.core('configmaps'))).status]).to.eql([503, 200]);
    await east.patch(deployed.lock, { spec: { holderIdentity: '' } });
    await eventually(async () => (await write()).status === 201);
    expect(log.join('\n')).to.match(/lost the lead[^]*leading again/);

    await proxy.close();
    expect([await deployed.holder(), (await deployed.read(deployed.path)).metadata.generation]).to.eql([
      undefined,
      1,
    ]);
  });

  it('lets no write through once the Lease is deleted, when a standby may lead at once', async () => {
    const deployed = await handedBack();
    const { api, proxy } = await standIn(deployed);
    const write = (name: string) => api.create(deployed.core('configmaps'), configMap(name));
    expect((await write('before')).status).to.equal(201);
    await east.delete(deployed.lock);
    expect((await write('after')).status).to.equal(503);
    await east.delete(deployed.core(`pods/${POD}`));
    await proxy.close();
  });

  it('says after the hand-back whether the deployed copy leads again, and else what to do', async () => {
    const [returning, silent] = [
      await handedBack(),
      await leadingDeployment({}, { leaseDurationSeconds: 1 }),
    ];
    const [one, other] = await Promise.all([standIn(returning), standIn(silent)]);
    const closing = Promise.all([one.proxy.close(), other.proxy.close()]);
    await until('c-m-east', returning.lock, ({ spec }) => !spec.holderIdentity);
    await east.patch(returning.lock, { spec: { holderIdentity: COPY } });
    await closing;
    expect(one.log.join()).to.include(`${returning.deployment} leads again`).and.not.include('rollout');
    expect(other.log.join()).to.include(`kubectl -n ${silent.namespace} rollout restart deployment operator`);
  });

  it('hands back an empty holder to a client that writes under its own name, and fails on none', async () => {
    const deployed = await leadingDeployment({}, { leaseDurationSeconds: 1 });
    await east.patch(`${deployed.lock}?fieldManager=${COPY}`, { spec: { renewTime: microTime(Date.now()) } });
    await (await standIn(deployed)).proxy.close();
    expect(await deployed.holder()).to.equal('');
  });

  it('stops the writes by its own clock when the cluster is out of reach', async () => {
    const deployed = await leadingDeployment({}, { leaseDurationSeconds: 1 });
    const { api } = await standIn(deployed);
    const write = () => api.send('POST', `${deployed.core('configmaps')}?dryRun=All`, configMap('c'));
    const { stopFront, startFront } = await sharedSandbox();
    await stopFront();
    await eventually(async () =>
      /until kdevproxy leads: .* cannot be renewed/.test((await write()).body.message),
    );
    await startFront();
    await eventually(async () => (await write()).status === 201);
  });

  it('gives the Lease back to the old leader if the run ends while that may still act', async () => {
    const deployed = await leadingDeployment({}, HOUR);
    const running = await startRun(['--deployment', deployed.deployment, '--', 'echo', 'too early']);
    await running.waitFor(/waiting 3600 s/);
    expect([(await running.stop()).stdout, await deployed.holder()]).to.eql(['', COPY]);
  });

  it('is renewed while a build has failed, and while the operator is paused', async () => {
    const deployed = await leadingDeployment();
    const cwd = tempFolder({ operator: '#!/bin/sh\necho paused\nkill -STOP $$\n' });
    const args = ['--deployment', deployed.deployment, '--build', 'grep -q mended operator', './operator'];
    const running = await startRun(args, { cwd });
    const outlastsItsDuration = async () => {
      const since = Date.now();
      return (await until('c-m-east', deployed.lock, ({ spec }) => Date.parse(spec.renewTime) > since + 2000))
        .spec;
    };
    await running.waitFor(/waiting for a change and a good build/);
    const { holderIdentity, acquireTime } = await outlastsItsDuration();
    appendFileSync(join(cwd, 'operator'), '# mended\n');
    await running.waitFor(/^paused/m);
    expect(await outlastsItsDuration()).to.include({ holderIdentity, acquireTime });
    expect(holderIdentity).to.match(OURS);
    expect([(await running.stop()).status, await deployed.holder()]).to.eql([0, undefined]);
  });

  it('is taken by serve too, and handed back at Ctrl-C', async () => {
    const { deployment, holder } = await handedBack();
    const { kubeconfigPath } = await sharedSandbox();
    const serving = startCli([
      'serve',
      '--kubeconfig',
      kubeconfigPath,
      '--port=0',
      '--deployment',
      deployment,
    ]);
    await serving.waitFor(/Starting to serve/);
    expect(await holder()).to.match(OURS);
    expect([(await serving.stop('SIGINT')).status, await holder()]).to.eql([0, undefined]);
  });

  it('names a colleague who stands in, with status 3, and takes over from a crashed run of this machine', async () => {
    const deployed = await handedBack();
    const command = ['--deployment', deployed.deployment, '--', 'sh', '-c', 'echo leading; exec sleep 60'];
    const first = await startRun(command);
    await first.waitFor(/^leading/m);
    const second = await finishRun(command);
    expect(second.status).to.equal(3);
    expect(second.stderr).to.include(
      `${userInfo().username}@${hostname()} (pid ${first.child.pid}) is standing in`,
    );

    await first.stop('SIGKILL');
    await east.patch(deployed.lock, { spec: { acquireTime: microTime(0), ...HOUR } });
    await standIn(deployed);
    expect(await deployed.holder()).to.include(`_${process.pid}_`);
  });

  it('does not take a colleague on another machine of the same name for a crashed run', async () => {
    const deployed = await handedBack();
    const { child, done } = start('true', []);
    await done;
    const holderIdentity = `kdevproxy_${userInfo().username}@${hostname()}_${child.pid}_0123456789abcdef`;
    await east.patch(deployed.lock, { spec: { holderIdentity, acquireTime: microTime(0), ...HOUR } });
    expect((await failureOf(standIn(deployed))).message).to.include('is standing in');
  });

  const HOLDERS: [string, string, object?][] = [
    ["its Pod's bare name", POD],
    ['a Pod that was replaced', 'operator-7c9d5f6b8-bcdfg_1'],
    ['its node, with hostNetwork', 'node-1_1', { hostNetwork: true, nodeName: 'node-1' }],
    ['its own hostname', 'boss_1', { hostname: 'boss' }],
  ];
  for (const [title, holder, pod] of HOLDERS) {
    it(`finds it when the holder is ${title}, and leaves a neighbour's alone`, async () => {
      const deployed = await newDeployment({ pod });
      await deployed.addPod();
      const neighbour = 'operator-two-5d4f8b7c9-x2x4z';
      const owner = {
        apiVersion: 'apps/v1',
        kind: 'ReplicaSet',
        name: 'operator-two-5d4f8b7c9',
        uid: '1',
        controller: true,
      };
      if (!pod) await deployed.addPod(neighbour, { ownerReferences: [owner] });
      await deployed.addLease(`${neighbour}_1`, HOUR, { name: 'a-neighbour' });
      await deployed.addLease(holder, HOUR);
      await beginStandIn(deployed);
      await untilOurs(deployed);
      expect(await deployed.holder('a-neighbour')).to.equal(`${neighbour}_1`);
    });
  }

  it('finds it in another namespace', async () => {
    const [deployed, elsewhere] = [await newDeployment(), await newNamespace()];
    await deployed.addPod(`${elsewhere}-pod`);
    await mustCreate(leasePath(elsewhere), {
      metadata: { name: 'lock' },
      spec: { holderIdentity: `${elsewhere}-pod_1`, ...HOUR },
    });
    await beginStandIn(deployed);
    expect((await untilOurs({ lock: leasePath(elsewhere, 'lock') })).spec).to.include(HOUR);
  });

  it('refuses a copy that holds none, and names --scale-down and --lease', async () => {
    const deployed = await newDeployment();
    await deployed.addPod(`${deployed.namespace}-pod`);
    await deployed.addLease('a-random-id', HOUR);
    const refusal = await failureOf(standIn(deployed));
    expect(refusal.code).to.equal('PLACE_TAKEN');
    expect(refusal.hint).to.match(/--scale-down.*--lease: lock \(held by a-random-id\)/);
    await beginStandIn(deployed, { lease: 'lock' });
    await untilOurs(deployed);
  });

  it("leaves a stranger's Lease alone that a wrong --lease once took", async () => {
    const deployed = await newDeployment();
    await deployed.addPod(`${deployed.namespace}-pod`);
    await deployed.addLease(
      'a-stranger',
      {},
      { annotations: { 'kdevproxy/deployment': deployed.deployment } },
    );
    expect((await failureOf(standIn(deployed))).message).to.include('its Pods hold no Lease');
  });

  it('runs beside a copy that holds no Lease, if it is told to', async () => {
    const deployed = await newDeployment();
    await deployed.addPod(`${deployed.namespace}-pod`);
    expect((await failureOf(standIn(deployed))).hint).to.include('--beside-deployed');
    const { api } = await standIn(deployed, { besideDeployed: true });
    expect((await api.create(deployed.core('configmaps'), configMap('a'))).status).to.equal(201);
  });

  it('refuses a copy that has run for a while without taking up the Lease of its predecessor', async () => {
    const deployed = await newDeployment();
    const [pod, earlier] = [`${deployed.namespace}-pod`, Date.now() - 60_000];
    await deployed.addPod(pod);
    await deployed.addLease(COPY, { renewTime: microTime(earlier) });
    const state = { running: { startedAt: new Date(earlier).toISOString() } };
    await east.patch(deployed.core(`pods/${pod}/status`), {
      status: { containerStatuses: [{ name: 'manager', state }] },
    });
    expect((await failureOf(standIn(deployed))).message).to.include('its Pods hold no Lease');
  });

  it("leaves the control plane's Leases alone, which are held under the node's name too", async () => {
    const name = await newNamespace();
    const deployed = await newDeployment({ pod: { hostNetwork: true, nodeName: `node-${name}` } });
    const { spec } = await deployed.read(deployed.path);
    const add = async (collection: string, object: object) => {
      await mustCreate(collection, { ...object, metadata: { ...spec.template.metadata, name } });
      afterTest(() => east.delete(`${collection}/${name}?gracePeriodSeconds=0`));
    };
    await add('/api/v1/namespaces/kube-system/serviceaccounts', {});
    await add('/apis/apps/v1/namespaces/kube-system/deployments', { spec });
    await add('/api/v1/namespaces/kube-system/pods', {
      spec: { ...spec.template.spec, serviceAccountName: name, serviceAccount: name },
    });
    await add(leasePath('kube-system'), {
      spec: { holderIdentity: `node-${name}_1`, leaseDurationSeconds: 1 },
    });
    const refusal = await failureOf(standIn({ ...deployed, deployment: `kube-system/${name}` }));
    expect(refusal.message).to.include('its Pods hold no Lease');
  });

  it('obeys --write-namespace', async () => {
    const deployed = await leadingDeployment();
    const refusal = await failureOf(standIn(deployed, { writeNamespace: 'other' }));
    expect([refusal.code, await deployed.holder()]).to.eql(['GUARD_REFUSED', COPY]);
  });

  for (const guard of ['readOnly', 'dryRun']) {
    it(`takes nothing under ${guard}, and the child leads on its own Lease`, async () => {
      const deployed = await leadingDeployment();
      const before = await deployed.read(deployed.lock);
      const { api, proxy } = await standIn(deployed, { [guard]: true, scaleDown: true });
      const { body: free } = await api.get(deployed.lock);
      await api.send('PUT', deployed.lock, { ...free, spec: { holderIdentity: 'child' } });
      expect([free.spec.holderIdentity, (await api.get(deployed.lock)).body.spec.holderIdentity]).to.eql([
        undefined,
        'child',
      ]);
      await api.create(deployed.core('configmaps'), configMap('c'));
      await proxy.close();
      expect(await deployed.read(deployed.lock)).to.eql(before);
      expect((await deployed.read(deployed.path)).spec.replicas).to.equal(1);
      expect((await deployed.read(deployed.core('configmaps'))).items).to.eql([]);
    });
  }
});

describe("the child's own Lease", () => {
  it("is free as each client needs it: with no holder for Java's, and an empty one for Rust's", async () => {
    const deployed = await leadingDeployment();
    const { api } = await standIn(deployed, { readOnly: true });
    const holderFor = async (agent: string) =>
      (await api.send('GET', deployed.lock, undefined, { 'user-agent': agent })).body.spec.holderIdentity;
    expect([await holderFor('Kubernetes Java Client/24.0.0'), await holderFor('')]).to.eql([undefined, '']);
  });

  it('takes updates and each kind of patch, shows them in a watch, and never reaches the cluster', async () => {
    const deployed = await handedBack();
    const { api } = await standIn(deployed);
    const watch = await api.open(
      'GET',
      `${leasePath(deployed.namespace)}?watch=true&fieldSelector=metadata.name%3Dlock`,
    );
    const { body: free } = await api.get(deployed.lock);
    const patch = (type: string, body: object) =>
      api.send('PATCH', deployed.lock, body, { 'content-type': `application/${type}` });
    const answers = [
      await api.send('PUT', deployed.lock, { ...free, spec: { holderIdentity: 'a' } }),
      await api.send('PUT', deployed.lock, { ...free, spec: { holderIdentity: 'stale' } }),
      await patch('merge-patch+json', { spec: { holderIdentity: 'b' } }),
      await patch('json-patch+json', [{ op: 'replace', path: '/spec/holderIdentity', value: 'c' }]),
      await patch('apply-patch+yaml', { metadata: { name: 'lock' }, spec: { holderIdentity: 'd' } }),
      await patch('merge-patch+json', { spec: { holderIdentity: 7 } }),
    ];
    expect(answers.map(({ status }) => status)).to.eql([200, 409, 200, 200, 200, 422]);
    const holders: string[] = [];
    for await (const line of createInterface(watch).on('error', () => {}))
      if (holders.push(JSON.parse(line).object.spec.holderIdentity) === 5) break;
    expect(holders).to.eql([undefined, 'a', 'b', 'c', 'd']);
    expect(await deployed.holder()).to.match(OURS);
  });
});
