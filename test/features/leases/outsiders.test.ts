import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect } from 'chai';
import { askLsof } from '../../../src/base/sockets.js';
import type { Proxy } from '../../../src/index.js';
import { leasePath } from '../../../src/kube/lease.js';
import { afterTest } from '../../support/cleanup.js';
import { eventually, listenForTest } from '../../support/far-end.js';
import { start } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { sandboxProxy } from '../../support/proxied.js';
import { direct, newNamespace, until } from '../../support/sandbox.js';
import { leadingDeployment } from '../stand-in/support.js';

const LEADING = /successfully acquired lease/i;

describe('the Lease of an operator that an IDE started', () => {
  let manager: string;
  before(function () {
    manager = needProgram(this, 'kube-controller-manager');
  });

  // With a Lease this long, a successor leads within the test only if the Lease was released.
  const startManager = ({ kubeconfigPath }: Proxy, namespace: string) =>
    start(manager, [
      `--kubeconfig=${kubeconfigPath}`,
      '--secure-port=0',
      '--controllers=ttl-controller',
      '--leader-elect-lease-duration=1h',
      '--leader-elect-renew-deadline=30m',
      '--leader-elect-resource-name=lock',
      `--leader-elect-resource-namespace=${namespace}`,
    ]);
  const renewal = (proxy: Proxy) => proxy.nextCall({ verb: 'update', resource: 'leases' });

  it('stays while that is paused, and is freed when it has gone', async () => {
    const [{ proxy, log }, namespace] = [await sandboxProxy(), await newNamespace()];
    const holder = async () =>
      (await direct('c-m-east').get(leasePath(namespace, 'lock'))).body.spec.holderIdentity;
    const first = startManager(proxy, namespace);
    await renewal(proxy);
    const paused = await holder();
    first.child.kill('SIGSTOP');
    const second = startManager(proxy, namespace);
    await eventually(() => log.join().includes(`is held by ${paused}`));
    expect(await holder()).to.equal(paused);
    expect(log.join()).to.include('Take its place with --deployment');

    await first.stop('SIGKILL');
    await second.waitFor(LEADING);
    await renewal(proxy);
    await second.stop('SIGKILL');
    await until('c-m-east', leasePath(namespace, 'lock'), ({ spec }) => spec.holderIdentity === undefined);
  });

  it('is freed in the proxy alone under --deployment', async () => {
    const deployed = await leadingDeployment();
    const { proxy } = await sandboxProxy({ deployment: deployed.deployment, readOnly: true });
    const before = await deployed.read(deployed.lock);
    const first = startManager(proxy, deployed.namespace);
    await first.waitFor(LEADING);
    await eventually(() => proxy.calls({ verb: 'update', resource: 'leases' }).length > 1);
    await first.stop('SIGKILL');
    await startManager(proxy, deployed.namespace).waitFor(LEADING);
    expect(await deployed.read(deployed.lock)).to.eql(before);
  });
});

describe('the process behind a connection, where there is no /proc', () => {
  it("is the caller's and not the listener's", async function () {
    needProgram(this, 'lsof');
    const server = createServer();
    const port = await listenForTest(server);
    const { child } = start(process.execPath, ['-e', `net.connect(${port}, '127.0.0.1')`]);
    const [socket] = await once(server, 'connection');
    afterTest(() => socket.destroy());
    const callers = (await askLsof()).filter(
      ({ fromPort, toPort }) => fromPort === socket.remotePort && toPort === port,
    );
    expect(callers.map(({ pid }) => pid)).to.eql([child.pid]);
  });
});
