import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect } from 'chai';
import { ignore } from '../../src/base/ignore.js';
import { poll } from '../../src/base/waiting.js';
import { VAULTS } from '../check/support.js';
import { tempFolder } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { ROOT, runCli, startCli, startOnTerminal } from '../support/processes.js';
import { needPrograms, PATIENCE_MS } from './support.js';
import { kopfEnvironment, kubebuilderScaffold, QUICK_GO } from './toolchains.js';

/** With WatchList, a current client-go makes no read that allows old data. */
const ENV = { GOFLAGS: QUICK_GO.GOFLAGS, KUBE_FEATURE_WatchListClient: 'false' };
const SAMPLE = ['--step', 'config/samples/vault.yaml'];

const DELETE = 'kubectl delete -f config/samples/vault.yaml';
const UNBLOCK = `kubectl patch vault main --type merge -p '{"metadata":{"finalizers":[]}}'`;

const LANGUAGES: Record<string, { programs: string[]; prepare: (folder: string) => Promise<unknown> }> = {
  node: {
    programs: [],
    prepare: async (folder) => symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules')),
  },
  python: {
    programs: ['python3'],
    prepare: async (folder) => symlinkSync(await kopfEnvironment(), join(folder, '.venv')),
  },
  go: {
    programs: ['go', 'make'],
    async prepare(folder) {
      for (const file of ['go.mod', 'go.sum'])
        cpSync(join(await kubebuilderScaffold(), file), join(folder, file));
    },
  },
};

/** What each planted bug does, by its pattern. */
const BUGS = {
  crash: { name: /^main-disk$/, got: 'absent' },
  error: { name: /^main-login$/, got: 'absent' },
  lag: { name: /^main-worker-/, got: /\d+ of them/ },
  stale: { name: /^main-disk$/, got: 'deleted 2 times' },
};

async function project(language = 'node'): Promise<string> {
  const folder = tempFolder();
  cpSync(VAULTS, folder, { recursive: true });
  await LANGUAGES[language]!.prepare(join(folder, language));
  return folder;
}

const reportIn = (cwd: string) => JSON.parse(readFileSync(join(cwd, 'report.json'), 'utf8'));

async function check(args: string[], language = 'node', env = {}) {
  const cwd = await project(language);
  const ran = await runCli(['check', language, '--report', 'report.json', ...args], {
    cwd,
    env: { ...ENV, ...env },
  });
  return { ...ran, report: reportIn(cwd) };
}

for (const [language, { programs }] of Object.entries(LANGUAGES)) {
  describe(`check: an operator in ${language}`, function () {
    this.timeout(PATIENCE_MS);
    before(function () {
      needPrograms(this, ...programs);
    });

    it('passes its correct twin', async () => {
      const { status, output, report } = await check([], language);
      expect([status, report.findings, report.skipped], output).to.eql([0, [], 0]);
      const held = report.results.filter(({ outcome }: any) => outcome === 'held');
      expect([...new Set(held.map(({ pattern }: any) => pattern))]).to.have.members(Object.keys(BUGS));
    });

    for (const [pattern, { name, got }] of Object.entries(BUGS)) {
      it(`finds the ${pattern} bug`, async () => {
        const { status, output, report } = await check(
          ['-e', `BUG=${pattern}`, '--pattern', pattern],
          language,
        );
        expect([status, report.findings.length], output).to.eql([1, 1]);
        expect(report.findings[0].pattern).to.equal(pattern);
        expect(report.findings[0].differences[0].name).to.match(name);
        expect(report.findings[0].differences[0].got).to.match(new RegExp(got));
      });
    }
  });
}

