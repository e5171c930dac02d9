import { join } from 'node:path';
import { expect } from 'chai';
import { IgnoreRules } from '../../../src/runner/watcher/ignore-rules.js';
import { tempFolder } from '../../support/cleanup.js';

function watchedAmong(names: string[], ignore: string[] = []): string[] {
  const folder = tempFolder(Object.fromEntries(names.map((name) => [name, ''])));
  const rules = new IgnoreRules({ roots: [{ path: folder }], ignore, outputs: [] });
  return names.filter((name) => !rules.ignores(join(folder, name), false));
}

describe('what is ignored in every project', () => {
  it("is prose and editors' copies, and no source with a similar name", () => {
    const sources = [
      'index.js',
      'readme.go',
      'license.py',
      'readme/render.go',
      'docs/docs.go',
      'history/a.ts',
      'requirements.txt',
    ];
    const prose = [
      'README.md',
      'README',
      'readme.txt',
      'Readme.MD',
      'CHANGELOG',
      'docs/guide.rst',
      'LICENSE',
      '.github/workflows/ci.yaml',
    ];
    const copies = [
      'index_flymake.js',
      'flymake_main.go',
      'pkg/flycheck_op.py',
      '.conform.1.index.js',
      'main.go.orig',
      '._a.js',
      'index.js.tmp.4711.1',
    ];
    expect(watchedAmong([...sources, ...prose, ...copies])).to.eql(sources);
  });

  it('can be taken back, for a text that is compiled in', () => {
    expect(watchedAmong(['README.md', 'help/usage.md'], ['!help/*.md'])).to.eql(['help/usage.md']);
  });

  it('is not a Go package that has the name of an output folder', () => {
    const sources = ['go.mod', 'build/info.go', 'build/embedded.txt', 'target/v1/types.go'];
    expect(watchedAmong([...sources, 'dist/install.yaml', 'build/_output/manager'])).to.eql(sources);
    expect(watchedAmong(['package.json', 'build/index.js'])).to.eql(['package.json']);
  });

  it('is not such a package that is written after the start', () => {
    const folder = tempFolder({ 'go.mod': '' });
    const rules = new IgnoreRules({ roots: [{ path: folder }], ignore: [], outputs: [] });
    const names = ['build', 'build/info', 'build/info/new.go', 'build/manager', 'build/info/new_flymake.go'];
    const watched = names.filter((name, index) => !rules.ignores(join(folder, name), index < 2));
    expect(watched).to.eql(['build', 'build/info', 'build/info/new.go']);
  });
});
