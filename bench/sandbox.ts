// How fast the sandbox starts beside a bare control plane, how fast its controllers work, and its memory.
// `npm run bench:sandbox`. Name a number of rounds to change the default of 5, and add `quick` to skip the large cases.
import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { get } from 'node:http';
import { get as getSecure } from 'node:https';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../src/base/loopback.js';
import { createAuthority } from '../src/base/pki/authority.js';
import { openSandbox } from '../src/sandbox/open.js';
import { clientOf, realBinaries, THING } from '../test/sandbox/support.js';
import { endRun, tempFolder } from '../test/support/cleanup.js';
import { ROOT, startCli } from '../test/support/processes.js';
import { launch } from './programs.js';

const ROUNDS = Number(process.argv[2] ?? 5);
const IS_QUICK = process.argv[3] === 'quick';
const EIGHT = Array.from({ length: 8 }, (_, index) => `c-${index}`);
const MANY_PODS = 1000;
const POLL_MS = 20;
/** envtest's own pause between health checks. */
const ENVTEST_POLL_MS = 100;
const CORE = '/api/v1/namespaces/default';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';

type Client = ReturnType<typeof clientOf>;

const BARE = 'bare etcd and kube-apiserver ready';
const WITH_CONTROLLERS = 'sandbox with controllers ready';
const seconds = new Map<string, number[]>();
const median = (values: number[]) => values.toSorted((one, other) => one - other)[values.length >> 1]!;

async function timed<T>(title: string, work: () => Promise<T>): Promise<T> {
  const startedAt = performance.now();
  const result = await work();
  seconds.set(title, [...(seconds.get(title) ?? []), (performance.now() - startedAt) / 1000]);
  return result;
}

async function untilHealthy(url: string, ca?: string): Promise<void> {
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await sleep(ENVTEST_POLL_MS)) {
    const status = await new Promise((resolve) =>
      (ca ? getSecure : get)(url, { ca, agent: false }, (answer) => resolve(answer.resume().statusCode)).on(
        'error',
        resolve,
      ),
    );
    if (status === 200) return;
  }
  throw new Error(`${url} never answered`);
}

/** One etcd and then one API server, with the flags and the health checks of controller-runtime's envtest. */
async function startBare({ etcd, apiServer }: Awaited<ReturnType<typeof realBinaries>>) {
  const etcdUrl = `http://127.0.0.1:${await freePort()}`;
  const store = launch(etcd, [
    '--listen-peer-urls=http://localhost:0',
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    '--data-dir=data',
    '--unsafe-no-fsync=true',
  ]);
  await untilHealthy(`${etcdUrl}/health`);

  const authority = await createAuthority('bare');
  const { cert, key } = await authority.issueServer(['127.0.0.1']);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signer = privateKey.export({ type: 'sec1', format: 'pem' });
  const folder = tempFolder({ 'apiserver.crt': cert, 'apiserver.key': key, signer });
  const port = await freePort();
  const server = launch(apiServer, [
    `--etcd-servers=${etcdUrl}`,
    `--cert-dir=${folder}`,
    `--secure-port=${port}`,
    '--bind-address=127.0.0.1',
    '--service-cluster-ip-range=10.0.0.0/24',
    '--allow-privileged=true',
    '--disable-admission-plugins=ServiceAccount',
    '--authorization-mode=RBAC',
    `--service-account-issuer=https://127.0.0.1:${port}/`,
    `--service-account-key-file=${join(folder, 'signer')}`,
    `--service-account-signing-key-file=${join(folder, 'signer')}`,
    // Without these two it does not start on a machine that has no default route.
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
  ]);
  await untilHealthy(`https://127.0.0.1:${port}/healthz`, authority.cert);
  return () => Promise.all([server, store].map(({ pid, stop }) => (process.kill(pid, 'SIGKILL'), stop())));
}