describe('check: as a command', function () {
  this.timeout(PATIENCE_MS);
  before(function () {
    needPrograms(this);
  });

  it('waits for an operator that is slow to try again', async () => {
    const { status, output } = await check([...SAMPLE, '-e', 'RETRY_MS=6000', '--pattern', 'error']);
    expect(status, output).to.equal(0);
  });

  it('waits once for an operator that is very slow to try again, and not in each trial', async () => {
    const slow = ['-e', 'RETRY_MS=25000', '--pattern', 'error', '--jobs', '1'];
    const { status, output, report } = await check([...SAMPLE, '--step', DELETE, ...slow]);
    expect([status, report.inconclusive], output).to.eql([0, 0]);
    expect(report.results.filter(({ seconds }: any) => seconds > 25)).to.have.length(1);
  });

  it('reports an operator that never tries again, and says that a restart mends it', async () => {
    const { status, output, report } = await check([...SAMPLE, '-e', 'RETRY_MS=0', '--pattern', 'error']);
    expect([status, report.findings[0].isMendedByRestart], output).to.eql([1, true]);
    expect(output).to.contain('a retry is missing');
  });

  it('reports one bug once, though both a crash and an error bring it out', async () => {
    const { output, report } = await check([...SAMPLE, '-e', 'BUG=crash']);
    expect(
      report.findings.map(({ pattern }: any) => pattern),
      output,
    ).to.eql(['crash']);
    expect(report.findings[0].alike.map(({ pattern }: any) => pattern)).to.include('error');
  });

  it('holds back the events of a watch over WebSocket', async () => {
    const flags = ['-e', 'WEBSOCKET=1', '-e', 'BUG=lag', '--pattern', 'lag'];
    const { output, report } = await check([...SAMPLE, ...flags]);
    expect(report.findings[0]?.differences[0].name, output).to.match(BUGS.lag.name);
  });

  it('replays a finding with the command that it printed, under the live page', async () => {
    const cwd = await project();
    const found = await runCli(['check', 'node', ...SAMPLE, '-e', 'BUG=lag', '--pattern', 'lag'], { cwd });
    const words = /Replay: kdevproxy (.*)/.exec(found.stdout)![1]!.replaceAll("'", '').split(' ');
    const { status, output } = await runCli([...words, '--inspect', '--report', 'report.json'], { cwd });
    expect([status, reportIn(cwd).trials, reportIn(cwd).findings[0].id], output).to.eql([1, 1, words.at(-1)]);
    expect(output).to.match(/http:\/\/127\.0\.0\.1:\d+/);
  });

  it('waits as long for a retry in a replay as in a check', async () => {
    const replay = ['-e', 'RETRY_MS=20000', '--replay', 'refusal-bcf323'];
    const { status, output, report } = await check([...SAMPLE, ...replay]);
    expect([status, report.results[0].outcome], output).to.eql([0, 'held']);
  });

  it('waits for someone at the debugger, before the scenario and before the comparison', async function () {
    const [cwd, port] = [await project(), await sparePort()];
    const replay = ['-e', 'BUG=crash', '--replay', 'crash-56b925', '--patience', '3s'];
    const running = startOnTerminal(this, ['check', 'node', ...SAMPLE, ...replay, `--debug-port=${port}`], {
      cwd,
    });
    for (const prompt of [/press Enter to begin/, /step 1, press Enter to compare/]) {
      await running.waitFor(prompt, 1, PATIENCE_MS);
      await poll(() => fetch(`http://127.0.0.1:${port}/json`).then(({ ok }) => ok, ignore), { pauseMs: 50 });
      running.type('\n');
    }
    const { status, output } = await running.done;
    expect(output).to.contain('ConfigMap default/main-disk: absent');
    expect(status).to.equal(1);
  });

  for (const broken of [[], ['bwrap'], ['bwrap', 'unshare']]) {
    it(`never takes a fixed port for a finding${broken.map((name) => `, with no ${name}`).join('')}`, async () => {
      const stubs = tempFolder(Object.fromEntries(broken.map((name) => [name, '#!/bin/sh\nexit 1\n'])));
      const args = [...SAMPLE, '-e', `PORT=${await sparePort()}`, '--pattern', 'crash', '--jobs', '3'];
      const { status, output, report } = await check(args, 'node', {
        PATH: stubs + delimiter + process.env.PATH,
      });
      expect([status, report.inconclusive], output).to.eql([0, 0]);
      expect(output.includes('one at a time'), output).to.equal(broken.length === 2);
    });
  }

  it("runs copies with a fixed port side by side, also with the cluster's network", async () => {
    const args = [
      '-e',
      `PORT=${await sparePort()}`,
      '--pattern',
      'crash',
      '--jobs',
      '3',
      '--cluster-network',
    ];
    const { status, output, report } = await check([...SAMPLE, ...args]);
    expect([status, report.inconclusive], output).to.eql([0, 0]);
    expect(output).not.to.match(/one at a time|a further sandbox has failed/);
  });

  it('strikes in the cluster that a command works in', async () => {
    const clusters = [
      '--context',
      'c-m-east',
      '--context',
      'c-m-west',
      '-e',
      'BUG=crash',
      '--pattern',
      'crash',
    ];
    const command = ['--', 'kubectl', '--context', 'c-m-west', 'apply', '-f', 'config/samples'];
    const { output, report } = await check([...clusters, ...command]);
    expect([report.findings[0].trigger.cluster, report.findings[0].differences[0].cluster], output).to.eql([
      'c-m-west',
      'c-m-west',
    ]);
  });

  it('says how many trials the budget left out', async () => {
    const { output, report } = await check(['--budget', '40s', '--jobs', '1']);
    expect(report.skipped, output).to.be.above(0);
    expect(output).to.contain(`${report.skipped} left out`);
  });

  it('gives the report so far at Ctrl-C', async () => {
    const cwd = await project();
    const running = startCli(['check', 'node', '--jobs', '1', '--report', 'report.json'], { cwd });
    await running.waitFor(/[1-9]\d* of \d+ trials/, 1, PATIENCE_MS);
    const { status, stdout } = await running.stop('SIGINT');
    expect([status, reportIn(cwd).trials > 0], stdout).to.eql([130, true]);
  });

  it('says where clean runs disagree, and stops', async () => {
    const everyOther = 'if [ -e flag ]; then rm flag; else touch flag; kubectl create configmap odd; fi';
    const { status, stderr, report } = await check([...SAMPLE, '--step', everyOther, '--jobs', '1']);
    expect(stderr).to.match(/disagree after step 2: ConfigMap default\/odd/);
    expect([status, report.trials]).to.eql([1, 0]);
  });

  it('stops if the operator is stuck with no fault, since no trial could be judged', async () => {
    const steps = [...SAMPLE, '--step', `${UNBLOCK} && ${DELETE}`, ...SAMPLE];
    const { status, stderr, report } = await check([...steps, '-e', 'STUCK=1', '--jobs', '1']);
    expect(stderr).to.match(/stuck in step 1: it changes nothing in step 3/);
    expect([status, report.trials]).to.eql([1, 0]);
  });

  it('stops at a step that fails with no fault, and shows its output', async () => {
    const { status, stderr } = await check(['--step', 'echo no such luck; exit 7', '--jobs', '1']);
    expect(stderr).to.match(/ {2}no such luck\n.*exited with status 7/);
    expect(status).to.equal(1);
  });
});
