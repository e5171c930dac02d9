import { createServer } from 'node:https';
import * as v from 'valibot';
import type { CleanupStack } from '../../base/cleanup.js';
import { explain } from '../../base/errors.js';
import type { KeyPair } from '../../base/pki/authority.js';
import { GO_ARCHITECTURE } from '../binaries/releases.js';
import { listenOnLoopback } from '../loopback.js';
import { NODE_ADDRESS } from './addresses.js';
import { addressBalancers } from './balancers.js';
import { runPods } from './pods.js';
import { type Simulation, write } from './reconcile.js';
import { addDefaultClass, deleteReleasedVolumes, provisionVolumes } from './volumes.js';

const NAME = 'sandbox-node';
const CAPACITY = { cpu: '1000', memory: '4Ti', 'ephemeral-storage': '4Ti', pods: '10000' };

/** It has no colon, with which the API server would read it as a Status in YAML, and drop the words. */
const NO_CONTAINER =
  "no container runs in this Pod, because the node of kdevproxy's sandbox is simulated. " +
  'Logs, exec, attach and port-forward need a real cluster.';

/** What the node needs of its API server. */
export const NODE_FLAGS = [
  // The address of this type is the loopback one. An InternalIP must be fit for an EndpointSlice.
  '--kubelet-preferred-address-types=InternalDNS',
  // No controller would take its not-ready taint off again.
  '--disable-admission-plugins=TaintNodesByCondition',
];

/** The API server takes `logs` and `exec` to the kubelet's port, and passes on the text of a 400. */
async function listenAsKubelet(serving: KeyPair, cleanup: CleanupStack): Promise<number> {
  const server = createServer(serving, (_, response) =>
    response.writeHead(400, { 'Content-Type': 'text/plain', Connection: 'close' }).end(NO_CONTAINER),
  );
  cleanup.defer(() => server.close().closeAllConnections());
  return listenOnLoopback(server);
}

async function register({ client }: Simulation, port: number): Promise<void> {
  const { gitVersion } = await client.json('GET', '/version', v.object({ gitVersion: v.string() }));
  const labels = {
    'kubernetes.io/hostname': NAME,
    'kubernetes.io/os': 'linux',
    'kubernetes.io/arch': GO_ARCHITECTURE,
  };
  const now = new Date().toISOString();
  const times = { lastHeartbeatTime: now, lastTransitionTime: now };
  const status = {
    capacity: CAPACITY,
    allocatable: CAPACITY,
    conditions: [{ type: 'Ready', status: 'True', reason: 'KubeletReady', ...times }],
    addresses: [
      { type: 'InternalIP', address: NODE_ADDRESS },
      { type: 'InternalDNS', address: '127.0.0.1' },
      { type: 'Hostname', address: NAME },
    ],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
    nodeInfo: { kubeletVersion: gitVersion, operatingSystem: 'linux', architecture: GO_ARCHITECTURE },
  };
  // A state folder has the node already, with the port of an earlier start.
  await write(client, 'POST', '/api/v1/nodes', { metadata: { name: NAME, labels } });
  const patch = { body: { status }, contentType: 'application/merge-patch+json' };
  await client.json('PATCH', `/api/v1/nodes/${NAME}/status`, v.unknown(), patch);
}

/** Plays the parts of a cluster that need machines: scheduler, kubelet, storage and load balancers. */
export async function startNode(
  simulation: Simulation,
  serving: KeyPair,
  cleanup: CleanupStack,
): Promise<void> {
  await register(simulation, await listenAsKubelet(serving, cleanup));
  await addDefaultClass(simulation);
  Promise.all([
    runPods(simulation, NAME),
    provisionVolumes(simulation),
    deleteReleasedVolumes(simulation),
    addressBalancers(simulation),
  ]).catch((error: unknown) =>
    simulation.logger.error(`the sandbox's node has stopped, start it again: ${explain(error)}`),
  );
}
