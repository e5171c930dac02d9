// Connections to a Service over the slow link, beside `kubectl port-forward`. `npm run bench:network`.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { freePort, listenOnLoopback } from '../src/base/loopback.js';
import { poll } from '../src/base/waiting.js';
import { startOperator } from '../src/index.js';
import { openSandbox } from '../src/sandbox/open.js';
import { addPod, addService } from '../test/features/network/support.js';
import { clientOf } from '../test/sandbox/support.js';
import { endRun } from '../test/support/cleanup.js';
import { CLI } from '../test/support/processes.js';
import { kubeconfigFor, launch } from './programs.js';
import { startSlowLink } from './slow-link.js';

const MEGABITS = Number(process.env['MEGABITS'] ?? 50);
const BYTES = MEGABITS * 250_000;
const CLIENT = fileURLToPath(new URL('network-client.js', import.meta.url));

// It sends as many bytes as it is asked for. Bytes that are zero it takes, and then says `.`.
const server = createServer((socket) => {
  let left = BYTES;
  socket.on('error', () => {});
  socket.once('data', (first) => {
    const take = (bytes: Buffer) => (left -= bytes.length) <= 0 && socket.end('.');
    if (first[0] !== 0) return void socket.end(Buffer.alloc(Number(first)));
    take(first);
    socket.on('data', take);
  });
});
const sandbox = await openSandbox({ pods: [{ ports: { 8080: await listenOnLoopback(server) } }] });
await addPod(clientOf(sandbox), 'web');
await addService(clientOf(sandbox), 'web', 'web', 1);
const MEMBERS = ['db-0', 'db-1', 'db-2'];
const [lone] = await Promise.all([
  addPod(clientOf(sandbox), 'lone'),
  ...MEMBERS.map((name) => addPod(clientOf(sandbox), name, 'db', { hostname: name, subdomain: 'db' })),
]);
await addService(clientOf(sandbox), 'db', 'db', MEMBERS.length, { clusterIP: 'None' });
const link = await startSlowLink({ port: Number(new URL(sandbox.front.origin).port), megabits: MEGABITS });
const url = `https://127.0.0.1:${link.port}/k8s/clusters/c-m-sandbox`;
const kubeconfig = kubeconfigFor({ url, ca: sandbox.ca, token: sandbox.token });

/** Its first connection is the first that gets an answer, and counts from the start of the command. */
async function onLocalPort(command: string, args: (port: number) => string[]): Promise<string> {
  const [port, start] = [await freePort(), performance.now()];
  const { stop } = launch(command, [...args(port), '--kubeconfig', kubeconfig]);
  const answers = () => once(connect(port, '127.0.0.1').end('1').resume(), 'end').catch(() => false as const);
  if (!(await poll(answers, { pauseMs: 10, timeoutMs: 60_000 })))
    throw new Error(`${command} never listened`);
  const first = Math.round(performance.now() - start);
  const client = promisify(execFile)(process.execPath, [CLIENT, '127.0.0.1', String(port), String(BYTES)]);
  return `first answer ${first} ms after its start; then ${(await client.finally(stop)).stdout}`;
}

/** The client dials as soon as it runs. `web.default.svc` is in another namespace than its own. */
async function inNamespace(hosts: string[], port: number, bytes = 0): Promise<string> {
  const command = [process.execPath, CLIENT, hosts.join(), String(port), String(bytes)];
  const options = { kubeconfig, clusterNetwork: true, namespace: 'kube-public', watch: false };
  const operator = await startOperator(command, options);
  await operator.done;
  return operator.output;
}

console.log(`60 ms round trips, ${MEGABITS} Mbit/s`);
for (const [name, measure] of Object.entries({
  'kubectl port-forward': () => onLocalPort('kubectl', (port) => ['port-forward', 'svc/web', `${port}:80`]),
  '--forward': () => onLocalPort(CLI, (port) => ['serve', '--port=0', `--forward=${port}:default/web:80`]),
  '--cluster-network': () => inNamespace(['web.default.svc'], 80, BYTES),
  'three Pods at once': () =>
    inNamespace(
      MEMBERS.map((pod) => `${pod}.db.default.svc`),
      8080,
    ),
  'a Pod in no Service, by its address': () => inNamespace([lone], 8080),
}))
  console.log(`${name}: ${(await measure()).trim()}`);

server.close();
await link.close();
await sandbox.close();
await endRun();
