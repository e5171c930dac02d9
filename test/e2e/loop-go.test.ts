import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { startRun } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { needProgram } from '../support/programs.js';

const MODULE = 'module example.com/op\n\ngo 1.19\n';
/** It imports little, so that it links quickly. */
const main = (words: string, head = '') =>
  `package main\nimport "time"\n${head}\nfunc main() { println("up", ${words}); time.Sleep(time.Hour) }\n`;
const constant = (name: string, value: string) => `package ${name}\nconst Name = "${value}"\n`;
const starts = (stderr: string) => stderr.match(/^up .*/gm);

function project(files: Record<string, string>) {
  const cwd = tempFolder(files);
  const GOCACHE =
    process.env.GOCACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'go-build');
  const env = { XDG_CACHE_HOME: tempFolder(), GOCACHE };
  return {
    cwd,
    start: (args: string[], more = {}) => startRun(args, { cwd, env: { ...env, ...more } }),
    save: (name: string, text: string) => {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), text);
    },
  };
}

describe('a Go operator', () => {
  let go: string;
  before(function () {
    go = needProgram(this, 'go');
  });

  it('restarts for all that Go reads, whatever git or our rules ignore', async () => {
    const head = `import (_ "embed"; "example.com/op/gen"; "example.com/lib")
      //go:embed notes.md\nvar notes string\n//go:embed dist/install.yaml\nvar install string`;
    const module = (lib: string) =>
      `${MODULE}require example.com/lib v0.0.0\nreplace example.com/lib => ../${lib}\n`;
    const { start, save } = project({
      'op/go.mod': module('one'),
      'op/.gitignore': 'gen/\ndist/\n',
      'op/main.go': main('notes, install, gen.Name, lib.Name', head),
      'op/notes.md': 'a',
      'op/dist/install.yaml': 'a',
      'op/gen/gen.go': constant('gen', 'a'),
      'one/go.mod': 'module example.com/lib',
      'one/lib.go': constant('lib', 'a'),
      'two/go.mod': 'module example.com/lib',
      'two/lib.go': constant('lib', 'b'),
    });
    const running = await start(['op']);
    await running.waitFor(/up a a a a/);
    for (const [name, text, expected] of [
      ['op/notes.md', 'b', /up b a a a/],
      ['op/dist/install.yaml', 'b', /up b b a a/],
      ['op/gen/gen.go', constant('gen', 'b'), /up b b b a/],
      ['op/go.mod', module('two'), /up b b b b/],
      ['two/lib.go', constant('lib', 'c'), /up b b b c/],
    ] as const) {
      save(name, text);
      await running.waitFor(expected);
    }
  });

  it('keeps running through a comment and the files of another program, but not a file that it may read', async () => {
    const { start, save } = project({
      'go.mod': MODULE,
      'cmd/a/main.go': main('"a"'),
      'cmd/b/main.go': main('"b"'),
    });
    const running = await start(['cmd/a']);
    await running.waitFor(/up a/);
    const saves = [
      ['cmd/a/main.go', `${main('"a"')}// a comment\n`],
      ['cmd/b/main.go', main('"c"')],
      ['cmd/b/settings.yaml', 'b'],
    ] as const;
    for (const [index, [name, text]] of saves.entries()) {
      save(name, text);
      await running.waitFor(/the program is the same/, index + 1);
    }
    save('settings.yaml', 'a');
    await running.waitFor(/^up a/m, 2);
    expect(starts((await running.stop()).stderr)).to.eql(['up a', 'up a']);
  });

  it('gives up a build at a save', async () => {
    const { start, save } = project({ 'go.mod': MODULE, 'main.go': main('1') });
    const slow = `#!/bin/sh\n[ $1 = build ] && grep -q slow main.go && echo stuck && sleep 600\nexec '${go}' "$@"`;
    const running = await start(['.'], { PATH: `${tempFolder({ go: slow })}:${process.env.PATH}` });
    await running.waitFor(/up 1/);
    save('main.go', main('"slow"'));
    await running.waitFor(/stuck/);
    save('main.go', main('3'));
    await running.waitFor(/up 3/);
    const { stderr } = await running.stop();
    expect([starts(stderr), stderr.includes('failed')]).to.eql([['up 1', 'up 3'], false]);
  });

  it("runs controller-gen's //go:generate line and no other, and not again at the next start", async () => {
    const { cwd, start, save } = project({
      'go.mod': MODULE,
      'main.go': main('api.Name', 'import "example.com/op/api"'),
      'api/types.go': constant('api', 'a'),
      'api/generate.go':
        '//go:build generate\n\n//go:generate false\n//go:generate ./controller-gen\npackage api\n',
      'api/controller-gen': '#!/bin/sh\necho generating; grep Name types.go > ../crd.txt',
    });
    const running = await start(['.']);
    await running.waitFor(/up a/);
    save('api/types.go', constant('api', 'b'));
    await running.waitFor(/up b/);
    await running.stop();
    expect(readFileSync(join(cwd, 'crd.txt'), 'utf8')).to.include('"b"');
    const again = await start(['.']);
    await again.waitFor(/up b/);
    expect((await again.stop()).stderr).not.to.include('generating');
  });
});