/** The whole command, as `npm start` gives it. */
async function runExample(): Promise<() => Promise<unknown>> {
  const example = startCli(['run', '--sandbox', `${ROOT}fixtures/operator`, '--', '--sample']);
  await example.waitFor(/^reconciled default\/sample$/m);
  return () => example.stop('SIGINT');
}

async function rollOut(api: Client, name: string, replicas: number): Promise<void> {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
  await api.make(DEPLOYMENTS, {
    metadata: { name },
    spec: { replicas, selector: { matchLabels: labels }, template },
  });
  await api.until(`${DEPLOYMENTS}/${name}`, ({ status }) => status.availableReplicas === replicas, 300_000);
}

/** The worst case: the collector is already at work, and the kind is served only just before. */
async function collectChildOfNewKind(api: Client): Promise<void> {
  await api.deleteOwnerOfChild(`${CORE}/secrets`);
  const things = await api.defineThings();
  await timed("a new kind's first create", () => api.make(things, { ...THING, metadata: { name: 'first' } }));
  await timed("a new kind's child collected", () => api.deleteOwnerOfChild(things, THING));
}

function printMemory(title: string): void {
  const processes = execFileSync('ps', ['-A', '-ww', '-o', 'ppid=,rss=,args='], { encoding: 'utf8' });
  console.log(`resident memory, ${title}`);
  for (const line of processes.split('\n')) {
    const [parent, kibibytes, program = ''] = line.trim().split(/\s+/);
    if (Number(parent) !== process.pid || !/^(etcd|kube-)/.test(basename(program))) continue;
    const role = /--etcd-prefix=\/clusters\/(\S+)|--controllers=(garbage\S+)/.exec(line)?.slice(1).join('');
    console.log(`  ${Math.round(Number(kibibytes) / 1024)} MiB  ${basename(program)} ${role ?? ''}`);
  }
}

try {
  const binaries = await realBinaries();
  // The first start of a release leaves its seed in the cache.
  await (await openSandbox()).close();
  for (let round = 1; round <= ROUNDS; round++) {
    const stopBare = await timed(BARE, () => startBare(binaries));
    await stopBare();
    const stopExample = await timed('run --sandbox on the example, until it has reconciled', runExample);
    await stopExample();
    const plain = await timed('sandbox ready', () => openSandbox());
    await timed('first call to the management cluster', () => clientOf(plain, 'local').get('/version'));
    await plain.close();

    const sandbox = await timed(WITH_CONTROLLERS, () => openSandbox({ controllers: true }));
    try {
      const api = clientOf(sandbox, 'c-m-sandbox', POLL_MS);
      await timed('Deployment of 3 available', () => rollOut(api, 'few', 3));
      await collectChildOfNewKind(api);
      if (round < ROUNDS) continue;
      printMemory('with 3 Pods');
      if (IS_QUICK) continue;
      await timed(`Deployment of ${MANY_PODS} available`, () =>
        rollOut(clientOf(sandbox), 'many', MANY_PODS),
      );
      printMemory(`with ${MANY_PODS} more`);
      await timed(`Deployment of ${MANY_PODS} deleted with its Pods`, async () => {
        await api.delete(`${DEPLOYMENTS}/many`);
        await clientOf(sandbox).until(`${CORE}/pods?limit=4`, ({ items }) => items.length === 3, 300_000);
      });
    } finally {
      await sandbox.close();
    }
  }

  for (const controllers of IS_QUICK ? [] : [false, true]) {
    const title = `eight clusters ready ${controllers ? 'with' : 'without'} controllers`;
    await (await timed(title, () => openSandbox({ clusters: EIGHT, controllers }))).close();
  }

  for (const [title, values] of seconds) {
    const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((value) =>
      value.toFixed(2),
    );
    console.log(`${title}: ${middle} s${values.length > 1 ? ` (${least} to ${most})` : ''}`);
  }
  const ratio = median(seconds.get(WITH_CONTROLLERS)!) / median(seconds.get(BARE)!);
  console.log(`with controllers against bare: ${ratio.toFixed(2)} times`);
} finally {
  await endRun();
}
