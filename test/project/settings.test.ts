import { readFileSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import {
  east,
  groupForTest,
  MUTATING,
  scaffold,
  twoVersionCrd,
  yaml,
} from '../features/manifests/support.js';
import { finishRun } from '../runner/support.js';
import { tempFolder } from '../support/cleanup.js';
import { CRDS } from '../support/operator.js';
import { sparePort } from '../support/ports.js';
import { run, runCli, startCli } from '../support/processes.js';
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

  it('applies the CRDs that init wrote only once the file says so', async () => {
    const cwd = tempFolder({ ...NODE, ...scaffold(group) });
    const { status, stdout, stderr } = await runCli(['init'], { cwd });
    expect([status, stdout]).to.eql([0, '']);
    expect(stderr).to.include('wrote kdevproxy.yaml');
    const written = readFileSync(`${cwd}/kdevproxy.yaml`, 'utf8');
    expect((await runCli(['init', '.'], { cwd })).status).to.equal(2);
    expect(readFileSync(`${cwd}/kdevproxy.yaml`, 'utf8')).to.equal(written);
    await finishRun(['--no-watch', '.'], { cwd });
    expect((await east.get(crdPath)).status).to.equal(404);
    writeFileSync(`${cwd}/kdevproxy.yaml`, written.replace('installCrds: sandbox', 'installCrds: always'));
    await finishRun(['--no-watch'], { cwd });
    expect((await east.get(crdPath)).status).to.equal(200);
  });
});

describe('run --sandbox on a project', () => {
  it('applies what it finds and what --apply names, and prints the line for a second terminal', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const account = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'op', namespace: 'system' },
    };
    const cwd = tempFolder({
      ...NODE,
      ...scaffold('a.example.com'),
      'main.js': `require('node:child_process').execFileSync('${kubectl}', ['auth', 'whoami'], { stdio: 'inherit' })`,
      'account.yaml': yaml(account),
    });
    const env = { KUBECACHEDIR: tempFolder(), TMPDIR: `${tempFolder({ "it's mine/file": '' })}/it's mine` };
    const flags = [
      '--apply=account.yaml',
      '--service-account=system/op',
      `--webhook-port=${await sparePort()}`,
    ];
    const running = startCli(['run', '--sandbox', '--no-controllers', ...flags, '.'], { cwd, env });
    await running.waitFor(/Username +system:serviceaccount:system:op/);

    const [line] = await running.waitFor(/export KUBECONFIG=.*/);
    const script = `${line}; '${kubectl}' get crd,mutatingwebhookconfiguration -o name`;
    expect((await run('sh', ['-c', script], { env })).output.match(/(?<=\/).*/g)).to.eql([
      'widgets.a.example.com',
      'a.example.com',
    ]);
  });
});
