import { relative } from 'node:path';
import { expect } from 'chai';
import { draftProjectFile } from '../../src/project/settings-file.js';
import { tempFolder } from '../support/cleanup.js';
import { deployment, type Files, goModule, MAIN, settingsIn } from './layouts.js';
import { refusal } from './support.js';

const TWO = goModule('cmd/one', 'cmd/two');
const HANDLER = 'import kopf\n@kopf.on.create("notes")';
const MANAGER = 'package main\nfunc main() { ctrl.NewManager() }';
const javaModule = (name: string) => ({
  [`${name}/pom.xml`]: '',
  [`${name}/src/main/java/Main.java`]: 'void main()',
});
const crate = (name: string) => ({
  [`${name}/Cargo.toml`]: `[package]\nname = "${name}"`,
  [`${name}/src/main.rs`]: '',
});

describe("the choice of a project's program", () => {
  const CHOSEN: [string, Files, string, named?: string][] = [
    ['a main package with no main', { ...goModule('cmd/a'), 'generate.go': 'package main' }, 'cmd/a'],
    ['a list of tools', { ...goModule('cmd/a'), 'tools.go': `//go:build tools\n${MAIN}` }, 'cmd/a'],
    ['programs for tests and developers', goModule('hack/a', 'test/b', 'examples/c', 'core'), 'core'],
    ['the usual place', goModule('cmd/manager', 'cmd/other'), 'cmd/manager'],
    ['a run target', { ...TWO, Makefile: 'run:\n\tgo run cmd/two/main.go\n' }, 'cmd/two'],
    [
      'a run target over the usual place',
      { ...goModule('.', 'cmd/two'), Makefile: 'run:\r\n\t@go run ./cmd/two\r\n' },
      'cmd/two',
    ],
    ['a pattern', { ...TWO, Makefile: 'run:\n\tgo run ./cmd/two/...' }, 'cmd/two'],
    ['an import path', { ...TWO, Makefile: 'run:\n\tgo run example.com/shop/cmd/two' }, 'cmd/two'],
    [
      'a run target that builds first',
      { ...TWO, Makefile: 'run:\n\tgo build -o bin/x ./cmd/two\n\tbin/x' },
      'cmd/two',
    ],
    ['a justfile', { ...TWO, justfile: 'run *args:\n  go run ./cmd/two {{args}}' }, 'cmd/two'],
    [
      'a Dockerfile that builds one',
      { ...TWO, Dockerfile: 'ARG P=./cmd/two\nRUN X=1 \\\n go build -o /app ${P}' },
      'cmd/two',
    ],
    [
      'a Dockerfile that builds both',
      {
        ...TWO,
        'build/Dockerfile': 'RUN go build -o a ./cmd/one && go build -o b ./cmd/two\nENTRYPOINT ["/b"]',
      },
      'cmd/two',
    ],
    [
      'goreleaser, which names the binary of the image',
      {
        ...TWO,
        Dockerfile: 'CMD ["/shop"]',
        '.goreleaser.yaml': 'builds: [{main: ./cmd/one}, {main: ./cmd/two, binary: shop}]',
      },
      'cmd/two',
    ],
    [
      'a ko image',
      { ...TWO, 'config/a.yaml': deployment('a', { image: 'ko://example.com/shop/cmd/two' }) },
      'cmd/two',
    ],
    [
      'a Tiltfile, which names the command of the Deployment',
      {
        ...TWO,
        Tiltfile: "local_resource('a', 'go build -o out/app ./cmd/two')",
        'a.yaml': deployment('a', { command: ['/app'] }),
      },
      'cmd/two',
    ],
    ['the code', { ...goModule('cmd/shopctl'), 'core/main.go': MANAGER }, 'core'],
    [
      'nested modules',
      { ...goModule('cmd/controller', 'cmd/webhook'), 'cmd/controller/go.mod': 'module x/binary' },
      'cmd/controller',
    ],
    ['a project in a subfolder', { 'package.json': '{}', 'op/go.mod': '', 'op/main.go': MAIN }, 'op'],
    [
      'the handlers among Python projects',
      {
        'setup.cfg': '',
        'a/pyproject.toml': '',
        'a/cli.py': 'import kubernetes',
        'b/pyproject.toml': '',
        'b/op.py': HANDLER,
      },
      'b',
    ],
    ['Python beside a Go client', { 'go.mod': '', 'setup.py': '', 'op.py': 'import kopf' }, '.'],
    [
      'a Cargo workspace',
      { 'Cargo.toml': '[workspace]', ...crate('shop-operator'), ...crate('cli') },
      'shop-operator',
    ],
    [
      'Maven modules',
      { 'pom.xml': '', ...javaModule('a1'), ...javaModule('b2'), 'install/d.yaml': deployment('shop-b2') },
      'b2',
    ],
    [
      'the folder that the user names',
      { ...goModule('cmd', 'cmd/two'), Makefile: 'run:\n\tgo run ./cmd/two' },
      'cmd',
      'cmd',
    ],
    [
      'the file that the user names',
      { ...goModule('.', 'cmd/two'), Makefile: 'run:\n\tgo run ./cmd/two' },
      'main.go',
      'main.go',
    ],
  ];
  for (const [title, files, expected, named] of CHOSEN)
    it(`goes by ${title}`, async () => expect((await settingsIn(files, named)).operator).to.equal(expected));

  const OPEN: [string, Files, string][] = [
    ['nothing is stated', TWO, 'cmd/one, cmd/two'],
    ['only a name speaks against one', goModule('cmd/cctl', 'core'), 'core, cmd/cctl'],
    [
      'the run target only runs a generator',
      { ...goModule('cmd/gen', 'a', 'b'), Makefile: 'run:\n\tgo run ./cmd/gen' },
      'a, b, cmd/gen',
    ],
    [
      'two folders have handlers of their own',
      { 'requirements.txt': '', 'a/op.py': HANDLER, 'b/op.py': HANDLER },
      'a, b',
    ],
    [
      'two controllers are deployed',
      {
        'go.mod': '',
        'a-operator/main.go': MANAGER,
        'second/main.go': MANAGER,
        'd.yaml': `${deployment('a-operator')}---\n${deployment('second')}`,
      },
      'a-operator, second',
    ],
  ];
  for (const [title, files, choices] of OPEN) {
    it(`stops with the choices if ${title}`, async () => {
      expect(await refusal(settingsIn(files))).to.match(
        new RegExp(`^INVALID_OPTION: .*several programs: ${choices}$`),
      );
    });
  }

  it('asks where it can, and then names the answer so that it is not asked again', async () => {
    const choose = async (_: string, choices: readonly string[]) =>
      choices.findIndex((each) => each.endsWith('.go'));
    const tied = tempFolder(goModule('.', 'cmd'));
    const { operator } = (await draftProjectFile(tied, { choose })).settings;
    expect(relative(tied, operator!)).to.equal('main.go');
    expect((await draftProjectFile(operator)).settings.operator).to.equal(operator);
  });
});
