// How soon a rule answers an exec, and how soon Pods that are processes are Ready. `npm run bench:pods`.
import { once } from 'node:events';
import { WebSocket } from 'ws';
import { openSandbox } from '../src/sandbox/open.js';
import { CORE, isReady, podOf } from '../test/sandbox/node/support.js';
import { clientOf } from '../test/sandbox/support.js';
import { findProgram } from '../test/support/programs.js';

const EXECS = 51;
const ROUNDS = 5;
const PODS = 20;

if (!findProgram('redis-server')) throw new Error('this benchmark needs redis-server');

const sandbox = await openSandbox({
  pods: [
    {
      image: 'talker',
      exec: [
        { command: '^fixed', stdout: 'ok\n' },
        { command: '^local', run: 'echo ok' },
      ],
    },
    { image: 'redis', run: 'exec redis-server --bind 127.0.0.1 --port $KDEVPROXY_PORT_6379 --save ""' },
  ],
});
const api = clientOf(sandbox, 'c-m-sandbox', 25);

async function measure(title: string, count: number, work: () => Promise<unknown>, tidy = async () => {}) {
  const times: number[] = [];
  for (let round = 0; round < count; round++) {
    const start = performance.now();
    await work();
    times.push(Math.round(performance.now() - start));
    await tidy();
  }
  times.sort((one, other) => one - other);
  console.log(`${title}: median ${times[(count - 1) / 2]} ms (${times[0]} to ${times.at(-1)})`);
}

/** From a new connection to the front until the status has come, as kubectl calls it. */
async function exec(command: string): Promise<void> {
  const url = `${sandbox.clusters[1]!.server}${CORE}/pods/talker/exec?stdout=true&command=${command}`;
  const headers = { Authorization: `Bearer ${sandbox.token}` };
  const socket = new WebSocket(url, 'v5.channel.k8s.io', { ca: sandbox.ca, headers });
  let heard = '';
  await once(
    socket.on('message', (message: Buffer) => (heard += message.toString('utf8', 1))),
    'close',
  );
  if (!/^ok\n.*Success/.test(heard)) throw new Error(`the exec gave ${heard}`);
}

await api.make(`${CORE}/pods`, podOf('talker'));
await api.until(`${CORE}/pods/talker`, isReady);
await measure('exec, fixed answer', EXECS, () => exec('fixed'));
await measure('exec, local command', EXECS, () => exec('local'));

const caches = `${CORE}/pods?labelSelector=app%3Dredis`;
const redis = podOf('redis', { readinessProbe: { tcpSocket: { port: 6379 } } });
await measure(
  `${PODS} Pods that run Redis, until all are Ready`,
  ROUNDS,
  async () => {
    const metadata = { generateName: 'redis-', labels: redis.metadata.labels };
    await Promise.all(Array.from({ length: PODS }, () => api.make(`${CORE}/pods`, { ...redis, metadata })));
    await api.until(caches, ({ items }) => items.every(isReady));
  },
  async () => {
    await api.delete(caches);
    await api.until(caches, ({ items }) => items.length === 0);
  },
);
await sandbox.close();
