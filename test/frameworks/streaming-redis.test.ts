import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { needNamespaces } from '../features/network/support.js';
import { podOf } from '../sandbox/node/support.js';
import { tempFolder } from '../support/cleanup.js';
import { CLI, run } from '../support/processes.js';
import { needPrograms, PATIENCE_MS } from './support.js';
import { FIXTURES, QUICK_GO } from './toolchains.js';

const NAMES = ['cache', 'cache.default', 'cache.default.svc', 'cache.default.svc.cluster.local'];

describe('a static Go program as the operator of `kdevproxy test`', () => {
  it("talks to a real Redis by each form of its Service's name", async function () {
    this.timeout(PATIENCE_MS);
    needPrograms(this, 'go', 'redis-server', 'kube-controller-manager');
    needNamespaces(this);
    const spec = { selector: { app: 'cache' }, ports: [{ port: 6379 }] };
    const redis = `exec redis-server --bind 127.0.0.1 --port $KDEVPROXY_PORT_6379 --save ''`;
    const cwd = tempFolder({
      'kdevproxy.yaml': JSON.stringify({ pods: [{ run: redis }], apply: 'objects' }),
      'objects/pod.json': JSON.stringify(podOf('cache', { readinessProbe: { tcpSocket: { port: 6379 } } })),
      'objects/service.json': JSON.stringify({
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name: 'cache' },
        spec,
      }),
      // Its watch tells the command that it is at work.
      operator: `#!/bin/sh
        kubectl wait endpoints/cache '--for=jsonpath={.subsets[0].addresses[0].ip}' --timeout=90s
        for _ in $(seq 20); do ./ping ${NAMES.map((name) => `${name}:6379`).join(' ')} > answers && break; sleep 1; done
        touch done
        exec kubectl get pods --watch`,
    });
    const where = { cwd: join(FIXTURES, 'kubelet'), env: { ...process.env, ...QUICK_GO, CGO_ENABLED: '0' } };
    await promisify(execFile)('go', ['build', '-o', join(cwd, 'ping'), './redis'], where);

    const offline = [
      '--map-root-user',
      '--net',
      'sh',
      '-c',
      'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"',
      'sh',
    ];
    const command = ['timeout', '120', 'sh', '-c', 'until test -e done; do sleep 0.1; done; cat answers'];
    const { status, stdout, output } = await run(
      'unshare',
      [...offline, CLI, 'test', './operator', '--', ...command],
      { cwd },
    );
    expect([status, stdout], output).to.eql([0, '+PONG\r\n'.repeat(NAMES.length)]);
  });
});
