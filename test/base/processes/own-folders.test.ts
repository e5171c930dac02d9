import { execFileSync } from 'node:child_process';
import { chownSync, cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { makeTemporaryFolder } from '../../../src/base/processes/own-folders.js';
import { tempFolder } from '../../support/cleanup.js';
import { skip } from '../../support/programs.js';

const [TABLE, PID, STARTED_AT] = [1, 2, 3];

function rewriteOwner(folder: string, line: number, text: string): string {
  const path = join(folder, '.owner');
  writeFileSync(path, readFileSync(path, 'utf8').split('\n').with(line, text).join('\n'));
  return folder;
}

const killOwner = (folder: string) =>
  rewriteOwner(folder, PID, execFileSync('/bin/sh', ['-c', 'printf $$'], { encoding: 'utf8' }));

describe('a new temporary folder', () => {
  it('takes the place of those of dead runs, and of no other', () => {
    const parent = tempFolder();
    const [live, dead, sandbox, elsewhere] = ['', '', 'sandbox-', ''].map((kind) =>
      makeTemporaryFolder(kind, parent),
    );
    for (const folder of [dead!, sandbox!, elsewhere!]) killOwner(folder);
    rewriteOwner(elsewhere!, TABLE, 'another container');
    const [copy, users] = [join(parent, 'kdevproxy-copy'), join(parent, 'kdevproxy-notes')];
    cpSync(dead!, copy, { recursive: true });
    mkdirSync(users);
    makeTemporaryFolder('', parent);
    const all = [live!, dead!, sandbox!, elsewhere!, copy, users];
    expect(all.filter((folder) => !existsSync(folder))).to.eql([dead, sandbox]);
  });

  it("is not fooled by a later process with a dead run's id", function () {
    if (process.platform !== 'linux') skip(this, 'only Linux tells when a process started');
    const parent = tempFolder();
    const dead = rewriteOwner(makeTemporaryFolder('', parent), STARTED_AT, '1');
    makeTemporaryFolder('', parent);
    expect(existsSync(dead)).to.equal(false);
  });

  it("leaves another user's alone", function () {
    if (process.getuid?.() !== 0) skip(this, 'only root can give a folder away');
    const parent = tempFolder();
    const theirs = killOwner(makeTemporaryFolder('', parent));
    chownSync(theirs, 4925, 4925);
    makeTemporaryFolder('', parent);
    expect(existsSync(theirs)).to.equal(true);
  });
});
