// The time from a save until the new process runs, and until kube-controller-manager leads again.
// `npm run bench:restart`. It needs kube-controller-manager on PATH, and bubblewrap for --deployment.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const LEADING = /successfully acquired lease/i;
const GOAL_MS = 1000;
const RUNNING_GOAL_MS = 120;
const POD = 'manager-5d4f8b7c9-x2x4z';

interface Scenario {
  readonly title: string;
  readonly args: string[];
  readonly savedFile: string;
  readonly ready: RegExp;
  readonly saves: number;
  /** A line that must come before the first `ready`, or else the figure would be of something else. */
  readonly proof?: RegExp;
}

/** Gives the median. */
async function measure(cwd: string, scenario: Scenario): Promise<number> {
  const { title, args, savedFile, ready, saves, proof } = scenario;
  const startedAt = performance.now();
  const child = spawn(`${ROOT}bin/kdevproxy.js`, ['run', '--sandbox', ...args], { cwd, timeout: 300_000 });
  const closed = once(child, 'close');
  const lines = createInterface(child.stderr)[Symbol.asyncIterator]();
  async function until(pattern: RegExp): Promise<void> {
    let last = '';
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (pattern.test(line.value)) return;
      last = line.value;
    }
    throw new Error(`kdevproxy ended during "${title}", before ${pattern}: ${last}`);
  }

  if (proof) await until(proof);
  await until(ready);
  const startMs = Math.round(performance.now() - startedAt);
  const times: number[] = [];
  for (let save = 0; save < saves; save++) {
    await sleep(1000);
    const savedAt = performance.now();
    appendFileSync(join(cwd, savedFile), '\n');
    await until(ready);
    times.push(Math.round(performance.now() - savedAt));
  }
  child.kill();
  await closed;
  times.sort((one, other) => one - other);
  const median = times[Math.floor(saves / 2)]!;
  console.log(
    `${title}: median ${median} ms (${times[0]} to ${times.at(-1)}, ${saves} saves), first start ${startMs} ms`,
  );
  return median;
}

/** A Deployment with a Secret as variables and as a volume, whose Pod holds the manager's Lease. */
function writeDeployment(path: string): void {
  const container = {
    name: 'manager',
    image: 'manager',
    envFrom: [{ secretRef: { name: 'login' } }],
    volumeMounts: [{ name: 'login', mountPath: '/etc/manager' }],
  };
  const labels = { app: 'manager' };
  const spec = {
    serviceAccountName: 'manager',
    containers: [container],
    volumes: [{ name: 'login', secret: { secretName: 'login' } }],
  };
  const metadata = { name: 'manager' };
  const objects = [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRoleBinding',
      metadata,
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', namespace: 'default', name: 'manager' }],
    },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'login' }, stringData: { PASSWORD: 'x' } },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
    { apiVersion: 'v1', kind: 'Pod', metadata: { name: POD, labels }, spec },
    {
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'kube-controller-manager' },
      spec: { holderIdentity: `${POD}_1`, leaseDurationSeconds: 15 },
    },
  ];
  writeFileSync(path, objects.map((object) => JSON.stringify(object)).join('\n---\n'));
}

function writeProject(folder: string, files: number): void {
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{}');
  writeFileSync(join(folder, 'index.js'), 'console.error("running"); setInterval(() => {}, 1000);');
  for (let index = 0; index < files; index++) {
    mkdirSync(join(folder, `part${index % 50}/${index % 5000}`), { recursive: true });
    writeFileSync(
      join(folder, `part${index % 50}/${index % 5000}`, `${index}.js`),
      `// ${index}\n`.repeat(500),
    );
  }
}

const folder = mkdtempSync(join(tmpdir(), 'kdevproxy-bench-'));
try {
  for (const files of [0, 50_000]) {
    const project = `node-${files}`;
    writeProject(join(folder, project), files);
    const title = `save to running, Node project with ${files} further files`;
    const median = await measure(folder, {
      title,
      args: [project],
      savedFile: `${project}/index.js`,
      ready: /^running$/,
      saves: 9,
    });
    console.log(
      `running again within ${RUNNING_GOAL_MS} ms: ${median <= RUNNING_GOAL_MS ? 'met' : 'missed'}`,
    );
  }
  copyFileSync(`${ROOT}fixtures/runner/controller-manager.sh`, join(folder, 'manager'));
  const manager = { savedFile: 'manager', ready: LEADING };
  writeDeployment(join(folder, 'deployed.yaml'));
  const medians = [
    await measure(folder, { ...manager, title: 'save to leading', args: ['./manager'], saves: 9 }),
    await measure(folder, {
      ...manager,
      title: 'save to leading, --deployment',
      args: ['--apply', 'deployed.yaml', '--deployment', 'manager', './manager'],
      proof: /took the Lease/,
      saves: 9,
    }),
  ];
  await measure(folder, {
    ...manager,
    title: 'save to leading, --no-release-leases',
    args: ['--no-release-leases', './manager'],
    saves: 3,
  });
  console.log(`leading again within ${GOAL_MS} ms: ${Math.max(...medians) <= GOAL_MS ? 'met' : 'missed'}`);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
