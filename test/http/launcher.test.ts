import { spawnSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { CLI } from '../support/processes.js';
import { findProgram } from '../support/programs.js';

const run = (command: string, ...args: string[]) => spawnSync(command, args, { encoding: 'utf8' });

describe("the command's first lines", () => {
  it('start it through a link, and keep --env-file from Node', () => {
    const link = join(tempFolder(), 'a link');
    symlinkSync(CLI, link);
    const { status, stdout, stderr } = run(link, 'run', '--env-file', 'no such file', '--help');
    expect([status, stderr]).to.deep.equal([0, '']);
    expect(stdout).to.include('--env-file');
  });

  it("start it with BusyBox's shell", function () {
    if (!findProgram('busybox')) this.skip();
    const { stdout, stderr } = run('busybox', 'sh', CLI, '--version');
    expect(stdout + stderr).to.match(/^\d+\.\d+\.\d+\n$/);
  });

  it('send a user of Windows to WSL', () => {
    const windows = "data:text/javascript,Object.defineProperty(process, 'platform', { value: 'win32' })";
    const { status, stderr } = run(process.execPath, '--import', windows, CLI, '--version');
    expect(status).to.equal(1);
    expect(stderr).to.match(/^kdevproxy .* WSL.*\n$/);
  });
});
