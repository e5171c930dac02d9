// The time from a save until the new process runs, and until kube-controller-manager leads again.
// `npm run bench:restart`. It needs kube-controller-manager on PATH.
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

interface Scenario {
  readonly title: string;
  readonly args: string[];
  readonly savedFile: string;
  readonly ready: RegExp;
  readonly saves: number;
}

async function measure(cwd: string, { title, args, savedFile, ready, saves }: Scenario): Promise<void> {
  const child = spawn(`${ROOT}bin/kdevproxy.js`, ['run', '--sandbox', ...args], { cwd, timeout: 300_000 });
  const closed = once(child, 'close');
  const lines = createInterface(child.stderr)[Symbol.asyncIterator]();
  async function untilReady(): Promise<void> {
    for (let line = await lines.next(); !line.done; line = await lines.next())
      if (ready.test(line.value)) return;
    throw new Error(`kdevproxy ended during "${title}"`);
  }

  await untilReady();
  const times: number[] = [];
  for (let save = 0; save < saves; save++) {
    await sleep(1000);
    const savedAt = performance.now();
    appendFileSync(join(cwd, savedFile), '\n');
    await untilReady();
    times.push(Math.round(performance.now() - savedAt));
  }
  child.kill();
  await closed;
  times.sort((one, other) => one - other);
  console.log(
    `${title}: median ${times[Math.floor(saves / 2)]} ms (${times[0]} to ${times.at(-1)}, ${saves} saves)`,
  );
}

function writeProject(folder: string, files: number): void {
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{}');
  writeFileSync(join(folder, 'index.js'), 'console.error("running"); setInterval(() => {}, 1000);');
  for (let index = 0; index < files; index++) {
    mkdirSync(join(folder, `part${index % 200}`), { recursive: true });
    writeFileSync(join(folder, `part${index % 200}`, `${index}.js`), `// ${index}\n`.repeat(500));
  }
}

const folder = mkdtempSync(join(tmpdir(), 'kdevproxy-bench-'));
try {
  for (const files of [0, 10_000]) {
    const project = `node-${files}`;
    writeProject(join(folder, project), files);
    const title = `save to running, Node project with ${files} further files`;
    await measure(folder, {
      title,
      args: [project],
      savedFile: `${project}/index.js`,
      ready: /^running$/,
      saves: 9,
    });
  }
  copyFileSync(`${ROOT}fixtures/runner/controller-manager.sh`, join(folder, 'manager'));
  const manager = { savedFile: 'manager', ready: LEADING };
  await measure(folder, { ...manager, title: 'save to leading', args: ['./manager'], saves: 9 });
  await measure(folder, {
    ...manager,
    title: 'save to leading, --no-release-leases',
    args: ['--no-release-leases', './manager'],
    saves: 3,
  });
} finally {
  rmSync(folder, { recursive: true, force: true });
}
