import * as v from 'valibot';
import { GO_ARCHITECTURE } from '../binaries/releases.js';
import { KUBELET, nodeAddressOf, nodeNameOf, nodeNumberOf } from './addresses.js';
import { Metadata, type Simulation, write } from './reconcile.js';

const NODES = '/api/v1/nodes';
const CAPACITY = { cpu: '1000', memory: '4Ti', 'ephemeral-storage': '4Ti', pods: '10000' };

async function register({ client }: Simulation, name: string, gitVersion: string): Promise<void> {
  const labels = {
    'kubernetes.io/hostname': name,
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
      { type: 'InternalIP', address: nodeAddressOf(name) },
      { type: 'InternalDNS', address: KUBELET.address },
      { type: 'Hostname', address: name },
    ],
    daemonEndpoints: { kubeletEndpoint: { Port: KUBELET.port } },
    nodeInfo: { kubeletVersion: gitVersion, operatingSystem: 'linux', architecture: GO_ARCHITECTURE },
  };
  // A state folder has the node already.
  await write(client, 'POST', NODES, { metadata: { name, labels } });
  await write(client, 'PATCH', `${NODES}/${name}/status`, { status });
}

/** Leaves the cluster with `count` nodes of ours. Without a count, a state folder keeps those that it has. */
export async function registerNodes(simulation: Simulation, count: number | undefined): Promise<number> {
  const { client } = simulation;
  const [{ gitVersion }, { items }] = await Promise.all([
    client.json('GET', '/version', v.object({ gitVersion: v.string() })),
    client.json('GET', NODES, v.object({ items: v.array(v.object({ metadata: Metadata })) })),
  ]);
  const kept = items.flatMap(({ metadata }) => nodeNumberOf(metadata.name) ?? []);
  const wanted = count ?? Math.max(1, ...kept);
  await Promise.all([
    ...Array.from({ length: wanted }, (_, index) => register(simulation, nodeNameOf(index + 1), gitVersion)),
    ...kept
      .filter((number) => number > wanted)
      .map((number) => write(client, 'DELETE', `${NODES}/${nodeNameOf(number)}`, {})),
  ]);
  return wanted;
}
