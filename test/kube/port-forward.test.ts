import { expect } from 'chai';
import type { Handler } from '../../src/kube/handler.js';
import { PortForwarder } from '../../src/kube/port-forward.js';
import { type OpenSandbox, openSandbox } from '../../src/sandbox/open.js';
import { CORE, isReady, podOf } from '../sandbox/node/support.js';
import { clientOf } from '../sandbox/support.js';
import { closeAfterTest } from '../support/cleanup.js';
import { connectTo } from '../support/far-end.js';
import { needProgram } from '../support/programs.js';
import { holdsAsPortForwardClient, POD, type Ports, startApplication } from './port-forward-cases.js';

describe('the port-forward client, through Rancher and an API server', function () {
  this.timeout(180_000);
  let sandbox: OpenSandbox;
  let ports: Ports;
  const reach = async () => (await connectTo(sandbox.kubeconfigPath)).connection.handler;

  before(async function () {
    needProgram(this, 'kube-controller-manager');
    ports = await startApplication();
    const same = Object.fromEntries(Object.values(ports).map((port) => [port, port]));
    sandbox = await openSandbox({ pods: [{ ports: same }] });
    await clientOf(sandbox).make(`${CORE}/pods`, podOf(POD.name));
    await clientOf(sandbox).until(`${CORE}/pods/${POD.name}`, isReady);
  });
  after(() => sandbox?.close());

  describe('by SPDY', () => holdsAsPortForwardClient(() => ports, reach));

  describe('behind a load balancer that passes on only WebSocket', () =>
    holdsAsPortForwardClient(
      () => ports,
      async (): Promise<Handler> => {
        const next = await reach();
        return (request) =>
          next(request.upgrade === 'websocket' ? request : { ...request, upgrade: undefined });
      },
    ));

  it('rejects with the status for a Pod that is not there', async () => {
    const forwarder = closeAfterTest(new PortForwarder(await reach()));
    const error = await forwarder.connect({ ...POD, name: 'absent' }, 80).catch((thrown) => thrown);
    expect([error.status, error.message]).to.eql([
      404,
      'port-forward to default/absent failed with status 404: pods "absent" not found',
    ]);
  });
});
