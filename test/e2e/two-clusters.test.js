// The example of docs/library.md. It uses nothing but the package, so it can be copied.
import { fileURLToPath } from 'node:url';
import { CoreV1Api, CustomObjectsApi } from '@kubernetes/client-node';
import { expect } from 'chai';
import { startOperator, startProxy, startSandbox } from 'kdevproxy';

const OPERATOR = fileURLToPath(new URL('../../fixtures/operator', import.meta.url));
const DOWNSTREAM = ['c-m-east', 'c-m-west'];
const GREETINGS = { group: 'kdevproxy.example', version: 'v1', plural: 'greetings', namespace: 'default' };

describe('the example operator on two clusters', function () {
  this.timeout(300_000);
  let sandbox, operator, observer;

  before(async () => {
    sandbox = await startSandbox({ clusters: DOWNSTREAM });
    const kubeconfig = sandbox.kubeconfigPath;
    operator = await startOperator(OPERATOR, {
      kubeconfig,
      contexts: DOWNSTREAM,
      crds: `${OPERATOR}/crd.yaml`,
      watch: false,
    });
    // The test's own calls take a second proxy, so that no fault strikes them.
    observer = await startProxy({ kubeconfig, contexts: [...DOWNSTREAM, 'local'], allowManagement: true });
  });

  after(async () => {
    await operator?.close();
    await observer?.close();
    await sandbox?.close();
  });

  const client = async (context, Api) => (await observer.cluster(context).kubeConfig()).makeApiClient(Api);

  /** Creates a Greeting, and waits until the operator has written its status. */
  async function greet(context, name) {
    const reconciled = operator.proxy.nextCall({ context, name, subresource: 'status', status: 200 });
    const body = {
      apiVersion: 'kdevproxy.example/v1',
      kind: 'Greeting',
      metadata: { name },
      spec: { message: name },
    };
    await (await client(context, CustomObjectsApi)).createNamespacedCustomObject({ ...GREETINGS, body });
    await reconciled;
  }

  async function configMapsIn(context) {
    const { items } = await (
      await client(context, CoreV1Api)
    ).listNamespacedConfigMap({ namespace: 'default' });
    return items.map(({ metadata }) => metadata.name);
  }

  it('reconciles each cluster by itself', async () => {
    await Promise.all([greet('c-m-east', 'east'), greet('c-m-west', 'west')]);
    expect(await configMapsIn('c-m-east')).to.deep.equal(['east']);
    expect(await configMapsIn('c-m-west')).to.deep.equal(['west']);
  });

  it('retries after a conflict', async () => {
    operator.proxy.addFault({ status: 409, resource: 'greetings/status', times: 1 });
    await greet('c-m-east', 'conflict');
    const updates = operator.proxy.calls({ name: 'conflict', subresource: 'status' });
    expect(updates.map(({ status }) => status)).to.deep.equal([409, 200]);
  });

  it('lists again after its watch has expired', async () => {
    const expiry = operator.proxy.addFault({ status: 410, verb: 'watch', context: 'c-m-west', times: 1 });
    await operator.proxy.nextCall(({ verb }) => verb === 'list' && expiry.fired === 1);
    await greet('c-m-west', 'expired');
    expect(await configMapsIn('c-m-west')).to.include('expired');
  });

  it('leaves the management cluster untouched', async () => {
    expect(await configMapsIn('local')).to.deep.equal([]);
    const listing = (await client('local', CustomObjectsApi)).listNamespacedCustomObject(GREETINGS);
    expect(await listing.catch(({ code }) => code)).to.equal(404);
  });
});
