// The time from a save until the new code reconciles, on a kubebuilder scaffold, beside Ctrl-C and `make run`.
// And the time from the command until it runs, beside air if that is on PATH.
// `npm run bench:kubebuilder`. It needs Go, make, kubectl, kube-controller-manager, and ports 8081 and 9443.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { edit, writeKubebuilderProject } from '../test/frameworks/toolchains.js';
import { afterRun, endRun, tempFolder } from '../test/support/cleanup.js';
import { CLI } from '../test/support/processes.js';
import { findProgram } from '../test/support/programs.js';
import { percentile } from './load.js';

const SAVES = 5;
/** The first build and the first `go vet` compile Kubernetes. */
const LIMIT_MS = 30 * 60_000;
const WIDGET = { apiVersion: 'demo.example.com/v1', kind: 'Widget', metadata: { name: 'one' }, spec: {} };

const project = tempFolder();
const kubeconfig = join(tempFolder(), 'config');

/** A command in a process group of its own, as a terminal would start it. */
function launch(script: string, args: string[], env = process.env) {
  const child = spawn('sh', ['-c', `exec 2>&1; ${script}`, ...args], { cwd: project, env, detached: true });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const closed = once(child, 'close');
  function pressCtrlC() {
    clearTimeout(limit);
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, 'SIGINT');
    return closed;
  }
  const limit = setTimeout(pressCtrlC, LIMIT_MS);
  afterRun(pressCtrlC);

  /** Gives the time at which the text was printed. */
  async function until(text: string): Promise<number> {
    const seen: string[] = [];
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (line.value.includes(text)) return performance.now();
      seen.push(line.value);
    }
    throw new Error(`never saw "${text}" in:\n${seen.join('\n')}`);
  }
  return { until, pressCtrlC };
}

const kdevproxy = (args: string[], env?: NodeJS.ProcessEnv) =>
  launch('exec "$0" "$@"', [CLI, ...args, '--write-kubeconfig', kubeconfig], env);

const createWidget = () =>
  execFileSync('kubectl', ['--kubeconfig', kubeconfig, 'create', '-f', '-'], {
    input: JSON.stringify(WIDGET),
  });

/** Each text is new, so that Go's cache has never seen it. */
async function save(): Promise<{ savedAt: number; reconciled: string }> {
  await sleep(1500);
  const word = `build-${Date.now()}`;
  const savedAt = performance.now();
  edit(join(project, 'internal/controller/widget_controller.go'), /Message: ".*"/, `Message: "${word}"`);
  return { savedAt, reconciled: `reconciled by ${word}` };
}

async function withKdevproxy() {
  const timedGo = `#!/bin/sh\n[ "$1" = build ] || exec '${findProgram('go')}' "$@"
    echo compiler starts; '${findProgram('go')}' "$@" && echo compiler ends`;
  const PATH = `${tempFolder({ go: timedGo })}${delimiter}${process.env.PATH}`;
  const running = kdevproxy(['run', '--sandbox', '.'], { ...process.env, PATH });
  await running.until('Starting workers');
  createWidget();
  const rounds = [];
  while (rounds.length < SAVES) {
    const { savedAt, reconciled } = await save();
    const [started, ended] = [await running.until('compiler starts'), await running.until('compiler ends')];
    rounds.push({ total: (await running.until(reconciled)) - savedAt, compiler: ended - started });
  }
  await running.pressCtrlC();
  return rounds;
}

/** A sandbox that stays up, with the variables for an operator that someone else starts. */
async function standingSandbox(): Promise<string> {
  const envFile = join(tempFolder(), 'env');
  const manifests = ['--crds', 'config/crd', '--webhooks', 'config/webhook'];
  await kdevproxy(['sandbox', '--controllers', ...manifests, '--write-env', envFile]).until('Ctrl-C stops');
  return envFile;
}

/** Each start follows an edit if `edits`, so that there is something to compile and link. */
async function firstStarts(envFile: string, edits: boolean): Promise<void> {
  const air = findProgram('air');
  const build = `go build -buildvcs=false -ldflags='-s -w' -o ./tmp/main ./cmd`;
  const contenders = Object.entries({
    kdevproxy: () => launch('set -a; . "$0"; exec "$@"', [envFile, CLI, 'run', '--no-detect', '.']),
    'kdevproxy --sandbox': () => launch('exec "$0" "$@"', [CLI, 'run', '--sandbox', '.']),
    ...(air && { air: () => launch('set -a; . "$0"; exec "$@"', [envFile, air, '--build.cmd', build]) }),
  }).map(([name, start]) => ({ name, start, times: [] as number[] }));
  for (let round = 0; round < SAVES; round++) {
    for (const { start, times } of contenders) {
      if (edits) await save();
      const startedAt = performance.now();
      const running = start();
      times.push((await running.until('Starting workers')) - startedAt);
      await running.pressCtrlC();
    }
  }
  for (const { name, times } of contenders)
    report(`first start${edits ? ' after an edit' : ''}, ${name}`, times);
}

async function withMakeRun(envFile: string): Promise<number[]> {
  const makeRun = () => launch('set -a; . "$0"; exec make run', [envFile]);
  let running = makeRun();
  await running.until('Starting workers');
  createWidget();
  const totals = [];
  while (totals.length < SAVES) {
    const { savedAt, reconciled } = await save();
    await running.pressCtrlC();
    running = makeRun();
    totals.push((await running.until(reconciled)) - savedAt);
  }
  return totals;
}

function report(title: string, times: number[]): number {
  const [median, least, most] = [percentile(times, 0.5), Math.min(...times), Math.max(...times)];
  console.log(
    `${title}: median ${median.toFixed()} ms (${least.toFixed()} to ${most.toFixed()}, ${SAVES} rounds)`,
  );
  return median;
}

process.once('SIGINT', () => void endRun());
try {
  await writeKubebuilderProject(project);
  // The tests' generator is built without optimisations, which would slow `make run` down.
  rmSync(join(project, 'bin'), { recursive: true });
  const rounds = await withKdevproxy();
  const ours = report(
    'save to reconcile, kdevproxy',
    rounds.map(({ total }) => total),
  );
  report(
    '  go build',
    rounds.map(({ compiler }) => compiler),
  );
  report(
    '  all the rest',
    rounds.map(({ total, compiler }) => total - compiler),
  );
  const envFile = await standingSandbox();
  for (const edits of [false, true]) await firstStarts(envFile, edits);
  const theirs = report('save to reconcile, Ctrl-C and make run', await withMakeRun(envFile));
  console.log(`make run takes ${(theirs / ours).toFixed(1)} times as long`);
} finally {
  await endRun();
}
