import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { CORE, isReady, podOf } from '../../sandbox/node/support.js';
import type { clientOf } from '../../sandbox/support.js';
import { needProgram, skip } from '../../support/programs.js';

export type Client = ReturnType<typeof clientOf>;

/** A Pod's process, which says its name on port 8080. */
export const GREETER = `exec '${process.execPath}' -e 'net.createServer((socket) => socket.on("error", () => {}).end(process.env.KDEVPROXY_POD)).listen(process.env.KDEVPROXY_PORT_8080, "127.0.0.1")'`;

/** How many bytes came, and how they ended. The write shows a reset that Node has taken for an end. */
export async function outcome(socket: Socket): Promise<string> {
  const ended = await once(socket.resume(), 'end').then(
    () => new Promise<any>((resolve) => socket.on('error', resolve).write('', resolve)),
    (error) => error,
  );
  return `${socket.bytesRead} ${ended?.code ?? 'end'}`;
}

/** Skips where an ordinary user can make no network namespace. */
export function needNamespaces(context: Mocha.Context): void {
  for (const name of ['unshare', 'nsenter', 'ip']) needProgram(context, name);
  if (spawnSync('unshare', ['--map-root-user', '--net', 'unshare', '--map-user=1000', 'true']).status !== 0)
    skip(context, 'this machine allows no network namespace');
}

export async function addPod(client: Client, name: string, app = name, spec = {}): Promise<string> {
  const pod = podOf(name, { readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 } }, spec);
  await client.make(`${CORE}/pods`, { ...pod, metadata: { name, labels: { app } } });
  return (await client.until(`${CORE}/pods/${name}`, isReady)).status.podIP;
}

/** Resolves when the Service has that many ready Pods. */
export const untilReady = (client: Client, name: string, count: number) =>
  client.until(
    `/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?labelSelector=kubernetes.io/service-name=${name}`,
    ({ items }) =>
      items.flatMap((slice: any) => slice.endpoints ?? []).filter((each: any) => each.conditions.ready)
        .length === count,
  );

/** Its port 80 leads to port 8080 of the Pods. Gives its address. */
export async function addService(client: Client, name: string, app: string, ready: number, spec = {}) {
  const ports = [{ name: 'http', port: 80, targetPort: 8080 }];
  const made = await client.make(`${CORE}/services`, {
    metadata: { name },
    spec: { selector: { app }, ports, ...spec },
  });
  await untilReady(client, name, ready);
  return made.spec.clusterIP as string;
}
