import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { KdevproxyError } from '../../src/base/errors.js';
import { silentLogger } from '../../src/base/logger.js';
import { foreignKubeconfig } from '../../src/environment/environment.js';
import { crdsAmong, differ } from '../../src/features/manifests/crd-files.js';
import { webhooksAmong } from '../../src/features/manifests/webhooks.js';
import { detect } from '../../src/project/detect.js';
import { IgnoreRules } from '../../src/watch/ignore-rules.js';
import { tempFolder } from '../support/cleanup.js';
import { needProgram } from '../support/programs.js';
import { widgetCrd } from './support.js';

const seeded = (numRuns: number) => ({ seed: 4925, numRuns });

/** The object with one of its values replaced by anything, or removed. */
function damaged(object: object) {
  const pathsIn = (value: unknown): string[][] =>
    Object.entries(typeof value === 'object' && value ? value : {}).flatMap(([key, item]) => [
      [key],
      ...pathsIn(item).map((path) => [key].concat(path)),
    ]);
  const paths = pathsIn(object).filter((path) => path.join() !== 'kind');
  const replacement = fc.option(fc.jsonValue({ maxDepth: 2 }), { nil: undefined });
  return fc.tuple(fc.constantFrom(...paths), replacement).map(([path, value]) => {
    const copy: any = structuredClone(object);
    path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)!] = value;
    return JSON.parse(JSON.stringify(copy));
  });
}

/** Detects a project with no real toolchain, and gives its build steps and its command. */
async function planned(folder: string, output = '') {
  const env = { PATH: join(folder, 'tools') };
  const steps: string[] = [];
  const plan = await detect(folder, { env, hasBuild: false, hasWatch: false });
  const run = async (label: string) => void steps.push(label);
  return {
    steps,
    command: await plan.build({
      cause: { type: 'start' },
      folder,
      logger: silentLogger,
      run,
      capture: async () => output,
    }),
  };
}

const TOOLS = { 'tools/go': '#!/bin/sh', 'tools/make': '#!/bin/sh', 'tools/cargo': '#!/bin/sh' };

