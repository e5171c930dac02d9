import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { IgnoreRules } from '../../../src/runner/watcher/ignore-rules.js';
import { seeded } from '../../support/arbitraries.js';
import { tempFolder } from '../../support/cleanup.js';
import { needProgram } from '../../support/programs.js';

describe('any two .gitignore files', () => {
  it('hide from the watcher what they hide from git', function () {
    const git = needProgram(this, 'git');
    const cwd = tempFolder();
    const env = { GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
    spawnSync(git, ['init', '--quiet'], { cwd, env });
    const folders = ['', 'sub/', 'sub/gen/', 'gen/', 'gen/sub/'];
    const files = folders.flatMap((folder) => [`${folder}a.go`, `${folder}b c`]);
    for (const folder of folders) mkdirSync(join(cwd, folder), { recursive: true });
    for (const file of files) writeFileSync(join(cwd, file), '');
    const names = fc.constantFrom(
      '*',
      '*.go',
      'b c',
      'gen',
      'gen/',
      '/gen',
      'gen/*',
      'sub/gen',
      '/a.go',
      '**/sub/',
      '# a.go',
    );
    const patterns = fc.array(fc.tuple(fc.constantFrom('', '', '!'), names), { maxLength: 3 });
    const property = fc.property(patterns, patterns, (...both) => {
      for (const [index, lines] of both.entries())
        writeFileSync(
          join(cwd, folders[index]!, '.gitignore'),
          lines.map((line) => line.join('')).join('\n'),
        );
      const { stdout } = spawnSync(git, ['check-ignore', ...files], { cwd, env, encoding: 'utf8' });
      const rules = new IgnoreRules({ roots: [{ path: cwd }], ignore: [], outputs: [] });
      // The watcher does not enter an ignored folder.
      const isUnseen = (file: string) =>
        rules.ignores(join(cwd, file), false) ||
        folders.some(
          (folder) =>
            folder && file.startsWith(folder) && rules.ignores(join(cwd, folder.slice(0, -1)), true),
        );
      expect(files.filter(isUnseen)).to.eql(stdout.split('\n').filter(Boolean));
    });
    fc.assert(property, seeded(150));
  });
});
