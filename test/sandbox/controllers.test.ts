import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { type OpenSandbox, openSandbox } from '../../src/sandbox/open.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { setEnv } from '../support/far-end.js';
import { keptLog } from '../support/log.js';
import { run } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { clientOf, realBinaries, THING, untilTrue } from './support.js';

const CORE = '/api/v1/namespaces/default';
const APPS = '/apis/apps/v1/namespaces/default';
const JOBS = '/apis/batch/v1/namespaces/default/jobs';

const containers = [{ name: 'main', image: 'none' }];
const simulate = (outcome: string | null) => ({ annotations: { 'kdevproxy/simulate': outcome } });
const pod = (name: string, metadata = {}, spec = {}) => ({
  metadata: { name, ...metadata },
  spec: { containers, ...spec },
});
const workload = (name: string, spec = {}) => ({
  metadata: { name },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers } },
    ...spec,
  },
});
const condition = (object: any, type: string) =>
  object?.status.conditions?.find((each: any) => each.type === type);
const holds = (type: string) => (object: any) => condition(object, type)?.status === 'True';
const isEmpty = ({ items }: any) => items.length === 0;

describe('a sandbox with controllers', function () {
  this.timeout(180_000);
  const { logger, warnings } = keptLog();
  let sandbox: OpenSandbox;
  let api: ReturnType<typeof clientOf>;
  const podsOf = (app: string) => `${CORE}/pods?labelSelector=app%3D${app}`;
  const tool = (context: Mocha.Context, name: string, args: string[], cwd = tempFolder()) =>
    run(needProgram(context, name), args, { cwd, env: { KUBECONFIG: sandbox.kubeconfigPath, HOME: cwd } });

  before(async function () {
    needProgram(this, 'kube-controller-manager');
    sandbox = await openSandbox({ controllers: true, logger });
    api = clientOf(sandbox);
  });
  after(() => sandbox?.close());
  afterEach(() => expect(warnings.splice(0)).to.deep.equal([]));

  it('is ready with a node, a default account and aggregated roles, in the downstream cluster only', async () => {
    expect((await api.get('/api/v1/nodes')).body.items.map(holds('Ready'))).to.deep.equal([true]);
    expect((await api.get(`${CORE}/serviceaccounts/default`)).status).to.equal(200);
    const { rules } = (await api.get('/apis/rbac.authorization.k8s.io/v1/clusterroles/view')).body;
    expect(rules.flatMap(({ resources }: any) => resources)).to.include('pods');
    expect((await clientOf(sandbox, 'local').get('/api/v1/nodes')).body.items).to.deep.equal([]);
  });

  it('rolls a Deployment out and on, gives it endpoints and an address, and deletes it in the foreground', async () => {
    await api.make(`${APPS}/deployments`, workload('web', { replicas: 3 }));
    const service = { type: 'LoadBalancer', selector: { app: 'web' }, ports: [{ port: 80 }] };
    await api.make(`${CORE}/services`, { metadata: { name: 'web' }, spec: service });
    await api.until(`${APPS}/deployments/web`, ({ status }) => status.availableReplicas === 3);
    const addresses = (await api.get(podsOf('web'))).body.items.map(({ status }: any) => status.podIP);
    expect(new Set(addresses).size).to.equal(3);
    const slices = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
    const served = ({ items }: any) =>
      items
        .flatMap((slice: any) => slice.endpoints ?? [])
        .flatMap((end: any) => (end.conditions.ready ? end.addresses : []));
    expect(served(await api.until(slices, (list) => served(list).length === 3))).to.have.members(addresses);
    await api.until(`${CORE}/services/web`, ({ status }) => status.loadBalancer.ingress?.[0].ip);

    await api.patch(`${APPS}/deployments/web`, {
      spec: { template: { metadata: { labels: { round: '2' } } } },
    });
    await api.until(
      podsOf('web'),
      ({ items }) =>
        items.length === 3 && items.every((each: any) => each.metadata.labels.round && holds('Ready')(each)),
    );
    await api.delete(`${APPS}/deployments/web?propagationPolicy=Foreground`);
    await api.untilGone(`${APPS}/deployments/web`);
    await api.until(podsOf('web'), isEmpty);
  });

  it('runs a DaemonSet and a StatefulSet, whose claims bind and whose volumes go with them', async () => {
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claim }];
    await api.make(`${APPS}/daemonsets`, workload('agent'));
    await api.make(
      `${APPS}/statefulsets`,
      workload('db', { replicas: 2, serviceName: 'db', volumeClaimTemplates }),
    );
    const late = {
      metadata: { name: 'late' },
      provisioner: 'disks.test',
      volumeBindingMode: 'WaitForFirstConsumer',
    };
    await api.make(`${CORE}/persistentvolumeclaims`, {
      metadata: { name: 'late' },
      spec: { ...claim, storageClassName: 'late' },
    });
    await api.make('/apis/storage.k8s.io/v1/storageclasses', late);
    await api.until(`${APPS}/daemonsets/agent`, ({ status }) => status.numberAvailable === 1);
    await api.until(`${APPS}/statefulsets/db`, ({ status }) => status.readyReplicas === 2);
    await api.until(
      `${CORE}/persistentvolumeclaims`,
      ({ items }) => items.filter(({ status }: any) => status.phase === 'Bound').length === 3,
    );

    await api.delete(`${APPS}/statefulsets/db`);
    await api.delete(`${CORE}/persistentvolumeclaims`);
    await api.until(`${CORE}/persistentvolumeclaims`, isEmpty);
    await api.until('/api/v1/persistentvolumes', isEmpty);
  });

  it('completes a Job, and fails one whose Pods are told to', async () => {
    const job = (name: string, metadata = {}) => ({
      metadata: { name },
      spec: {
        completions: 2,
        backoffLimit: 0,
        template: { metadata, spec: { containers, restartPolicy: 'Never' } },
      },
    });
    await api.make(JOBS, job('good'));
    await api.make(JOBS, job('bad', simulate('fail')));
    expect((await api.until(`${JOBS}/good`, holds('Complete'))).status.succeeded).to.equal(2);
    await api.until(`${JOBS}/bad`, holds('Failed'));
  });

  it('holds a Job open while its Pod is told to be ready, and ends any Pod that is told to succeed', async () => {
    const spec = { containers, restartPolicy: 'Never' };
    await api.make(JOBS, {
      metadata: { name: 'held' },
      spec: { template: { metadata: simulate('ready'), spec } },
    });
    await api.until(`${JOBS}/held`, ({ status }) => status.ready === 1);
    await api.make(`${CORE}/pods`, pod('done', simulate('succeed'), spec));
    const done = await api.until(`${CORE}/pods/done`, ({ status }) => status.phase === 'Succeeded');
    expect(done.status.containerStatuses[0].state.terminated.exitCode).to.equal(0);

    const [held] = (await api.get(`${CORE}/pods?labelSelector=job-name%3Dheld`)).body.items;
    expect(held.status.phase).to.equal('Running');
    await api.patch(`${CORE}/pods/${held.metadata.name}`, { metadata: simulate('succeed') });
    await api.until(`${JOBS}/held`, holds('Complete'));
  });

  it('keeps a Pod pending, unready or crash-looping until its annotation goes', async () => {
    const signs: Record<string, (object: any) => unknown> = {
      pending: (object) =>
        object.status.phase === 'Pending' && condition(object, 'PodScheduled')?.reason === 'Unschedulable',
      unready: (object) => object.status.phase === 'Running' && condition(object, 'Ready').status === 'False',
      'crash-loop': ({ status: { containerStatuses: [main] = [] } }) =>
        main?.state.waiting?.reason === 'CrashLoopBackOff' && main.restartCount > 1,
    };
    for (const name of Object.keys(signs)) await api.make(`${CORE}/pods`, pod(name, simulate(name)));
    for (const name of Object.keys(signs).toReversed()) {
      await api.until(`${CORE}/pods/${name}`, signs[name]!);
      await api.patch(`${CORE}/pods/${name}`, { metadata: simulate(null) });
      await api.until(`${CORE}/pods/${name}`, holds('Ready'));
    }
    await api.patch(`${CORE}/pods/unready`, { metadata: simulate('fail') });
    const failed = await api.until(`${CORE}/pods/unready`, ({ status }) => status.phase === 'Failed');
    expect(failed.status.containerStatuses[0].state.terminated.exitCode).to.equal(1);
  });

  it('names a mistyped annotation, and keeps its Pod pending', async () => {
    await api.make(`${CORE}/pods`, pod('typo', simulate('crashloop')));
    await api.until(`${CORE}/pods/typo`, (object) => condition(object, 'PodScheduled')?.status === 'False');
    expect(warnings.splice(0).join()).to.match(/"crashloop".*pending, unready, crash-loop, fail/);
  });

  it('finishes init containers, keeps sidecars running, and waits for readiness gates', async () => {
    const initContainers = [
      { name: 'setup', image: 'none' },
      { name: 'sidecar', image: 'none', restartPolicy: 'Always' },
    ];
    await api.make(
      `${CORE}/pods`,
      pod('gated', {}, { initContainers, readinessGates: [{ conditionType: 'Open' }] }),
    );
    const waiting = await api.until(`${CORE}/pods/gated`, holds('ContainersReady'));
    expect(condition(waiting, 'Ready').reason).to.equal('ReadinessGatesNotReady');
    const states = waiting.status.initContainerStatuses.flatMap(({ state }: any) => Object.keys(state));
    expect(states).to.deep.equal(['terminated', 'running']);
    const conditions = [...waiting.status.conditions, { type: 'Open', status: 'True' }];
    await api.patch(`${CORE}/pods/gated/status`, { status: { conditions } });
    await api.until(`${CORE}/pods/gated`, holds('Ready'));
  });

  it('says that no container runs, to logs, exec and port-forward', async function () {
    await api.make(`${CORE}/pods`, pod('quiet'));
    await api.until(`${CORE}/pods/quiet`, holds('Ready'));
    for (const args of ['logs quiet', 'exec quiet -- true', 'port-forward quiet :80']) {
      const { status, stderr } = await tool(this, 'kubectl', args.split(' '));
      expect(stderr, args).to.include('no container runs');
      expect(status).to.equal(1);
    }
    const keys = warnings.splice(0).map((line) => /image: 'none:\*', (\w+)/.exec(line)?.[1]);
    expect(keys).to.deep.equal(['logs', 'exec', 'ports']);
  });

  it('enforces a quota, and deletes a namespace with all that is in it', async () => {
    const space = '/api/v1/namespaces/doomed';
    await api.make('/api/v1/namespaces', { metadata: { name: 'doomed' } });
    await api.make(`${space}/resourcequotas`, { metadata: { name: 'one' }, spec: { hard: { pods: '1' } } });
    await api.until(`${space}/resourcequotas/one`, ({ status }) => status.used);
    await api.make('/apis/apps/v1/namespaces/doomed/deployments', workload('tenant'));
    await api.until(`${space}/resourcequotas/one`, ({ status }) => status.used.pods === '1');
    expect((await api.create(`${space}/pods`, pod('second'))).body.message).to.include('exceeded quota');
    await api.delete(space);
    await api.untilGone(space);
  });

  it("restarts the collector for a new kind, and does not leave its children to the old one's next look", async () => {
    const collectors = () =>
      execFileSync('ps', ['-A', '-ww', '-o', 'pid=,ppid=,args='], { encoding: 'utf8' })
        .split('\n')
        .filter((line) => line.includes('--controllers=garbagecollector,resourcequota'))
        .filter((line) => Number(line.trim().split(/ +/)[1]) === process.pid)
        .map((line) => parseInt(line));
    await api.deleteOwnerOfChild(`${CORE}/secrets`);
    const before = collectors();
    expect(before).to.have.lengthOf(1);

    await api.deleteOwnerOfChild(await api.defineThings(), THING);
    await untilTrue(() => collectors().length === 1 && collectors()[0] !== before[0]);
  });

  it('lets Helm install its own chart with --wait, test it and uninstall it', async function () {
    const folder = tempFolder();
    for (const args of ['create demo', 'install demo ./demo --wait', 'test demo', 'uninstall demo --wait']) {
      const { status, output } = await tool(this, 'helm', args.split(' '), folder);
      expect(status, output).to.equal(0);
    }
  });

  it("works on while the cluster's agent is away, and replaces failing Pods at a calm pace", async () => {
    const { url: server, token } = sandbox.model.clusters.get('c-m-sandbox')!.backend;
    const direct = clientOf({ ...sandbox, token, clusters: [{ context: 'c-m-sandbox', server }] });
    await sandbox.controls.disconnect('c-m-sandbox');
    afterTest(() => sandbox.controls.reconnect('c-m-sandbox'));
    const template = { metadata: { labels: { app: 'frail' }, ...simulate('fail') }, spec: { containers } };
    await direct.make(`${APPS}/deployments`, workload('frail', { template }));
    const hasFailed = ({ status }: any) => status.phase === 'Failed';
    const { items } = await direct.until(podsOf('frail'), (list) => list.items.some(hasFailed));
    const { startTime, containerStatuses } = items.find(hasFailed).status;
    const lifeMs = Date.parse(containerStatuses[0].state.terminated.finishedAt) - Date.parse(startTime);
    expect(lifeMs).to.be.at.least(5000);
    await direct.delete(`${APPS}/deployments/frail`);
  });
});

