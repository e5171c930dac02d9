import { cpSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { ROOT, run, start } from '../support/processes.js';
import { needProgram } from '../support/programs.js';

const QUIET = ['--no-audit', '--no-fund', '--prefer-offline'];

const TYPED_USE = `
import { KdevproxyError, type Call, startProxy } from 'kdevproxy';
await using proxy = await startProxy({ contexts: ['dev'], readOnly: true });
export const call: Call = await proxy.nextCall({ verb: 'update' });
export const codeOf = (error: KdevproxyError): string => error.code;
// @ts-expect-error: no such option
await startProxy({ readonly: true });
`;

async function succeed(cwd: string, command: string, ...args: string[]): Promise<string> {
  const { status, stdout, output } = await run(command, args, { cwd });
  expect(status, output).to.equal(0);
  return stdout;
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

  it('works from `npm pack`, with its type declarations', async () => {
    const project = tempFolder({ 'package.json': '{"type": "module"}' });
    const archive = await succeed(clone, 'npm', 'pack', '--silent', '--pack-destination', project);
    await succeed(project, 'npm', 'install', ...QUIET, `./${archive.trim()}`);
    await expectWorking(join(project, 'node_modules/.bin/kdevproxy'));

    writeFileSync(join(project, 'use.ts'), TYPED_USE);
    const options = '--noEmit --strict --skipLibCheck --module nodenext --target esnext --types node';
    await succeed(project, `${ROOT}node_modules/.bin/tsc`, ...options.split(' '), 'use.ts');
  });

  it('works when installed from a git URL', async () => {
    const project = tempFolder({ 'package.json': '{}' });
    await succeed(project, 'npm', 'install', ...QUIET, `git+file://${clone}`);
    await expectWorking(join(project, 'node_modules/.bin/kdevproxy'));
  });
});
