import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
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
const generates = ({ lines }: { lines: string[] }) => lines[0] === 'make generate manifests';

describe('a Go project', () => {
  it('runs the generator for API types and changed markers, and for nothing else', async () => {
    const { folder, build, saved } = await planned(PROJECT);
    const afterSave = async (text: string) => {
      writeFileSync(join(folder, 'c/c.go'), text);
      return generates(await build(saved('c/c.go')));
    };
    expect(generates(await build())).to.equal(true);
    expect(await afterSave(`${ROLE}var a = 1`)).to.equal(false);
    expect(await afterSave(ROLE.replace('get', 'list'))).to.equal(true);
    expect(await afterSave(`${ROLE.replace('get', 'list')}var a = 2`)).to.equal(false);
    expect(generates(await build(saved('api/v1/kinds.go')))).to.equal(true);
    expect(generates(await build(saved('api/v1/zz_generated.deepcopy.go')))).to.equal(false);
  });

  it('never runs it with --no-generate', async () => {
    const { build, saved } = await planned(PROJECT, '', { generate: false });
    expect([await build(), await build(saved('api/v1/kinds.go'))].map(generates)).to.eql([false, false]);
  });

  it('builds with a warning if the generator cannot run and its files are there', async () => {
    const { build, warnings } = await planned(GENERATED);
    expect((await build(undefined, { failing: /^make/ })).lines[1]).to.match(/^go build/);
    expect(warnings.join()).to.match(/generator could not run.*--no-generate/);
  });

  it('fails with the generator if its files are missing, or if it has worked before', async () => {
    const failing = { failing: /^make/ };
    expect(await refusal((await planned(PROJECT)).build(undefined, failing))).to.match(/^COMMAND_FAILED/);
    const { build, saved } = await planned(GENERATED);
    await build();
    expect(await refusal(build(saved('api/v1/kinds.go'), failing))).to.match(/^COMMAND_FAILED/);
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
      expect((await build()).steps[0].adaptEnv?.({})).to.eql({ GOWORK: 'off' });
    });
  });
});
