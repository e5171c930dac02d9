// An example for docs/library.md. It uses nothing but the package, so it can be copied.
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { startOperator, startProxy, startSandbox } from 'kdevproxy';

const OPERATOR = fileURLToPath(new URL('../../fixtures/operator', import.meta.url));
const [EAST, WEST] = ['c-m-east', 'c-m-west'];
const GREETING = { apiVersion: 'kdevproxy.example/v1', kind: 'Greeting' };

describe('the example operator on two clusters', function () {
  this.timeout(300_000);
  let sandbox, operator, proxy;

  before(async () => {
    sandbox = await startSandbox({ clusters: [EAST, WEST], crds: `${OPERATOR}/crd.yaml` });
    operator = await startOperator(OPERATOR, { kubeconfig: sandbox.kubeconfigPath, contexts: [EAST, WEST] });
    ({ proxy } = operator);
  });
  beforeEach(() => sandbox.reset());
  afterEach(() => expect(operator.exits, operator.output).to.deep.equal([]));
  after(() => operator?.close());
  after(() => sandbox?.close());

  const on = (context) => proxy.cluster(context).direct;
  const greet = (context, name) =>
    on(context).apply({ ...GREETING, metadata: { name }, spec: { message: name } });
  const reconciled = (context, name) =>
    on(context).waitFor({ ...GREETING, name }, (object) => object?.status);

  it('retries after a conflict, in that cluster alone', async () => {
    const conflict = proxy.addFault({ status: 409, resource: 'greetings/status', times: 1 });
    await greet(EAST, 'conflict');
    await reconciled(EAST, 'conflict');
    expect(conflict.fired).to.equal(1);
    expect(proxy.calls({ context: WEST, name: 'conflict' })).to.deep.equal([]);
  });

  it('lists again after its watch has expired', async () => {
    const expiry = proxy.addFault({ status: 410, verb: 'watch', context: WEST, times: 1 });
    await proxy.nextCall(({ verb }) => verb === 'list' && expiry.fired === 1);
    await greet(WEST, 'expired');
    await reconciled(WEST, 'expired');
  });

  it('serves one cluster while the other is away, and then catches up', async () => {
    const busy = proxy.addFault({ status: 503, context: WEST, resource: 'configmaps' });
    await greet(WEST, 'late');
    await sandbox.disconnect(WEST);
    busy.remove();
    await greet(EAST, 'meanwhile');
    await reconciled(EAST, 'meanwhile');
    expect(proxy.calls({ name: 'late', resource: 'greetings/status' })).to.deep.equal([]);
    await sandbox.reconnect(WEST);
    await reconciled(WEST, 'late');
  });

  it('leaves the management cluster untouched', async () => {
    await greet(EAST, 'east');
    await reconciled(EAST, 'east');
    const local = await startProxy({
      kubeconfig: sandbox.kubeconfigPath,
      contexts: 'local',
      allowManagement: true,
    });
    const made = { apiVersion: 'v1', kind: 'ConfigMap', name: 'east' };
    await on(EAST).waitFor(made);
    await local
      .cluster()
      .direct.waitFor(made, (object) => !object)
      .finally(() => local.close());
  });
});
