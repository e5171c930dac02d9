import { readdirSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import { expect } from 'chai';
import { parseManifests } from '../../src/base/files/manifests.js';
import { readConfigFile } from '../../src/cli/config-file.js';
import { type Given, workOutProject } from '../../src/project/project.js';
import { initProject } from '../../src/project/settings-file.js';
import { tempFolder } from '../support/cleanup.js';
import { needProgram } from '../support/programs.js';
import { crd, deployment, type Files, goModule, settingsIn } from './layouts.js';
import { planned, refusal } from './support.js';

const ONE = goModule('cmd/manager');
const running = (line: string) => ({ ...ONE, Makefile: `run:\n\t${line}\n` });
const deploying = (container: object) => ({ ...ONE, 'deploy/a.yaml': deployment('shop', container) });
const HANDLER = 'import kopf\n@kopf.on.create("notes")\ndef f(**_): pass';

async function startIn(files: Files) {
  const { args, buildFlags, env } = await settingsIn(files);
  return JSON.parse(JSON.stringify({ args, buildFlags, env }));
}

async function projectIn(root: string, given: Given, env: Files = {}) {
  const tools = tempFolder({ go: '#!/bin/sh' });
  const surroundings = { env: { ...env, PATH: `${tools}:${process.env.PATH}` }, home: root };
  const { programs, workedOut, lines } = await workOutProject(root, given, surroundings);
  return { programs: programs.map((each) => ({ ...each, plan: each.plan.kind })), workedOut, lines };
}

describe('how a repository says that its operator starts', () => {
  const CASES: [string, Files, object][] = [
    [
      'a run target',
      running(
        `A=1 B="x y" CGO_ENABLED=0 go run -race -tags 'a b' ./cmd/manager/main.go --path=x 2>&1 | tee log # hi`,
      ),
      { args: ['--path=x'], buildFlags: ['-tags=a,b'], env: { A: '1', B: 'x y' } },
    ],
    [
      'exports',
      {
        ...ONE,
        'cmd/manager/b.go': 'package main // "KNOWN"',
        Makefile: 'export KNOWN = 1\nexport OTHER = 2\nrun: export OWN=3\nrun:\n\tgo run ./cmd/manager',
      },
      { env: { KNOWN: '1', OWN: '3' } },
    ],
    [
      'settings that would lead past the proxy',
      running('KUBECONFIG=~/a go run ./cmd/manager --kubeconfig ~/.kube/config --context=prod -v'),
      { args: ['--kubeconfig=$(KUBECONFIG)', '-v'] },
    ],
    [
      'a Deployment',
      deploying({ command: ['/manager'], args: ['serve', '--leader-elect', '--in=$(NS)'] }),
      { args: ['serve', '--in=$(NS)'] },
    ],
    [
      'a subcommand that the run target lacks',
      { ...deploying({ args: ['serve', '--in-pod'] }), ...running('go run ./cmd/manager -v') },
      { args: ['serve', '-v'] },
    ],
    [
      'the main one of several subcommands',
      {
        ...ONE,
        'a.yaml': [
          deployment('jobs', { command: ['manager', 'jobs'] }),
          deployment('shop-controller', { command: ['manager'] }),
        ].join('---\n'),
      },
      {},
    ],
    [
      "another program's Deployment",
      {
        ...ONE,
        'a.yaml': deployment('redis', { args: ['--save'] }),
        'b.yaml': deployment('shop-webhook', { args: ['hook'] }),
      },
      {},
    ],
    [
      'a Dockerfile',
      {
        ...ONE,
        Dockerfile:
          'RUN go build -tags=all -ldflags "-X a.v=1" -o /op ./cmd/manager\nENTRYPOINT ["/op"]\nCMD ["run"]',
      },
      { args: ['run'], buildFlags: ['-tags=all'] },
    ],
    [
      'a script of the run target',
      {
        ...running('A=1 ./hack/run.sh'),
        'hack/run.sh':
          'ROOT=$(dirname "$0")/..\nexport B=${B:-2}\ngo run "$ROOT/cmd/manager" --config=$ROOT/go.mod "$@"',
      },
      { args: ['--config=./go.mod'], env: { A: '1', B: '2' } },
    ],
    [
      'the Deployment of the operator beside it',
      {
        ...goModule('cmd/manager', 'cmd/disk'),
        ...running('go run ./cmd/manager'),
        'a.yaml': deployment('disk-operator', { args: ['serve'] }),
      },
      {},
    ],
    [
      'JSON',
      { ...ONE, 'a.json': JSON.stringify(parseManifests(deployment('shop', { args: ['serve'] }), 'a')[0]) },
      { args: ['serve'] },
    ],
    [
      'the first of two builds',
      { ...ONE, '.goreleaser.yml': 'builds: [{main: ./cmd/manager}, {main: ./cmd/manager, tags: [fips]}]' },
      {},
    ],
    [
      'a Deployment whose name only ends like the program',
      { ...ONE, 'a.yaml': deployment('alertmanager', { args: ['-x'] }) },
      {},
    ],
    [
      "client-go's flags",
      {
        ...ONE,
        'cmd/manager/b.go':
          'package main\nflag.StringVar(&a, "kubeconfig", "")\nflag.Bool("outofcluster", false)',
      },
      { args: ['--kubeconfig=$(KUBECONFIG)', '--outofcluster'] },
    ],
    [
      'cargo',
      {
        'Cargo.toml': '[package]\nname = "op"',
        'src/main.rs': '',
        justfile: 'run:\n  RUST_LOG=info cargo run --release --features a -- run',
      },
      { args: ['run'], buildFlags: ['--features=a'], env: { RUST_LOG: 'info' } },
    ],
    [
      'kopf',
      { 'src/h.py': HANDLER, Dockerfile: 'CMD kopf run -A --liveness http://a --standalone /app/h.py' },
      { args: ['--standalone'] },
    ],
    ["Python's tests", { 'h.py': HANDLER, Makefile: 'run:\n\tpython -m pytest -x' }, {}],
  ];
  for (const [title, files, expected] of CASES)
    it(`is read from ${title}`, async () => expect(await startIn(files)).to.eql(expected));

  it('starts the Python module that the image starts', async () => {
    const files = {
      'setup.py': '',
      'a/__main__.py': 'import pykube',
      'main.py': '',
      Dockerfile: 'CMD ["python", "-m", "a"]',
    };
    expect((await (await planned(files)).build()).start).to.equal('python3 -m a');
  });

  describe('in a Makefile with variables', () => {
    before(function () {
      needProgram(this, 'make');
    });

    it('is what make would run, also through includes and sub-makes', async () => {
      const files = {
        ...ONE,
        Makefile: 'GO ?= go\nTAGS := all\ninclude dev.mk\nrun: ; $(MAKE) start LEVEL=2',
        'dev.mk': `ifeq ($(TAGS),all)\nA = on\nendif\nstart:\n\tA=$(A) AT=$(shell date) $(GO) run -tags $(TAGS) -ldflags "-s -X a.v=1 -X a.at=$(shell date)" ./cmd/manager --level $(LEVEL) --id $$(id) --data=$(CURDIR)/data`,
      };
      expect(await startIn(files)).to.eql({
        args: ['--level', '2', '--data=./data'],
        buildFlags: ['-tags=all', '-ldflags=-X a.v=1'],
        env: { A: 'on' },
      });
    });

    const ACTING = [
      'X := $(shell touch made)',
      'X != touch made',
      'SHELL = /bin/sh\nX := $(shell touch made)',
      'override SHELL = /bin/sh\nX := $(shell touch made)',
      'X := $(file >made,a)',
      '-include made\nmade:\n\ttouch made',
      'run: first\nfirst:\n\t+touch made',
      '.ONESHELL:\nrun: first\nfirst:\n\t+touch made',
      'run: first\nfirst: SHELL := /bin/sh\nfirst:\n\ttouch made; $(MAKE) -v',
    ];
    for (const lines of ACTING) {
      it(`is read without running ${JSON.stringify(lines)}`, async () => {
        const root = tempFolder({
          ...ONE,
          Makefile: `GO = go\n${lines}\nrun:\n\t$(GO) run ./cmd/manager -v\n`,
        });
        const { programs } = await projectIn(root, {});
        expect([programs[0].args, readdirSync(root)]).to.eql([['-v'], ['Makefile', 'cmd', 'go.mod']]);
      });
    }
  });
});

describe('what is worked out for a run', () => {
  const FILES = {
    ...running('A=1 B=2 WATCH_NAMESPACE=x go run -tags t ./cmd/manager -v'),
    'deploy/a.yaml': deployment('shop', { args: ['serve'], env: [{ name: 'C' }] }),
    'deploy/crd.yaml': crd('a'),
  };

  it('is said with its sources', async () => {
    const root = tempFolder(FILES);
    const { lines } = await projectIn(root, {});
    expect(lines.map((line) => line.replaceAll(`${relative('', root)}/`, ''))).to.eql([
      'program: cmd/manager, from the run target of Makefile',
      'build flags: -tags=t, from the run target of Makefile',
      'arguments: serve -v, from the Deployment in deploy and the run target of Makefile',
      'variables: A B WATCH_NAMESPACE, from the run target of Makefile',
      'found CRDs in deploy/crd.yaml',
    ]);
  });

  it('names what only running a command would tell', async () => {
    const { lines } = await projectIn(
      tempFolder(running('AT=`date` go run ./cmd/manager --id `id -u` -v')),
      {},
    );
    expect(lines.at(-1)).to.match(/^left out.*: --id AT$/);
  });

  it("gives a real cluster those of the Deployment's variables that the arguments refer to", async () => {
    const env = [
      { name: 'NS', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } },
      { name: 'OTHER', value: '1' },
    ];
    const { programs } = await projectIn(tempFolder(deploying({ args: ['--in=$(NS)'], env })), {});
    expect(programs[0].variables).to.eql({ NS: 'default' });
  });

  it('gives way to the user', async () => {
    const root = tempFolder(FILES);
    const program = async (given: Given, env?: Files) => (await projectIn(root, given, env)).programs[0];
    expect(await program({ args: [], addArg: '-x', namespace: 'y' }, { A: '0' })).to.deep.include({
      args: [],
      addedArgs: ['-x'],
      variables: { B: '2' },
    });
    for (const given of [{ detect: false }, { deployment: 'mine' }])
      expect(await program(given)).to.deep.include({
        args: undefined,
        variables: {},
        ownDeployment: undefined,
      });
  });

  it('is the same with the file that init writes', async () => {
    const root = tempFolder(FILES);
    const without = await projectIn(root, { sandbox: true });
    await initProject(root, { file: `${root}/kdevproxy.yaml` });
    const file = await readConfigFile(`${root}/kdevproxy.yaml`);
    expect((await projectIn(root, { ...file, sandbox: true })).programs).to.eql(without.programs);
    expect(without.programs[0].ownDeployment).to.include({
      source: `${root}/deploy`,
      name: 'shop',
      container: 'main',
    });
    expect(file).to.deep.include({
      buildFlags: ['-tags=t'],
      args: ['serve', '-v'],
      installCrds: 'sandbox',
    });
    expect(file).not.to.have.property('env');
    expect((await projectIn(root, { ...file, deployment: 'a' })).programs[0].args).to.equal(undefined);
  });

  it("leaves a scaffold's Deployment out of the sandbox, and names it for a real cluster", async () => {
    const root = tempFolder({
      ...running('go run ./cmd/manager'),
      'config/default/kustomization.yaml':
        'namespace: shop-system\nnamePrefix: shop-\nresources: [../manager]',
      'config/manager/kustomization.yaml': 'resources: [manager.yaml]',
      'config/manager/manager.yaml': deployment('controller-manager', { args: ['--leader-elect'] }),
    });
    const own = async (sandbox: boolean) => (await projectIn(root, { sandbox })).programs[0].ownDeployment;
    expect(await own(true)).to.equal(undefined);
    expect(await own(false)).to.include({ name: 'shop-controller-manager', namespace: 'shop-system' });
  });

  it("gives a file its project's Deployment only to keep clear of it, and starts it in the settings' folder", async () => {
    const home = tempFolder({
      'package.json': '{}',
      'src/op.js': '',
      'a.yaml': deployment('shop-operator', { args: ['-x'] }),
    });
    const programOf = async (sandbox: boolean) =>
      (await workOutProject(undefined, { operator: `${home}/src/op.js`, sandbox }, { env: {}, home }))
        .programs[0];
    const { ownDeployment, args, plan } = await programOf(false);
    expect([ownDeployment?.name, args, (await plan.build(undefined)).cwd]).to.eql([
      'shop-operator',
      undefined,
      home,
    ]);
    expect((await programOf(true)).ownDeployment).to.equal(undefined);
  });

  it('says so if the Deployment cannot be rendered', async () => {
    const root = tempFolder({
      ...ONE,
      'shop/Chart.yaml': 'name: [',
      'shop/templates/deployment.yaml': deployment('shop'),
    });
    const { programs, lines } = await projectIn(root, { sandbox: true });
    expect(programs[0].ownDeployment).to.equal(undefined);
    expect(lines.join('\n')).to.match(/^the Deployment is not taken: .*shop/m);
  });

  it('takes the Deployment of a chart, whose dependencies need not be there', async function () {
    needProgram(this, 'helm');
    const root = tempFolder({
      ...ONE,
      'charts/shop/Chart.yaml':
        'apiVersion: v2\nname: shop\nversion: 1.0.0\ndependencies: [{name: db, version: 1.0.0, repository: "https://charts.invalid"}]',
      'charts/shop/values.yaml': 'mode: fast',
      'charts/shop/templates/deployment.yaml': deployment('x-operator', {
        args: ['--mode={{ .Values.mode }}'],
      }),
      'charts/shop/templates/ui.yaml': deployment('x-ui', { args: ['ui'] }),
    });
    const [{ args, ownDeployment }] = (await projectIn(root, { sandbox: true })).programs;
    expect([args, ownDeployment?.name, dirname(ownDeployment!.source)]).to.eql([
      ['--mode=fast'],
      'x-operator',
      `${root}/charts`,
    ]);
  });

  describe('with several operators', () => {
    const operators = { one: { operator: 'cmd/manager' }, two: { operator: 'cmd/webhook', args: ['-x'] } };
    const files = { ...FILES, ...goModule('cmd/webhook') };

    it('gives each its own', async () => {
      const { programs } = await projectIn(tempFolder(files), { operators, sandbox: true });
      expect(programs.map(({ name, args, ownDeployment }) => [name, args, ownDeployment?.name])).to.eql([
        ['one', ['serve', '-v'], 'shop'],
        ['two', ['-x'], undefined],
      ]);
    });

    it('starts only those that are named, and refuses a wrong name or key', async () => {
      const root = tempFolder(files);
      expect((await projectIn(root, { operators, only: 'two' })).programs.map(({ name }) => name)).to.eql([
        'two',
      ]);
      expect(await refusal(projectIn(root, { operators, only: 'tow' }))).to.match(/--only tow is not among/);
      const misspelt = { one: { operator: '.', arg: [] } };
      expect(await refusal(projectIn(root, { operators: misspelt }))).to.match(
        /"arg" of the operator one is not known/,
      );
    });
  });
});