describe('a sandbox without controllers', function () {
  this.timeout(180_000);

  it('names the flag once, at the first call that needs it', async () => {
    const { logger, warnings } = keptLog();
    const sandbox = closeAfterTest(await openSandbox({ logger }));
    const api = clientOf(sandbox);
    await api.make(`${CORE}/configmaps`, { metadata: { name: 'plain' } });
    await api.make(`${CORE}/pods?dryRun=All`, pod('tried'));
    expect(warnings).to.deep.equal([]);
    await api.make(`${CORE}/pods`, pod('stored'));
    await api.make(`${APPS}/deployments`, workload('stored'));
    expect(warnings).to.have.lengthOf(1);
    expect(warnings[0]).to.include('--controllers');
    expect((await api.get('/api/v1/nodes')).body.items).to.deep.equal([]);
  });

  it('is an error if they were asked for and cannot be had, and a warning if they were worked out', async () => {
    const { etcd, apiServer } = await realBinaries();
    const assets = tempFolder();
    symlinkSync(etcd, join(assets, 'etcd'));
    symlinkSync(apiServer, join(assets, 'kube-apiserver'));
    // A proxy that refuses keeps the download on this machine.
    const proxy = createServer().on('connect', (_, socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'));
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    afterTest(() => proxy.close());
    const HTTPS_PROXY = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    setEnv({
      KUBEBUILDER_ASSETS: assets,
      PATH: assets,
      XDG_CACHE_HOME: tempFolder(),
      MAMBA_EXE: '',
      HTTPS_PROXY,
      NO_PROXY: 'localhost',
    });

    const error = await openSandbox({ controllers: true }).then(closeAfterTest, (caught) => caught);
    expect(error.code).to.equal('COMMAND_NOT_FOUND');
    const { logger, warnings } = keptLog();
    const sandbox = closeAfterTest(
      await openSandbox({ controllers: true, workedOut: new Set(['controllers']), logger }),
    );
    await clientOf(sandbox).make(`${CORE}/pods`, pod('stored'));
    expect(warnings).to.have.lengthOf(1);
    expect(warnings[0]).to.match(/without controllers.*Install micromamba/);
  });
});
