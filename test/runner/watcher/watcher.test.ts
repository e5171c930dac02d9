import { execFileSync } from 'node:child_process';
import { EventEmitter, on } from 'node:events';
import { closeSync, mkdirSync, openSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { silentLogger } from '../../../src/base/logger.js';
import { IgnoreRules } from '../../../src/runner/watcher/ignore-rules.js';
import { startWatcher, type WatcherOptions } from '../../../src/runner/watcher/watcher.js';
import { afterTest, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { skip } from '../../support/programs.js';

async function watching(folder: string, options: Partial<WatcherOptions> = {}) {
  const events = new EventEmitter();
  const changes = on(events, 'change');
  const onChange = (paths: readonly string[]) =>
    events.emit('change', paths.map((path) => relative(folder, path)).toSorted());
  const defaults = {
    roots: [{ path: folder }],
    ignore: [],
    outputs: [],
    poll: false,
    debounceMs: 200,
    logger: silentLogger,
  };
  const watcher = closeAfterTest(await startWatcher({ ...defaults, onChange, ...options }));
  return {
    watcher,
    next: async (): Promise<string[]> => (await changes.next()).value[0],
    // Of another size than `old`, because a poll sees no more, and both can get the same time stamp.
    write: (name: string, content = 'changed') => {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), content);
    },
  };
}

/** Until the test ends, no asynchronous file call is answered, as on a machine that is far too busy. */
function stallFileCalls(): void {
  const pipe = join(tempFolder(), 'pipe');
  execFileSync('mkfifo', [pipe]);
  const readers = Array.from({ length: Number(process.env.UV_THREADPOOL_SIZE ?? 4) }, () => open(pipe));
  afterTest(async () => {
    const writer = openSync(pipe, 'r+');
    for (const reader of await Promise.all(readers)) await reader.close();
    closeSync(writer);
  });
}

