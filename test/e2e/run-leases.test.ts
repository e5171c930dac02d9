import { appendFileSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'chai';
import { leasePath } from '../../src/kube/lease.js';
import { startRun } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { ROOT } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { direct, newNamespace } from '../support/sandbox.js';

const LEADING = /successfully acquired lease/i;
const LOCK = 'kube-controller-manager';

describe('run with a real leader-elected operator', () => {
  let namespace: string;
  let cwd: string;
  let PATH: string;

  beforeEach(async function () {
    PATH = [dirname(needProgram(this, 'kube-controller-manager')), process.env.PATH].join(delimiter);
    namespace = await newNamespace();
    cwd = tempFolder({ manager: readFileSync(`${ROOT}fixtures/runner/controller-manager.sh`) });
  });

  // With a Lease this long, a successor leads within the test only if the Lease was released.
  const startManager = (...flags: string[]) =>
    startRun(['-n', namespace, ...flags, './manager', '--', '--leader-elect-lease-duration=1h'], {
      cwd,
      env: { PATH },
    });
  const lease = () => direct('c-m-east').get(leasePath(namespace, LOCK));

  it('leads again after a save and after a crash, and frees the Lease at the end', async () => {
    const running = await startManager();
    await running.waitFor(LEADING);
    appendFileSync(join(cwd, 'manager'), '# saved\n');
    await running.waitFor(LEADING, 2);
    process.kill(Number((await running.waitFor(/started the operator \(pid (\d+)/, 2))[1]), 'SIGKILL');
    await running.waitFor(LEADING, 3);
    expect((await running.stop()).stderr).not.to.include('deployed copy');
    expect((await lease()).body.spec.holderIdentity).to.equal(undefined);
  });

  it('leaves the Lease with --no-release-leases, and then says who holds it', async () => {
    const first = await startManager('--no-release-leases');
    await first.waitFor(LEADING);
    await first.stop();
    const { holderIdentity } = (await lease()).body.spec;
    const second = await startManager();
    expect((await second.waitFor(/is held by (\S+): a deployed copy/))[1]).to.equal(holderIdentity);
    await second.stop();
    expect((await lease()).body.spec.holderIdentity).to.equal(holderIdentity);
  });

  it('reconciles under --dry-run, and stores nothing', async () => {
    const template = {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'web', image: 'web' }] },
    };
    const deployment = {
      metadata: { name: 'web' },
      spec: { selector: { matchLabels: { app: 'web' } }, template },
    };
    await direct('c-m-east').create(`/apis/apps/v1/namespaces/${namespace}/deployments`, deployment);
    const running = await startManager('--dry-run');
    await running.waitFor(new RegExp(`create replicasets.*${namespace}`));
    await running.stop();
    const replicaSets = await direct('c-m-east').get(`/apis/apps/v1/namespaces/${namespace}/replicasets`);
    expect([(await lease()).status, replicaSets.body.items]).to.eql([404, []]);
  });
});
