// The API server sends all that it would dial in the cluster to one Unix socket, by HTTP CONNECT. So Pods need no
// routes, and the kubelet has no port that another user of this machine could reach.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import type { CleanupStack } from '../../../base/cleanup.js';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import { splice } from '../../../http/listener/tunnel.js';
import type { KubeClient } from '../../../kube/client.js';
import { BALANCER_NETWORK, KUBELET, POD_NETWORK } from '../addresses.js';
import type { Host } from '../containers/host.js';
import { dial } from '../containers/ports.js';
import type { Pods } from '../pods.js';
import { endpointOf, SERVICE_HOST } from './services.js';

const CONNECTED = 'HTTP/1.1 200 OK\r\n\r\n';

/** Writes the API server's settings into `folder`. Gives its flags, and where to listen. */
export function planEgress(folder: string): { flags: string[]; socketPath: string } {
  // A socket's whole path may have only about 100 bytes.
  const socketPath = join(folder, 's');
  const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName: socketPath } } };
  const settings = {
    apiVersion: 'apiserver.k8s.io/v1beta1',
    kind: 'EgressSelectorConfiguration',
    egressSelections: [{ name: 'cluster', connection }],
  };
  const file = join(folder, 'egress.json');
  writeFileSync(file, JSON.stringify(settings));
  // With the second, it dials one of a Service's ready Pods, and not the Service's own address.
  return { flags: [`--egress-selector-config-file=${file}`, '--enable-aggregator-routing=true'], socketPath };
}

async function toPod(address: string, port: number, pods: Pods): Promise<Socket> {
  const pod = pods.at(address, port);
  if (!pod) throw new Error('no Pod has this address');
  return pod.connect(port);
}

async function reach(host: string, port: number, pods: Pods, client: KubeClient): Promise<Socket> {
  if (SERVICE_HOST.test(host)) return toPod(...(await endpointOf(client, host, port)), pods);
  // An ExternalName Service may lead to this machine, or to any other.
  if (![POD_NETWORK, BALANCER_NETWORK].some((network) => host.startsWith(`${network}.`)))
    return dial(port, host);
  return toPod(host, port, pods);
}

export async function serveEgress(
  { egress: socketPath, client }: Host,
  pods: Pods,
  toKubelet: (connection: Duplex) => void,
  cleanup: CleanupStack,
): Promise<void> {
  const callers = new Set<Duplex>();
  const server = createServer().on('connect', ({ url = '' }, caller: Duplex) => {
    callers.add(caller.on('error', ignore).on('close', () => callers.delete(caller)));
    if (url === `${KUBELET.address}:${KUBELET.port}`)
      return void caller.write(CONNECTED, () => toKubelet(caller));
    const [, host = '', port] = /^\[?(.*?)\]?:(\d+)$/.exec(url) ?? [];
    reach(host, Number(port), pods, client).then(
      (far) => caller.write(CONNECTED, () => splice(caller, far)),
      // The API server passes on only the status line.
      (error: unknown) => caller.end(`HTTP/1.1 502 ${explain(error).replace(/[^ -~]/g, '?')}\r\n\r\n`),
    );
  });
  cleanup.defer(() => {
    server.close();
    for (const caller of callers) caller.destroy();
  });
  await once(server.listen(socketPath), 'listening');
}
