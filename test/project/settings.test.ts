import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { east, groupForTest, MUTATING, scaffold, twoVersionCrd } from '../features/manifests/support.js';
import { finishRun } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { CRDS } from '../support/operator.js';
import { runCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';

const NODE = { 'package.json': '{"main": "main.js"}', 'main.js': 'console.log("started")' };

describe('run on a project, outside the sandbox', () => {
  let group: string;
  let crdPath: string;
  beforeEach(function () {
    needProgram(this, 'kubectl');
    ({ group, crdPath } = groupForTest());
  });

  it('writes nothing, and names what is missing or differs and the flags that apply it', async () => {
    const cwd = tempFolder({ ...NODE, ...scaffold(group) });
    const first = await finishRun(['--no-watch', '.'], { cwd });
    expect(first.stdout).to.equal('started\n');
    expect(first.stderr).to.include('found CRDs in config/crd and webhooks in config/webhook');
    expect(first.stderr).to.include(
      `missing: widgets.${group}. Nothing was written; --crds config/crd applies`,
    );
    expect([(await east.get(crdPath)).status, (await east.get(`${MUTATING}/${group}`)).status]).to.eql([
      404, 404,
    ]);

    await east.create(CRDS, twoVersionCrd(group, { other: { type: 'string' } }));
    const second = await finishRun(['--no-watch', '--overwrite-crds', '.'], { cwd });
    expect(second.stderr).to.match(/different: widgets.*--crds config\/crd --overwrite-crds/);
    expect((await east.get(crdPath)).body.metadata.generation).to.equal(1);
    expect((await finishRun(['--no-watch', '--no-detect', '.'], { cwd })).stderr).not.to.include(
      'config/crd',
    );
  });

  it('starts although a manifest that it found is broken', async () => {
    const cwd = tempFolder({ ...NODE, 'config/crd/bases/a.yaml': 'a: [' });
    const { status, stderr } = await finishRun(['--no-watch', '.'], { cwd });
    expect(status).to.equal(0);
    expect(stderr).to.match(/warning: .*a\.yaml is not valid YAML/);
  });

  it('applies the CRDs once init has made them the settings of the user', async () => {
    const cwd = tempFolder({ ...NODE, ...scaffold(group) });
    expect((await runCli(['init'], { cwd })).status).to.equal(0);
    const written = readFileSync(`${cwd}/kdevproxy.yaml`, 'utf8');
    expect((await runCli(['init', '.'], { cwd })).status).to.equal(2);
    expect(readFileSync(`${cwd}/kdevproxy.yaml`, 'utf8')).to.equal(written);
    await finishRun(['--no-watch', '.'], { cwd });
    expect((await east.get(crdPath)).status).to.equal(200);
  });
});
