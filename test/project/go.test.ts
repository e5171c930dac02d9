import { writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'chai';
import { needProgram } from '../support/programs.js';
import { planned, refusal } from './support.js';

const MAIN = 'package main\nfunc main() {}';
const ROLE = '// +kubebuilder:rbac:resources=pods,verbs=get\n';
const PROJECT = {
  'go.mod': 'module a',
  'cmd/main.go': MAIN,
  Makefile: 'generate:\nmanifests:\n',
  'c/c.go': ROLE,
};
const GENERATED = { ...PROJECT, 'api/v1/zz_generated.deepcopy.go': '' };

describe('a Go project', () => {
  it("runs its Makefile's generator, or the user's in its place, or none", async () => {
    const firstSteps = [];
    for (const generate of [undefined, 'my generator', false])
      firstSteps.push((await (await planned(PROJECT, '', { generate })).build()).lines[0]);
    expect(firstSteps.slice(0, 2)).to.eql(['make generate manifests', '/bin/sh -c my generator']);
    expect(firstSteps[2]).to.match(/^go /);
  });

  it('builds with a warning if the generator cannot run, unless its files are missing', async () => {
    const failing = { failing: /^make/ };
    const { build, warnings } = await planned(GENERATED);
    expect((await build(undefined, failing)).lines.at(-1)).to.match(/^go build/);
    expect(warnings.join()).to.match(/generator could not run.*--no-generate/);
    expect(await refusal((await planned(PROJECT)).build(undefined, failing))).to.match(/^COMMAND_FAILED/);
  });

  it('names a //go:generate line that it does not run, when API types change', async () => {
    const files = { 'go.mod': '', 'main.go': `//go:generate go run ./codegen\n${MAIN}` };
    const { build, saved, warnings } = await planned(files);
    await build(saved('main.go'));
    expect(warnings).to.eql([]);
    await build(saved('pkg/apis/v1/widget.go'));
    expect(warnings.join()).to.match(/go:generate line in .*main.go was not run.*--generate/);
  });

  it("generates and runs in the operator's own folder of a larger module", async () => {
    const files = {
      'go.mod': '',
      Makefile: 'generate:',
      'ops/a/Makefile': 'manifests:',
      'ops/a/cmd/main.go': MAIN,
    };
    const { build, short, isWatched } = await planned(files, 'ops/a');
    const { steps, lines, command } = await build();
    expect([lines[0], short(steps[0].cwd), short(command.cwd)]).to.eql([
      'make manifests',
      './ops/a',
      './ops/a',
    ]);
    expect(['pkg/shared.go', 'ops/a/bin/controller-gen'].map(isWatched)).to.eql([true, false]);
  });

  it("gives the toolchain more memory from the second build on, unless that is the user's setting", async () => {
    const { build } = await planned(GENERATED);
    const compiling = async () => (await build()).steps.at(-1)!.adaptEnv!;
    expect((await compiling())({})).not.to.have.property('GOGC');
    const later = await compiling();
    expect([later({}).GOGC, later({ GOGC: '50' }).GOGC]).to.eql(['400', '50']);
    expect((await build()).env).not.to.have.property('GOGC');
  });

  it('watches packages that are named like output, but not the output', async () => {
    const { isWatched } = await planned(PROJECT);
    expect(
      ['build/b.go', 'build/deep/b.go', 'target/t.go', 'pkg/build/b.go'].filter((file) => !isWatched(file)),
    ).to.eql([]);
    expect(['build/_output/manager', 'dist/install.yaml', 'build/b_test.go'].filter(isWatched)).to.eql([]);
  });

  describe('among other modules', () => {
    let env: { PATH: string; HOME?: string };
    before(function () {
      env = { PATH: dirname(needProgram(this, 'go')), HOME: process.env.HOME };
    });
    const modules = {
      'op/go.mod': 'module op\nreplace patched => ../patched\n',
      'op/main.go': MAIN,
      'lib/go.mod': 'module lib',
      'patched/go.mod': 'module patched',
      'other/go.mod': 'module other',
    };

    it('watches those of its go.work and its replacements, also when the workspace is named', async () => {
      for (const entry of ['op', '']) {
        const { isWatched } = await planned(
          { ...modules, 'go.work': 'use (\n./op\nlib // ours\n)\n' },
          entry,
          { env },
        );
        const files = ['op/a.go', 'lib/a.go', 'patched/a.go', 'go.work', 'lib/notes.txt', 'other/a.go'];
        expect(files.filter(isWatched)).to.eql(files.slice(0, 4));
      }
    });

    it('is built alone if the go.work above it leaves it out', async () => {
      const { build } = await planned({ ...modules, 'go.work': 'use ./lib\n' }, 'op', { env });
      expect((await build()).steps[0].adaptEnv?.({})).to.include({ GOWORK: 'off' });
    });
  });
});

describe('a large Go project', () => {
  it('compiles while its generator is checked, and again if that had to run', async () => {
    const many = Array.from({ length: 3000 }, (_, index) => [`lib/${'n'.repeat(100)}${index}.txt`, '']);
    const { build, folder } = await planned({ ...GENERATED, ...Object.fromEntries(many) });
    const steps = async () => (await build({ type: 'asked' })).lines.map((line) => line.split(' ')[0]);
    expect(await steps()).to.eql(['make', 'go']);
    expect(await steps()).to.eql(['go']);
    writeFileSync(`${folder}/c/c.go`, ROLE.replace('get', 'list'));
    expect(await steps()).to.eql(['go', 'make', 'go']);
  });
});
