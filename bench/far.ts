// From a save until kube-controller-manager's caches are synced, over a slow link and without one.
// `npm run bench:far`. It needs kube-controller-manager and kubectl on PATH.
//   --applied     each object has its content in an annotation too, as after `kubectl apply`
//   --watch-list  the operator streams its first list; the server then runs without its watch cache
//   --many        12,500 and then 50,000 objects of 500 bytes, with the proxy's memory; over the slow link only
//   --far-only    leaves out the rounds without a slow link, and discovery
import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { Agent, get } from 'node:https';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import pMap from 'p-map';
import * as v from 'valibot';
import { freePort } from '../src/base/loopback.js';
import { openSandbox } from '../src/sandbox/open.js';
import { afterRun, endRun, tempFolder } from '../test/support/cleanup.js';
import { ROOT } from '../test/support/processes.js';
import { firstAnswer, kubeconfigFor, launch } from './programs.js';
import { startSlowLink } from './slow-link.js';

/** How many of them someone else changes while the operator is down. */
const CHANGES = 10;
/** One start's time varies by more than the limit, so it takes many. Only some rounds go on to save. */
const NEAR_ROUNDS = { all: 51, saving: 11 };
const MAX_SLOWDOWN = 1.1;
const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
const SYNCED = /caches are synced.*(crt|root)/i;

const { values: flags } = parseArgs({
  options: {
    applied: { type: 'boolean' },
    'watch-list': { type: 'boolean' },
    many: { type: 'boolean' },
    'far-only': { type: 'boolean' },
  },
});
const COUNTS = flags.many ? [12_500, 50_000] : [2000];
const OBJECT_BYTES = flags.many ? 500 : 20_000;

// This controller has an informer for all ConfigMaps.
const MANAGER = `#!/bin/sh
exec kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port=0 --leader-elect=false \\
  --controllers=root-ca-certificate-publisher-controller --feature-gates=WatchListClient=${!!flags['watch-list']}
`;

interface Contender {
  readonly title: string;
  /** Each resolves when the caches are synced. */
  start(
    kubeconfig: string,
  ): Promise<{ restart(): Promise<void>; stop(): Promise<unknown>; pid?: number | undefined }>;
}

function startWatched(command: string, args: string[], cwd: string, env = process.env) {
  const child = spawn(command, args, { cwd, env, stdio: ['ignore', 'ignore', 'pipe'], timeout: 300_000 });
  const closed = once(child, 'close');
  const lines = createInterface(child.stderr)[Symbol.asyncIterator]();
  const stop = () => (child.kill(), closed);
  afterRun(stop);
  async function synced(): Promise<void> {
    for (let line = await lines.next(); !line.done; line = await lines.next())
      if (SYNCED.test(line.value)) return;
    throw new Error(`${command} ended before the caches were synced`);
  }
  return { synced, stop, pid: child.pid };
}

const kdevproxy = (...extra: string[]): Contender => ({
  title: ['kdevproxy run', ...extra].join(' '),
  async start(kubeconfig) {
    const cwd = tempFolder({ manager: MANAGER });
    const args = ['run', '--kubeconfig', kubeconfig, ...extra, './manager'];
    const { synced, stop, pid } = startWatched(`${ROOT}bin/kdevproxy.js`, args, cwd);
    await synced();
    return { stop, pid, restart: () => (appendFileSync(join(cwd, 'manager'), '\n'), synced()) };
  },
});

const kubectlProxy: Contender = {
  title: 'kubectl proxy, restarted by hand',
  async start(kubeconfig) {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const proxy = launch('kubectl', [
      'proxy',
      '--kubeconfig',
      kubeconfig,
      `--port=${port}`,
      '--append-server-path',
    ]);
    await firstAnswer(() => ({ url }));
    const env = { ...process.env, KUBECONFIG: kubeconfigFor({ url }) };
    const run = () => startWatched('./manager', [], tempFolder({ manager: MANAGER }), env);
    let manager = run();
    await manager.synced();
    return {
      restart: () => manager.stop().then(() => (manager = run()).synced()),
      stop: () => manager.stop().then(proxy.stop),
    };
  },
};

