import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect } from 'chai';
import { listenOnLoopback } from '../../../src/base/loopback.js';
import { startSandbox } from '../../../src/index.js';
import { openSandbox } from '../../../src/sandbox/open.js';
import { afterTest, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { setEnv } from '../../support/far-end.js';
import { keptLog } from '../../support/log.js';
import { isRunning, run, startCli } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { clientOf, untilTrue } from '../support.js';
import { CORE, isReady, podOf } from './support.js';

describe('a sandbox with several nodes', function () {
  this.timeout(240_000);

  it('honours selectors, taints, anti-affinity and a drain, and ends its processes at a reset and at the end', async function () {
    const program = needProgram(this, 'kubectl');
    needProgram(this, 'kube-scheduler');
    const { logger, warnings } = keptLog();
    const pidFile = join(tempFolder(), 'pid');
    const pods = [
      { image: 'real', run: `echo $$ > ${pidFile}; exec sleep 600`, exec: [{ run: `cat ${pidFile}` }] },
      { image: 'absent' },
    ];
    const sandbox = closeAfterTest(await startSandbox({ nodes: 3, pods, logger }));
    async function kubectl(args: string, object?: object): Promise<string> {
      const options = { env: { KUBECONFIG: sandbox.kubeconfigPath }, input: JSON.stringify(object ?? '') };
      const { status, stdout, output } = await run(program, args.split(' '), options);
      expect(status, output).to.equal(0);
      return stdout;
    }
    const create = (...items: object[]) => kubectl('create -f -', { apiVersion: 'v1', kind: 'List', items });
    const wait = (what: string) => kubectl(`wait --timeout=90s ${what}`);
    const nodesOf = async (app: string) =>
      (await kubectl(`get pods -l app=${app} -o jsonpath={..spec.nodeName}`)).split(' ');
    const unschedulable = '--for=jsonpath={.status.conditions[0].reason}=Unschedulable';

    await kubectl('taint node sandbox-node-3 kept:NoSchedule');
    const onThird = { nodeSelector: { 'kubernetes.io/hostname': 'sandbox-node-3' } };
    const held = podOf('held');
    Object.assign(held.metadata, { annotations: { 'kdevproxy/simulate': 'pending' } });
    const selector = { matchLabels: { app: 'spread' } };
    const apart = [{ labelSelector: selector, topologyKey: 'kubernetes.io/hostname' }];
    const { spec } = podOf(
      'spread',
      {},
      { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } } },
    );
    const template = { metadata: { labels: selector.matchLabels }, spec };
    await create(
      held,
      podOf('refused', {}, onThird),
      podOf('real', {}, { ...onThird, tolerations: [{ operator: 'Exists' }] }),
      {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name: 'spread' },
        spec: { replicas: 2, selector, template },
      },
    );
    await wait(`pod/refused pod/held ${unschedulable}`);
    await wait('deployment/spread --for=condition=Available');
    expect(await nodesOf('spread')).to.have.members(['sandbox-node', 'sandbox-node-2']);

    await kubectl('drain sandbox-node');
    await kubectl('taint node sandbox-node-3 kept-');
    await kubectl('annotate pod held kdevproxy/simulate-');
    await wait('pods --all --for=condition=Ready');
    expect(await nodesOf('spread')).to.have.members(['sandbox-node-2', 'sandbox-node-3']);
    expect(await kubectl('get pod real -o jsonpath={.status.hostIP}')).to.equal('198.18.0.3');

    const first = parseInt(await kubectl('exec real -- pid'));
    expect(isRunning(first)).to.equal(true);
    await sandbox.reset();
    expect(isRunning(first)).to.equal(false);
    await create(podOf('real'));
    await wait('pod/real --for=condition=Ready');
    const second = parseInt(await kubectl('exec real -- pid'));
    await sandbox.close();
    expect(isRunning(second)).to.equal(false);
    expect(warnings).to.have.lengthOf(1);
    expect(warnings[0]).to.match(/^pods rule 2, .*absent.* never fitted/);
  });

  it('spreads Pods and honours a cordon by itself where kube-scheduler cannot be had', async function () {
    const assets = tempFolder();
    for (const name of ['etcd', 'kube-apiserver', 'kube-controller-manager'])
      symlinkSync(needProgram(this, name), join(assets, name));
    // A proxy that refuses keeps the download on this machine.
    const proxy = createServer().on('connect', (_, socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'));
    afterTest(() => proxy.close());
    const HTTPS_PROXY = `http://127.0.0.1:${await listenOnLoopback(proxy)}`;
    const nothingToInstall = {
      PATH: assets,
      XDG_CACHE_HOME: tempFolder(),
      MAMBA_EXE: '',
      NO_PROXY: 'localhost',
    };
    setEnv({ KUBEBUILDER_ASSETS: assets, HTTPS_PROXY, ...nothingToInstall });
    const { logger, warnings } = keptLog();
    const api = clientOf(closeAfterTest(await openSandbox({ nodes: 3, logger })));

    await api.patch('/api/v1/nodes/sandbox-node', { spec: { unschedulable: true } });
    await api.make(`${CORE}/pods`, podOf('picky', {}, { nodeSelector: { disk: 'fast' } }));
    for (const name of ['one', 'two']) await api.make(`${CORE}/pods`, podOf(name));
    const { items } = await api.until(`${CORE}/pods`, (list) => list.items.filter(isReady).length === 2);
    expect(items.map(({ spec }: any) => spec.nodeName)).to.have.members([
      undefined,
      'sandbox-node-2',
      'sandbox-node-3',
    ]);
    await api.patch('/api/v1/nodes/sandbox-node-3', { metadata: { labels: { disk: 'fast' } } });
    expect((await api.until(`${CORE}/pods/picky`, isReady)).spec.nodeName).to.equal('sandbox-node-3');
    expect(warnings.join()).to.match(/^Pods are placed by node selectors.*kube-scheduler/);
  });
});

describe('the processes of Pods', function () {
  this.timeout(180_000);

  it('end when the command is killed', async function () {
    needProgram(this, 'kubectl');
    needProgram(this, 'kube-controller-manager');
    const cwd = tempFolder({
      'kdevproxy.yaml': 'pods:\n  - image: real\n    run: sleep 600 & echo $! > next; mv next pid; wait\n',
    });
    const running = startCli(
      ['run', '--sandbox', '--', 'sh', '-c', 'kubectl run real --image=real && exec sleep 600'],
      { cwd },
    );
    await running.waitFor(/pod\/real created/);
    await untilTrue(() => existsSync(join(cwd, 'pid')));
    const pid = parseInt(readFileSync(join(cwd, 'pid'), 'utf8'));
    expect(isRunning(pid)).to.equal(true);
    running.child.kill('SIGKILL');
    await untilTrue(() => !isRunning(pid));
  });
});
