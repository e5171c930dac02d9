import { appendFileSync, cpSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { run, startCli, type StartOptions } from '../support/processes.js';
import { findProgram, needProgram } from '../support/programs.js';
import { edit, FIXTURES, QUICK_GO } from './toolchains.js';

/** A first build compiles or downloads the whole framework. */
export const PATIENCE_MS = 20 * 60_000;
const STEP_SECONDS = 300;

/** For a `before` hook: skips the suite, by name, unless these programs are there. */
export function needPrograms(context: Mocha.Context, ...names: string[]): void {
  for (const name of ['kubectl', ...names]) needProgram(context, name);
}

/** A PATH with that program: the developer's own, or else the one in the folder that `install` gives. */
export const pathWith = async (name: string, install: () => Promise<string>) =>
  findProgram(name) ? process.env.PATH : `${await install()}${delimiter}${process.env.PATH}`;

export function copyOfFixture(name: string): string {
  const folder = tempFolder();
  cpSync(join(FIXTURES, name), folder, { recursive: true });
  return folder;
}

/** `kdevproxy run --sandbox`, and kubectl in a second terminal. */
export function runInSandbox(args: string[], options: StartOptions) {
  const record = join(tempFolder(), 'calls.jsonl');
  const running = startCli(['run', '--sandbox', '--record', record, ...args], {
    ...options,
    env: { GOFLAGS: QUICK_GO.GOFLAGS, ...options.env },
  });
  const mishap = running
    .waitFor(/kdevproxy: (error:|warning: the operator (exited|was ended)) .*/, 1, PATIENCE_MS)
    .then(() => {
      throw new Error(running.seen.output);
    });
  mishap.catch(() => {});
  /** No test waits out its deadline for an operator that has crashed. */
  const unlessBroken = <Result>(step: Promise<Result>) => Promise.race([step, mishap]);
  async function attempt(words: string[], input = '') {
    const [, kubeconfig] = await running.waitFor(/export KUBECONFIG='(.*)'/);
    return unlessBroken(run('kubectl', ['--kubeconfig', kubeconfig, ...words], { input }));
  }
  async function kubectl(...words: string[]): Promise<string> {
    const { status, stdout, stderr } = await attempt(words);
    if (status !== 0) throw new Error(`kubectl ${words.join(' ')}: ${stderr}\n${running.seen.output}`);
    return stdout;
  }
  const tryCreate = (object: object) => attempt(['create', '-f', '-'], JSON.stringify(object));
  return {
    ...running,
    kubectl,
    tryCreate,
    waitFor: (pattern: RegExp, count = 1) =>
      unlessBroken(running.waitFor(pattern, count, STEP_SECONDS * 1000)),
    waitForCrash: (pattern: RegExp) => running.waitFor(pattern, 1, PATIENCE_MS),
    started: () => unlessBroken(running.waitFor(/started the operator/, 1, PATIENCE_MS)),
    async create(object: object) {
      const { status, stderr } = await tryCreate(object);
      expect(status, `${stderr}\n${running.seen.output}`).to.equal(0);
    },
    /** The resources that the cache has served. The record is complete once the run has ended. */
    servedWarm: (): string[] =>
      readFileSync(record, 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line))
        .flatMap(({ cached, resource }) => (cached ? [resource] : [])),
    field: (object: string, path: string) => kubectl('get', object, `-o=jsonpath={${path}}`),
    /** `condition` is as for `kubectl wait --for`. */
    until: (object: string, condition: string) =>
      kubectl('wait', object, `--for=${condition}`, `--timeout=${STEP_SECONDS}s`),
  };
}

export type Running = ReturnType<typeof runInSandbox>;

export const note = (framework: string, name: string) => ({
  apiVersion: `${framework}.example.com/v1`,
  kind: 'Note',
  metadata: { name, annotations: { 'seen-by': 'nobody' } },
  spec: {},
});

/** The small operators all write a word from their source onto each Note. */
export async function expectReconcileAndRestart(running: Running, framework: string, source: string) {
  const seenBy = (name: string, word: string) =>
    running.until(`note/${name}`, `jsonpath={.metadata.annotations.seen-by}=${word}`);
  await running.create(note(framework, 'one'));
  await seenBy('one', 'first-build');
  // A list is warm from the second start that finds something in it.
  appendFileSync(source, '\n');
  await running.waitFor(/started the operator/, 2);
  await running.create(note(framework, 'two'));
  await seenBy('two', 'first-build');
  edit(source, 'first-build', 'second-build');
  await seenBy('one', 'second-build');
  await expectCleanEnd(running, 3);
}

export async function expectCleanEnd(running: Running, starts: number) {
  const { status, stderr } = await running.stop();
  expect([status, stderr.match(/started the operator/g)?.length], stderr).to.eql([0, starts]);
  expect(stderr).not.to.match(/did not stop|the operator exited/);
}

/** Nothing listens there, so a client that takes this route fails. */
export const DEAD_PROXY = { HTTPS_PROXY: 'http://127.0.0.1:1', HTTP_PROXY: 'http://127.0.0.1:1' };
