import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { freePort } from '../../src/base/loopback.js';
import { VAULTS } from '../check/support.js';
import { tempFolder } from '../support/cleanup.js';
import { runCli, startCli } from '../support/processes.js';
import { needPrograms, PATIENCE_MS } from './support.js';
import { kopfEnvironment, kubebuilderScaffold, QUICK_GO } from './toolchains.js';

/** With WatchList, a current client-go makes no read that allows old data. */
const ENV = { GOFLAGS: QUICK_GO.GOFLAGS, KUBE_FEATURE_WatchListClient: 'false' };
const SAMPLE = ['--step', 'config/samples/vault.yaml'];

const LANGUAGES: Record<string, { programs: string[]; prepare: (folder: string) => Promise<unknown> }> = {
  node: { programs: [], prepare: async () => {} },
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

async function check(args: string[], language = 'node') {
  const cwd = await project(language);
  const ran = await runCli(['check', language, '--report', 'report.json', ...args], { cwd, env: ENV });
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

  it('replays a finding with the command that it printed, under the live page', async () => {
    const cwd = await project();
    const found = await runCli(['check', 'node', ...SAMPLE, '-e', 'BUG=lag', '--pattern', 'lag'], { cwd });
    const words = /Replay: kdevproxy (.*)/.exec(found.stdout)![1]!.replaceAll("'", '').split(' ');
    const { status, output } = await runCli([...words, '--inspect', '--report', 'report.json'], { cwd });
    expect([status, reportIn(cwd).trials, reportIn(cwd).findings[0].id], output).to.eql([1, 1, words.at(-1)]);
    expect(output).to.match(/http:\/\/127\.0\.0\.1:\d+/);
  });

  it('never takes a fixed port for a finding', async () => {
    const { status, output, report } = await check([
      ...SAMPLE,
      '-e',
      `PORT=${await freePort()}`,
      '--pattern',
      'crash',
    ]);
    expect([status, report.inconclusive], output).to.eql([0, 0]);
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

  it('stops at a step that fails with no fault, and shows its output', async () => {
    const { status, stderr } = await check(['--step', 'echo no such luck; exit 7', '--jobs', '1']);
    expect(stderr).to.match(/ {2}no such luck\n.*exited with status 7/);
    expect(status).to.equal(1);
  });
});
