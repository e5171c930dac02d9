import { expect } from 'chai';
import { connect } from '../../../src/cluster/access.js';
import { resolveRemotes } from '../../../src/cluster/kubeconfig/resolve.js';
import { releaseLease } from '../../../src/features/leases/release.js';
import { LeaseTracker } from '../../../src/features/leases/tracker.js';
import { KubeClient } from '../../../src/kube/client.js';
import { leasePath } from '../../../src/kube/lease.js';
import { closeAfterTest } from '../../support/cleanup.js';
import { keptLog } from '../../support/log.js';
import { direct, newNamespace, sharedSandbox } from '../../support/sandbox.js';

const MERGE = 'application/merge-patch+json';
const leaseOf = (holderIdentity: string, name = 'lock') => ({
  metadata: { name },
  spec: { holderIdentity, renewTime: '2030-01-01T00:00:00.000000Z' },
});

async function arrange({ repeats = 1 } = {}) {
  const { remotes } = await resolveRemotes({ kubeconfig: (await sharedSandbox()).kubeconfigPath });
  const { unguardedClient: client, handler } = closeAfterTest(await connect(remotes[0], {}));
  const [namespace, { logger, warnings }, others] = [await newNamespace(), keptLog(), direct('c-m-east')];
  const waitsFor: string[] = [];
  const tracker = new LeaseTracker({ client, repeats, onHeldByOther: (_, holder) => waitsFor.push(holder) });
  return {
    others,
    tracker,
    send: handler,
    warnings,
    waitsFor,
    child: new KubeClient(tracker.layer(handler)),
    leases: leasePath(namespace, ''),
    lock: leasePath(namespace, 'lock'),
    /** Gives the holder afterwards. */
    release: async (blocked?: string): Promise<string> => {
      for (const held of await tracker.takeHeld())
        await releaseLease(held, { client, whyBlocked: () => blocked }, logger);
      return (await others.get(leasePath(namespace, 'lock'))).body.spec.holderIdentity;
    },
  };
}

describe("the child's Leases", () => {
  it('are released when it created one, took one over or renewed one under its old name', async () => {
    const { child, others, leases, lock, release, warnings } = await arrange();
    await child.send('POST', leases, { body: leaseOf('me') });
    expect(await release()).to.equal(undefined);
    await child.send('PATCH', lock, { body: leaseOf('me'), contentType: MERGE });
    expect(await release()).to.equal(undefined);
    const { body } = await others.patch(lock, leaseOf('me'));
    await child.send('PUT', lock, {
      body: { ...body, spec: { ...body.spec, renewTime: '2030-01-01T00:00:02.000000Z' } },
    });
    expect([await release(), warnings]).to.eql([undefined, []]);
  });

  it('stay with whoever has taken over since', async () => {
    const { child, others, leases, lock, release } = await arrange();
    await child.send('POST', leases, { body: leaseOf('me') });
    await others.patch(lock, leaseOf('deployed'));
    expect(await release()).to.equal('deployed');
  });

  it('do not include one that it only labelled, or failed to take', async () => {
    const { child, others, leases, lock, release } = await arrange();
    const { body } = await others.create(leases, leaseOf('deployed'));
    const statuses = [
      await child.send('PUT', lock, {
        body: { ...body, metadata: { ...body.metadata, labels: { a: 'b' } } },
      }),
      await child.send('PATCH', lock, { body: { metadata: { labels: { c: 'd' } } }, contentType: MERGE }),
      await child.send('POST', leases, { body: leaseOf('deployed') }),
    ].map(({ status }) => status);
    expect([statuses, await release()]).to.eql([[200, 200, 409], 'deployed']);
  });

  it('include one whose answer the child did not live to see', async () => {
    const { tracker, leases, release, send } = await arrange();
    const death = new AbortController();
    const child = new KubeClient(
      tracker.layer((request) => (death.abort(), send(request))),
      { signal: death.signal },
    );
    await child.send('POST', leases, { body: leaseOf('me') }).catch(() => {});
    expect(await release()).to.equal(undefined);
  });

  it('do not include what a one-off command wrote only once', async () => {
    const { child, leases, release } = await arrange({ repeats: 2 });
    await child.send('POST', leases, { body: leaseOf('fixture') });
    expect(await release()).to.equal('fixture');
  });

  it('stay held when a guard forbids the write, with a word about it', async () => {
    const { child, leases, release, warnings } = await arrange();
    await child.send('POST', leases, { body: leaseOf('me') });
    expect(await release('--read-only is set')).to.equal('me');
    expect(warnings.join()).to.match(/not releasing the Lease .*\/lock: --read-only/);
  });

  it('are reported once when another holds one', async () => {
    const { child, others, leases, lock, waitsFor } = await arrange();
    await others.create(leases, leaseOf('deployed'));
    for (let poll = 0; poll < 3; poll++)
      expect((await child.send('GET', lock)).body.toString()).to.include('deployed');
    expect(waitsFor).to.eql(['deployed']);
  });
});