/** Random bytes, which gzip cannot shrink. */
function configMap(index: number) {
  const object = {
    metadata: { name: `map-${index}` },
    binaryData: { bytes: randomBytes(OBJECT_BYTES).toString('base64') },
  };
  const annotations = flags.applied && {
    'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(object),
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

interface Result {
  readonly first: number;
  readonly saves: number[];
  readonly bytes: number[];
  /** The proxy's, after the last save. */
  kibibytes?: number;
}

const median = (values: number[]) =>
  values.toSorted((one, other) => one - other)[Math.floor(values.length / 2)]!;

const [FIRST, SAVE] = ['first start, ms', 'save to synced, ms'] as const;

function summary(results: Result[]) {
  const bytes = median(results.flatMap((result) => result.bytes));
  const { kibibytes } = results[0]!;
  return {
    [FIRST]: Math.round(median(results.map(({ first }) => first))),
    [SAVE]: Math.round(median(results.flatMap(({ saves }) => saves))),
    ...(bytes > 0 && { 'MB for each save': Number((bytes / 1e6).toFixed(2)) }),
    ...(kibibytes && { 'memory, MiB': Math.round(kibibytes / 1024) }),
  };
}

function slowdown(
  pair: Record<'warm' | 'cold', ReturnType<typeof summary>>,
  column: typeof FIRST | typeof SAVE,
) {
  const ratio = pair.warm[column] / pair.cold[column];
  return { ratio: Number(ratio.toFixed(2)), holds: ratio <= MAX_SLOWDOWN };
}

const DISCOVERY = {
  '/apis': 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList',
  '/openapi/v2': 'application/com.github.proto-openapi.spec.v2@v1.0+protobuf',
  '/openapi/v3/api/v1': 'application/json',
};

/** Each document as client-go asks for it, and then with its ETag, on a connection that is open. */
async function measureDiscovery(url: string, { ca, token }: { ca: string; token: string }) {
  const agent = new Agent({ ca, keepAlive: true });
  afterRun(() => agent.destroy());
  async function timed(path: string, more: object) {
    const headers = { authorization: `Bearer ${token}`, 'accept-encoding': 'gzip', ...more };
    const startedAt = performance.now();
    const [answer] = (await once(get(url + path, { agent, headers }), 'response')) as [IncomingMessage];
    const { length } = await buffer(answer);
    if (answer.statusCode! >= 400) throw new Error(`${path} got ${answer.statusCode}`);
    return { ms: Math.round(performance.now() - startedAt), length, etag: answer.headers.etag };
  }
  const rows: Record<string, object> = {};
  for (const [path, accept] of Object.entries(DISCOVERY)) {
    const { etag } = await timed(path, { accept });
    const [whole, unchanged] = [
      await timed(path, { accept }),
      await timed(path, { accept, 'if-none-match': etag }),
    ];
    rows[path] = {
      KB: Math.round(whole.length / 1000),
      'whole, ms': whole.ms,
      'unchanged, ms': unchanged.ms,
    };
  }
  return rows;
}

try {
  const sandbox = await openSandbox({
    clusters: ['c-m-far'],
    apiServerFlags: () =>
      flags['watch-list'] ? ['--watch-cache=false', '--feature-gates=WatchList=true'] : [],
  });
  afterRun(() => sandbox.close());
  const { client } = sandbox.planes.get('c-m-far')!;
  const write = (method: string, path: string, index: number) =>
    client.json(method, path, v.unknown(), { body: configMap(index) });

  const frontPort = Number(new URL(sandbox.front.origin).port);
  const link = await startSlowLink({ port: frontPort });
  afterRun(() => link.close());

  async function measure(contender: Contender, port: number, saves: number) {
    const url = `https://127.0.0.1:${port}/k8s/clusters/c-m-far`;
    const kubeconfig = kubeconfigFor({ url, ca: sandbox.ca, token: sandbox.token });
    const startedAt = performance.now();
    const running = await contender.start(kubeconfig);
    const result: Result = { first: performance.now() - startedAt, saves: [], bytes: [] };
    for (let save = 0; save < saves; save++) {
      // No one saves at the very moment of a start.
      await sleep(save === 0 ? 1500 : 200);
      link.takeCounts();
      const savedAt = performance.now();
      const changing = sleep(100).then(() =>
        pMap(Array(CHANGES).keys(), (index) => write('PUT', `${CONFIG_MAPS}/map-${index}`, index)),
      );
      await running.restart();
      result.saves.push(performance.now() - savedAt);
      await changing;
      const { up, down } = link.takeCounts();
      result.bytes.push(up + down);
    }
    if (running.pid) result.kibibytes = Number(execFileSync('ps', ['-o', 'rss=', '-p', String(running.pid)]));
    await running.stop();
    return result;
  }

  const [warm, cold] = [kdevproxy(), kdevproxy('--no-cache')];
  let made = 0;
  for (const count of COUNTS) {
    await pMap(Array(count - made).keys(), (index) => write('POST', CONFIG_MAPS, made + index), {
      concurrency: 16,
    });
    // The programs' first start reads them from disk.
    if (made === 0) await measure(cold, frontPort, 0);
    made = count;
    const far = {
      warm: summary([await measure(warm, link.port, 5)]),
      cold: summary([await measure(cold, link.port, 1)]),
      kubectl: summary([await measure(kubectlProxy, link.port, 1)]),
    };
    console.log(`${count} ConfigMaps of ${OBJECT_BYTES / 1000} KB; far is 60 ms and 50 Mbit/s`);
    console.table({ [warm.title]: far.warm, [cold.title]: far.cold, [kubectlProxy.title]: far.kubectl });
    console.table({ 'first start, with the cache over without it': slowdown(far, FIRST) });
  }

  if (!flags.many && !flags['far-only']) {
    const turns = { warm: [] as Result[], cold: [] as Result[] };
    // In turns, so that a change in the machine's load hits both.
    for (let round = 0; round < NEAR_ROUNDS.all; round++) {
      const saves = round < NEAR_ROUNDS.saving ? 2 : 0;
      turns.warm.push(await measure(warm, frontPort, saves));
      turns.cold.push(await measure(cold, frontPort, saves));
    }
    const near = { warm: summary(turns.warm), cold: summary(turns.cold) };
    console.log(`With no slow link. With the cache over without it should be at most ${MAX_SLOWDOWN}:`);
    console.table({ [warm.title]: near.warm, [cold.title]: near.cold });
    console.table({ 'first start': slowdown(near, FIRST), 'save to synced': slowdown(near, SAVE) });
    console.log('Discovery and OpenAPI, far, without a proxy. A cache has to ask whether they changed:');
    console.table(await measureDiscovery(`https://127.0.0.1:${link.port}/k8s/clusters/c-m-far`, sandbox));
  }
} finally {
  await endRun();
}