describe("the runner's parsers", () => {
  const configuration = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'hooks' },
    webhooks: [
      { name: 'a', clientConfig: { service: { path: '/a' } } },
      { name: 'b', clientConfig: { url: 'https://127.0.0.1:1/b' } },
    ],
  };
  for (const [what, among, whole] of [
    ['CRD', crdsAmong, widgetCrd('example.com', { size: { type: 'integer' } })],
    ['webhook configuration', webhooksAmong, configuration],
  ] as const) {
    it(`take a damaged ${what}, or name its file and field`, () => {
      expect(among([{ file: 'my.yaml', object: whole }])).to.have.length(1);
      const property = fc.property(damaged(whole), (object) => {
        try {
          among([{ file: 'my.yaml', object }]);
        } catch (error) {
          expect(error).to.be.instanceOf(KdevproxyError);
          expect((error as Error).message).to.match(
            /^my\.yaml has an invalid \w+: (apiVersion|metadata|spec|webhooks)/,
          );
        }
      });
      fc.assert(property, seeded(1000));
    });
  }

  it('see any added field or changed default of a CRD, whatever the field is called', () => {
    const names = fc.constantFrom(
      'size',
      'default',
      'enum',
      'properties',
      'required',
      'additionalProperties',
    );
    const values = fc.constantFrom<unknown>(false, true, '', 'a', 0, [], {}, { a: false }, { a: '' });
    const specOf = (path: string[], leaf: object) =>
      widgetCrd('example.com', {
        top: path.reduce((inner, name) => ({ type: 'object', properties: { [name]: inner } }), leaf),
      }).spec;
    const property = fc.property(
      fc.array(names, { maxLength: 3 }),
      names,
      values,
      values,
      (path, name, one, other) => {
        expect(differ(specOf(path, { default: one }), specOf(path, { default: other }))).to.equal(
          one !== other,
        );
        expect(differ(specOf(path, {}), specOf(path, { properties: { [name]: {} } }))).to.equal(true);
        expect(differ(specOf(path, {}), specOf(path, { nullable: false, required: [] }))).to.equal(false);
      },
    );
    fc.assert(property, seeded(1000));
  });

  it('find the generator targets that make knows', async function () {
    const make = needProgram(this, 'make');
    const cwd = tempFolder({ ...TOOLS, 'go.mod': '', 'main.go': 'package main' });
    const rules = ['%:', '%: other ## help', '% :', '%\tout/a.yaml:', 'x.go %:', '  %:'];
    const others = [
      '% := 1',
      '% ::= 1',
      '% = a:b',
      '# %:',
      'pre-%:',
      '%-docs:',
      'all: %',
      'run:\n\t@echo %: x',
    ];
    const line = fc
      .tuple(fc.constantFrom(...rules, ...others), fc.constantFrom('generate', 'manifests'))
      .map(([form, name]) => form.replace('%', name));
    const property = fc.asyncProperty(fc.array(line, { maxLength: 4 }), async (lines) => {
      writeFileSync(join(cwd, 'Makefile'), [...lines, 'other:', ''].join('\n'));
      const known = ['generate', 'manifests'].filter(
        (target) => spawnSync(make, ['-rn', target], { cwd }).status === 0,
      );
      expect((await planned(cwd)).steps.slice(0, -1)).to.eql(
        known.length > 0 ? [`make ${known.join(' ')}`] : [],
      );
    });
    await fc.assert(property, seeded(60));
  });

  it("find Go's main package behind comments, and pass over tools", async () => {
    const folder = tempFolder({ ...TOOLS, 'go.mod': '', 'cmd/a.go': '', 'main.go': 'package main' });
    const heads = fc.array(
      fc.constantFrom('', '// package main', '/* Licence */', '//go:build linux', '//go:build ignore'),
    );
    const names = fc.constantFrom('main', 'main // import "x"', 'mainline', 'cmd');
    const property = fc.asyncProperty(
      heads,
      names,
      fc.constantFrom('\n', '\r\n'),
      async (head, name, end) => {
        writeFileSync(join(folder, 'cmd/a.go'), [...head, `package ${name}`, ''].join(end));
        const isMain = name.split(' ')[0] === 'main' && !head.includes('//go:build ignore');
        expect((await planned(folder)).steps).to.eql([isMain ? 'go build ./cmd' : 'go build ./']);
      },
    );
    await fc.assert(property, seeded(100));
  });

  it("find the default program among cargo's messages", async () => {
    const folder = tempFolder({ ...TOOLS, 'Cargo.toml': '[package]\nname = "op"\ndefault-run = \'chosen\'' });
    const built = (name: string) => JSON.stringify({ executable: `/my target/${name}` });
    const noise = fc.array(
      fc.oneof(fc.string(), fc.json(), fc.constantFrom(built('op'), '{"executable":null}')),
    );
    const property = fc.asyncProperty(noise, noise, async (before, after) => {
      const { command } = await planned(folder, [...before, built('chosen'), ...after].join('\n'));
      expect(command.program).to.equal('/my target/chosen');
    });
    await fc.assert(property, seeded(200));
  });

  it('give a command or a message for any package.json', async () => {
    const folder = tempFolder({ 'op.js': '' });
    const whole = { main: 'op.js', bin: { op: 'op.js' }, scripts: { start: 'node op.js', build: 'true' } };
    const manifests = fc.oneof(damaged(whole), damaged({ main: 'op.js' }), fc.jsonValue({ maxDepth: 1 }));
    const property = fc.asyncProperty(manifests, (manifest) => {
      writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
      return planned(folder).then(
        ({ command }) => ['/bin/sh', process.execPath].includes(command.program),
        (error) => error instanceof KdevproxyError,
      );
    });
    await fc.assert(property, seeded(300));
  });

  it('find a foreign kubeconfig among any arguments, and never ours', () => {
    const words = fc.array(fc.stringMatching(/^[a-j =-]{0,8}$/));
    const forms = fc.constantFrom(
      ['--kubeconfig', '%'],
      ['-kubeconfig=%'],
      ['KUBECONFIG=%'],
      ['x --kubeconfig "%" y'],
    );
    const property = fc.property(
      words,
      forms,
      words,
      fc.stringMatching(/^\/[a-z./]{1,9}$/),
      (before, form, after, path) => {
        const found = (named: string) =>
          foreignKubeconfig(
            [...before, ...form.map((word) => word.replace('%', named)), ...after],
            '/OUR dir/config',
          );
        expect([found(path), found('/OUR dir/config')]).to.eql([path, undefined]);
      },
    );
    fc.assert(property, seeded(500));
  });

  it('ignore what git ignores', function () {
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