describe('the watcher', () => {
  for (const poll of [false, true]) {
    it(`reports a burst once, renames included${poll ? ', by polling' : ''}`, async () => {
      const folder = tempFolder({ 'a.go': 'old', 'my dir/b.go': 'old', 'gone.go': 'old', 'same.go': 'old' });
      const { next, write } = await watching(folder, { poll, debounceMs: 1500 });
      write('a.go');
      write('same.go', 'old');
      write('my dir/draft');
      renameSync(join(folder, 'my dir/draft'), join(folder, 'my dir/b.go'));
      rmSync(join(folder, 'gone.go'));
      write('fresh/deep/c.go');
      expect(await next()).to.eql(['a.go', 'fresh/deep/c.go', 'gone.go', 'my dir/b.go']);
      write('fresh/deep/c.go', 'newer');
      expect(await next()).to.eql(['fresh/deep/c.go']);
    });
  }

  describe('in a project so large that the start does not wait for it', () => {
    const FIRST = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`a/${index}.py`, '']));
    async function watchingLarge() {
      const folder = tempFolder({ ...FIRST, 'y/kept.py': 'old', 'z/last.py': 'old' });
      // Files that are as new as the start count as saved.
      await sleep(20);
      return { folder, ...(await watching(folder, { debounceMs: 20 })) };
    }

    it('hears of saves that came before their folder was watched, and not of an ignored new entry', async () => {
      const { next, write } = await watchingLarge();
      write('y/__pycache__/kept.pyc');
      write('z/last.py');
      expect(await next()).to.eql(['z/last.py']);
      write('y/kept.py');
      expect(await next()).to.eql(['y/kept.py']);
    });

    for (const removed of ['z/last.py', 'z', 'a/999.py']) {
      it(`hears of the removal of ${removed} then, though not of which files`, async () => {
        const { next, folder } = await watchingLarge();
        rmSync(join(folder, removed), { recursive: true });
        expect(await next()).to.eql([]);
      });
    }
  });

  it('hears of a save without waiting for a thread, so that the end of a build cannot overtake it', async () => {
    const folder = tempFolder({ 'src/a.go': 'old', operator: 'old' });
    const roots = ['src', 'operator'].map((name) => ({ path: join(folder, name) }));
    const { next, write } = await watching(folder, { roots, debounceMs: 20 });
    stallFileCalls();
    for (const name of ['src/a.go', 'operator']) {
      write(name);
      expect(await next()).to.eql([name]);
    }
  });

  it('hears as soon of links, of a file that is new, and of folders that were replaced', async function () {
    if (process.platform !== 'linux') skip(this, 'only Linux watches each folder by itself');
    const folder = tempFolder({ 'src/gen/deep/a.go': 'old', 'lib/b.go': 'old', 'real/c.go': 'old' });
    symlinkSync(join(folder, 'lib'), join(folder, 'src/linked'));
    symlinkSync(join(folder, 'real/c.go'), join(folder, 'src/c.go'));
    const roots = ['src', 'operator'].map((name) => ({ path: join(folder, name) }));
    const { next, write } = await watching(folder, { roots, debounceMs: 20 });
    stallFileCalls();
    rmSync(join(folder, 'src/gen'), { recursive: true });
    mkdirSync(join(folder, 'src/gen/deep'), { recursive: true });
    expect(await next()).to.eql(['src/gen/deep/a.go']);
    for (const [written, heard = written] of [
      ['src/gen/deep/a.go'],
      ['lib/b.go', 'src/linked/b.go'],
      ['real/c.go', 'src/c.go'],
      ['operator'],
    ] as const) {
      write(written);
      expect(await next()).to.eql([heard]);
    }
  });

  it('follows a single file through renames and removal', async () => {
    const folder = tempFolder({ operator: 'old' });
    const path = join(folder, 'operator');
    const { next, write } = await watching(folder, { roots: [{ path }], debounceMs: 20 });
    const replace = (content: string) => () => (
      write('draft', content),
      renameSync(join(folder, 'draft'), path)
    );
    for (const change of [replace('1'), replace('2'), () => rmSync(path), replace('3')]) {
      change();
      expect(await next()).to.eql(['operator']);
    }
  });

  it('is silent about ignored files, also after .gitignore has changed', async () => {
    const folder = tempFolder({ '.gitignore': 'secret/\n', 'main.go': 'old' });
    const { next, write } = await watching(folder, {
      ignore: ['*.md'],
      outputs: [join(folder, 'calls.jsonl')],
    });
    for (const name of [
      'secret/a',
      '.main.go.swp',
      'main.go~',
      'dist/a.js',
      'x/node_modules/a.js',
      'README.md',
      'calls.jsonl',
    ])
      write(name);
    write('.gitignore', 'secret/\nlate\n');
    expect(await next()).to.eql(['.gitignore']);
    write('late');
    write('main.go');
    expect(await next()).to.eql(['main.go']);
  });

  it('watches a folder from the moment that .gitignore lets it go', async () => {
    const folder = tempFolder({ '.gitignore': 'late/\n', 'late/a.go': 'old' });
    const { next, write } = await watching(folder, { debounceMs: 20 });
    write('.gitignore', '# nothing');
    await next();
    write('late/a.go', 'newer');
    expect(await next()).to.eql(['late/a.go']);
  });

  for (const poll of [false, true]) {
    it(`takes in what a toolchain lists, unless the user ignores it${poll ? ', by polling' : ''}`, async () => {
      const names = ['op/notes.md', 'op/dist/deep/a.yaml', 'op/gen/a.go', 'op/mine.md', 'op/flymake_a.go'];
      const folder = tempFolder({
        'op/.gitignore': 'gen/',
        'lib/a.go': 'old',
        ...Object.fromEntries(names.map((name) => [name, 'old'])),
      });
      const roots = [{ path: join(folder, 'op') }];
      const { watcher, next, write } = await watching(folder, {
        roots,
        poll,
        ignore: ['mine.md'],
        debounceMs: 500,
      });
      const files = [...names, 'op/dist/deep/*.yaml'].map((name) => join(folder, name));
      await watcher.include({ files, roots: [{ path: join(folder, 'lib') }] }, Date.now() + 1000);
      rmSync(join(folder, 'op/dist'), { recursive: true });
      for (const name of [...names, 'op/dist/deep/b.yaml', 'op/dist/c.yaml', 'op/README.md', 'lib/a.go'])
        write(name);
      expect(await next()).to.eql([
        'lib/a.go',
        'op/dist/deep/a.yaml',
        'op/dist/deep/b.yaml',
        'op/gen/a.go',
        'op/notes.md',
      ]);
    });
  }

  it('reports an input that was written after a build began, and before we knew of it', async () => {
    const folder = tempFolder({ 'notes.md': 'old' });
    const { watcher, next, write } = await watching(folder, { debounceMs: 20 });
    const readAt = Date.now();
    write('notes.md');
    await watcher.release();
    await watcher.include({ files: [join(folder, 'notes.md')] }, readAt);
    expect(await next()).to.eql(['notes.md']);
  });

  it('sees through symbolic links, and survives a circle of them', async () => {
    const [folder, elsewhere] = [tempFolder(), tempFolder({ 'lib.js': 'old' })];
    symlinkSync(elsewhere, join(folder, 'linked'));
    symlinkSync(folder, join(folder, 'circle'));
    const { next, write } = await watching(folder);
    writeFileSync(join(elsewhere, 'lib.js'), 'new');
    expect(await next()).to.include('linked/lib.js');
    write('main.js');
    expect(await next()).to.eql(['main.js']);
  });

  it('asks about nothing inside an ignored folder', async () => {
    const folder = tempFolder({
      '.gitignore': 'vendor/',
      'vendor/a/b.go': '',
      'node_modules/a/b.js': '',
      'pkg/c.go': '',
    });
    const asked = new Set<string>();
    const only = { test: (path: string) => asked.add(relative(folder, path)) } as unknown as RegExp;
    await watching(folder, { roots: [{ path: folder, only }] });
    expect([...asked].filter((path) => path.includes('/'))).to.eql(['pkg/c.go']);
  });
});

describe('the ignore rules', () => {
  const repository = () =>
    tempFolder({
      '.git/HEAD': '',
      '.gitignore': '\uFEFF*.gen\r\n/op/generated/\r\n',
      'op/sub/.gitignore': '!keep.gen\n/local\n',
    });

  it('follow nested and enclosing .gitignore files', () => {
    const root = join(repository(), 'op');
    const rules = new IgnoreRules({ roots: [{ path: root }], ignore: ['!/build/'], outputs: [] });
    const names = [
      'a.gen',
      'A.GEN',
      'sub/keep.gen',
      'sub/local',
      'local',
      'generated/a',
      'build/a',
      'out/a',
      'pkg/out/a',
      '...',
    ];
    expect(names.filter((name) => rules.ignores(join(root, name), false))).to.eql([
      'a.gen',
      'sub/local',
      'generated/a',
      'out/a',
    ]);
  });

  it('do not hide a path that was asked for', () => {
    const root = join(repository(), 'op');
    const roots = [root, join(root, 'generated'), join(root, 'a.gen')].map((path) => ({ path }));
    const rules = new IgnoreRules({ roots, ignore: [], outputs: [] });
    expect(['generated/a', 'a.gen', 'b.gen'].map((name) => rules.ignores(join(root, name), false))).to.eql([
      false,
      false,
      true,
    ]);
  });
});
