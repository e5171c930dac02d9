import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { needNamespaces } from '../features/network/support.js';
import { podOf } from '../sandbox/node/support.js';
import { tempFolder } from '../support/cleanup.js';
import { CLI, run } from '../support/processes.js';
import { needPrograms, PATIENCE_MS } from './support.js';
import { edit, FIXTURES, QUICK_GO, writeKubebuilderProject } from './toolchains.js';

const NAMES = ['cache', 'cache.default', 'cache.default.svc', 'cache.default.svc.cluster.local'];

const SERVICE = { selector: { app: 'cache' }, ports: [{ port: 6379 }] };
const REDIS_FILES = {
  'kdevproxy.yaml': JSON.stringify({
    pods: [
      {
        labels: SERVICE.selector,
        run: `exec redis-server --bind 127.0.0.1 --port $KDEVPROXY_PORT_6379 --save ''`,
      },
    ],
    apply: 'objects',
  }),
  'objects/pod.json': JSON.stringify(podOf('cache', { readinessProbe: { tcpSocket: { port: 6379 } } })),
  'objects/service.json': JSON.stringify({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'cache' },
    spec: SERVICE,
  }),
};
/** For `unshare`: a network with nothing but loopback, so that no address of the cluster can lead elsewhere. */
const OFFLINE = [
  '--map-root-user',
  '--net',
  'sh',
  '-c',
  'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"',
  'sh',
];

const ASK_REDIS = `redis, err := net.Dial("tcp", "cache.default.svc:6379")
	if err != nil {
		return ctrl.Result{}, err
	}
	defer redis.Close()
	fmt.Fprint(redis, "PING\\r\\n")
	if _, err := fmt.Fscan(redis, &ready.Message); err != nil {
		return ctrl.Result{}, err
	}
	if deployment.Status.ReadyReplicas`;

describe('a real Redis behind a Service, for the operator of `kdevproxy test`', () => {
  it("answers a static Go program at each form of the Service's name", async function () {
    this.timeout(PATIENCE_MS);
    needPrograms(this, 'go', 'redis-server', 'kube-controller-manager');
    needNamespaces(this);
    const cwd = tempFolder({
      ...REDIS_FILES,
      // Its watch tells the command that it is at work.
      operator: `#!/bin/sh
        kubectl wait endpoints/cache '--for=jsonpath={.subsets[0].addresses[0].ip}' --timeout=90s
        for _ in $(seq 20); do ./ping ${NAMES.map((name) => `${name}:6379`).join(' ')} > answers && break; sleep 1; done
        touch done
        exec kubectl get pods --watch`,
    });
    const where = { cwd: join(FIXTURES, 'kubelet'), env: { ...process.env, ...QUICK_GO, CGO_ENABLED: '0' } };
    await promisify(execFile)('go', ['build', '-o', join(cwd, 'ping'), './redis'], where);

    const command = ['timeout', '120', 'sh', '-c', 'until test -e done; do sleep 0.1; done; cat answers'];
    const { status, stdout, output } = await run(
      'unshare',
      [...OFFLINE, CLI, 'test', './operator', '--', ...command],
      { cwd },
    );
    expect([status, stdout], output).to.eql([0, '+PONG\r\n'.repeat(NAMES.length)]);
  });

  it('answers a kubebuilder operator, whose webhooks the cluster still reaches', async function () {
    this.timeout(PATIENCE_MS);
    needPrograms(this, 'go', 'make', 'redis-server', 'kube-controller-manager');
    needNamespaces(this);
    const widget = { apiVersion: 'demo.example.com/v1', kind: 'Widget', metadata: { name: 'one' }, spec: {} };
    const cwd = tempFolder({ ...REDIS_FILES, 'widget.json': JSON.stringify(widget) });
    await writeKubebuilderProject(cwd);
    const controller = join(cwd, 'internal/controller/widget_controller.go');
    edit(controller, '"context"', '"context"\n\t"fmt"\n\t"net"');
    edit(controller, 'if deployment.Status.ReadyReplicas', ASK_REDIS);

    const script = `kubectl create -f widget.json >&2 &&
      kubectl wait widgets.v1.demo.example.com/one '--for=jsonpath={.status.conditions[0].message}=+PONG' --timeout=90s >&2 &&
      kubectl get widgets.v1.demo.example.com/one -o jsonpath={.spec.foo}`;
    const test = [CLI, 'test', '--no-generate', '--', 'sh', '-c', script];
    const { status, stdout, output } = await run('unshare', [...OFFLINE, ...test], { cwd, env: QUICK_GO });
    expect([status, stdout], output).to.eql([0, 'defaulted']);
  });
});
