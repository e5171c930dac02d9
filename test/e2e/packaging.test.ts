import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { OPERATOR } from '../support/operator.js';
import { ROOT, run, start } from '../support/processes.js';
import { needProgram, needPythonClient, skip } from '../support/programs.js';

const QUIET = ['--no-audit', '--no-fund', '--prefer-offline'];
const TSC_OPTIONS = '--strict --module nodenext --target es2022 --lib esnext --types node'.split(' ');

const TYPED_USE = `
import { KdevproxyError, type Call, startProxy } from 'kdevproxy';
await using proxy = await startProxy({ contexts: ['dev'], readOnly: true });
export const call: Call = await proxy.nextCall({ verb: 'update' });
export const codeOf = (error: KdevproxyError): string => error.code;
const site = { apiVersion: 'example.com/v1', kind: 'Site', name: 'web' };
export const ready: boolean = (await proxy.cluster().direct.waitFor(site, (each) => each?.status?.ready)).status.ready;
// @ts-expect-error: no such option
await startProxy({ readonly: true });
`;

async function succeed(cwd: string, command: string, ...args: string[]): Promise<string> {
  const { status, stdout, output } = await run(command, args, { cwd });
  expect(status, output).to.equal(0);
  return stdout;
}

/** The code blocks whose first line names a file. */
function documentedFiles(): Record<string, string> {
  const blocks = ['library', 'test']
    .map((page) => readFileSync(`${ROOT}docs/${page}.md`, 'utf8'))
    .join('')
    .matchAll(/^```\w+\n(?:\/\/|#) (\S+)\n([^]*?)^```/gm);
  return Object.fromEntries([...blocks].map(([, name, code]) => [name, code]));
}

async function vitestReport(project: string, vitest: string) {
  await succeed(project, vitest, 'run', '--reporter=default', '--reporter=json', '--outputFile=report.json');
  return JSON.parse(readFileSync(join(project, 'report.json'), 'utf8'));
}

describe('the package', function () {
  this.timeout(300_000);
  let clone: string;

  /** What a clone would hold if the working tree were committed now. */
  before(async function () {
    const git = needProgram(this, 'git');
    needProgram(this, 'kubectl');
    clone = tempFolder();
    const files = await succeed(ROOT, git, 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
    for (const file of files.split('\0').filter((name) => name && existsSync(ROOT + name)))
      cpSync(ROOT + file, join(clone, file));
    await succeed(clone, git, 'init', '-q');
    await succeed(clone, git, 'add', '.');
    await succeed(
      clone,
      git,
      '-c',
      'user.name=test',
      '-c',
      'user.email=test@example.com',
      'commit',
      '-qm',
      'test',
    );
  });

  async function expectWorking(command: string): Promise<void> {
    expect(
      await succeed(tempFolder(), command, 'run', '--sandbox', '--inspect', '--', 'kubectl', 'get', 'ns'),
    ).to.include('kube-system');
  }

  it('reconciles the sample after `npm start` alone, and leaves nothing', async () => {
    const TMPDIR = tempFolder();
    const npm = start('npm', ['start'], { cwd: clone, env: { TMPDIR, npm_config_prefer_offline: 'true' } });
    await npm.waitFor(/^reconciled default\/sample$/m, 1, 240_000);
    await npm.stop('SIGINT');
    expect(readdirSync(TMPDIR).filter((name) => name.startsWith('kdevproxy'))).to.deep.equal([]);
  });

  describe('from `npm pack`', () => {
    let archive: string;

    before(async () => {
      const folder = tempFolder();
      archive = join(
        folder,
        (await succeed(clone, 'npm', 'pack', '--silent', '--pack-destination', folder)).trim(),
      );
    });

    /** A project with the example operator, and the files that docs/library.md shows. */
    async function projectWith(...packages: string[]): Promise<string> {
      const project = tempFolder({
        'package.json': '{"type": "module"}',
        'use.ts': TYPED_USE,
        ...documentedFiles(),
      });
      cpSync(OPERATOR, join(project, 'operator'), { recursive: true });
      await succeed(project, 'npm', 'install', ...QUIET, archive, ...packages);
      await succeed(project, `${ROOT}node_modules/.bin/tsc`, ...TSC_OPTIONS, 'use.ts', 'first.ts');
      return project;
    }

    describe('with no client-node of the project', () => {
      let project: string;
      const installed = (name: string) => join(project, 'node_modules/.bin', name);

      before(async () => (project = await projectWith('mocha@11', 'vitest@4')));

      it('has a command that works', () => expectWorking(installed('kdevproxy')));

      it('runs the first example', async () =>
        expect(await succeed(project, process.execPath, 'first.js')).to.include('kube-system'));

      it('runs the recipe for mocha', async () =>
        expect(await succeed(project, installed('mocha'))).to.include('1 passing'));

      it('runs the recipe for vitest, where two files share the sandbox', async () => {
        cpSync(join(project, 'greeting.test.js'), join(project, 'again.test.js'));
        const { numPassedTests, numTotalTests } = await vitestReport(project, installed('vitest'));
        expect([numPassedTests, numTotalTests]).to.deep.equal([2, 2]);
      });

      it('runs the recipe for Python', async function () {
        const args = [
          'run',
          '--sandbox',
          '--crds',
          'operator/crd.yaml',
          '--',
          needPythonClient(this),
          '-m',
          'unittest',
        ];
        const { status, output } = await run(installed('kdevproxy'), args, { cwd: project });
        expect([status, /Ran 1 test/.test(output)], output).to.deep.equal([0, true]);
      });
    });

    it('compiles and runs the first example with client-node 2', async function () {
      const project = await projectWith('@kubernetes/client-node@2');
      const node =
        parseInt(process.versions.node) >= 22
          ? process.execPath
          : (process.env.KDEVPROXY_TEST_NEWER_NODE ??
            skip(this, 'it compiles, but running needs Node 22, or one named in KDEVPROXY_TEST_NEWER_NODE'));
      expect(await succeed(project, node, 'first.js')).to.include('kube-system');
    });
  });

  it('works when installed from a git URL', async () => {
    const project = tempFolder({ 'package.json': '{}' });
    await succeed(project, 'npm', 'install', ...QUIET, `git+file://${clone}`);
    await expectWorking(join(project, 'node_modules/.bin/kdevproxy'));
  });
});
