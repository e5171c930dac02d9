import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { startBastion } from '../support/hops.js';
import { runCli, startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { sharedSandbox, uidOf } from '../support/sandbox.js';

const PRINT_UID = ['--', 'kubectl', 'get', 'namespace', 'kube-system', '-o', 'jsonpath={.metadata.uid}'];

async function cli(args: string[], cwd?: string) {
  return runCli(args, { cwd, env: { KUBECONFIG: (await sharedSandbox()).kubeconfigPath } });
}

describe('choosing a cluster', () => {
  before(function () {
    needProgram(this, 'kubectl');
  });

  it('`clusters` lists every page, as a table or as JSON', async () => {
    const sandbox = await sharedSandbox();
    sandbox.setPageSize(1);
    sandbox.changeCluster('c-m-west', { name: 'West \x1b[31mlab' });
    const [table, json] = await Promise.all([cli(['clusters']), cli(['clusters', '--json'])]);
    expect(table.stdout)
      .to.match(/^NAME +ID +STATE/)
      .and.match(/lab +c-m-west +active/)
      .and.not.include('\x1b');
    expect(JSON.parse(json.stdout).map(({ id }) => id)).to.have.members(['local', 'c-m-east', 'c-m-west']);
  });

  it('--rancher-cluster takes a display name, and lists the candidates of an ambiguous one', async () => {
    const sandbox = await sharedSandbox();
    sandbox.changeCluster('c-m-west', { name: 'lab' });
    expect((await cli(['run', '--rancher-cluster', 'lab', ...PRINT_UID])).stdout).to.equal(
      await uidOf('c-m-west'),
    );
    sandbox.changeCluster('c-m-east', { name: 'lab' });
    const { status, stderr } = await cli(['run', '--rancher-cluster', 'lab', ...PRINT_UID]);
    expect(status).to.equal(2);
    expect(stderr).to.include('c-m-east').and.include('c-m-west');
  });

  it('--rancher-cluster takes an id with a token that cannot list', async () => {
    const token = (await sharedSandbox()).mintToken('c-m-west');
    const { stdout } = await cli(['run', '--token', token, '--rancher-cluster', 'c-m-west', ...PRINT_UID]);
    expect(stdout).to.equal(await uidOf('c-m-west'));
  });

  it('--rancher-cluster logs in to a bastion once', async function () {
    const bastion = await startBastion(this);
    const { stdout, stderr } = await cli([
      'run',
      ...bastion.flags,
      '--rancher-cluster',
      'c-m-west',
      ...PRINT_UID,
    ]);
    expect([stdout, bastion.logins()], stderr).to.deep.equal([await uidOf('c-m-west'), 1]);
  });

  it('`run` exits 3 on the management cluster and on another UID, and starts nothing', async () => {
    for (const flag of ['--context=local', `--expect-uid=${await uidOf('c-m-west')}`]) {
      expect(await cli(['run', flag, '--', 'echo', 'ran'])).to.include({ status: 3, stdout: '' });
    }
  });

  it("`pin` keeps the user's file, and `run` then refuses another cluster under that name", async () => {
    const before = '# Our team\r\nnamespace: 010 # not a number\r\n\r\n# the end\r\n';
    const cwd = tempFolder({ 'kdevproxy.yaml': before });
    expect((await cli(['pin'], cwd)).status).to.equal(0);
    const pinned = readFileSync(join(cwd, 'kdevproxy.yaml'), 'utf8');
    for (const line of before.split(/(?<=\n)/)) expect(pinned).to.include(line);
    expect(pinned).to.include(await uidOf('c-m-east'));

    expect((await cli(['run', ...PRINT_UID], cwd)).stdout).to.equal(await uidOf('c-m-east'));
    const sandbox = await sharedSandbox();
    sandbox.changeCluster('c-m-east', { backend: sandbox.apiServer('c-m-west') });
    expect(await cli(['run', ...PRINT_UID], cwd)).to.include({ status: 3, stdout: '' });
  });

  it('`pin` creates the file, and a second pin adds to it', async () => {
    const cwd = tempFolder();
    await cli(['pin'], cwd);
    await cli(['pin', '--context', 'c-m-west'], cwd);
    expect(readFileSync(join(cwd, 'kdevproxy.yaml'), 'utf8'))
      .to.include(await uidOf('c-m-east'))
      .and.include(await uidOf('c-m-west'));
  });

  it('`sandbox` serves until Ctrl-C and leaves nothing', async () => {
    const [TMPDIR, file] = [tempFolder(), join(tempFolder(), 'new folder/config')];
    const sandbox = startCli(['sandbox', '--cluster=c-one', '--json', '--write-kubeconfig', file], {
      env: { TMPDIR },
    });
    const { kubeconfig, clusters } = JSON.parse((await sandbox.waitFor(/^\{.*\n/m))[0]);
    expect([kubeconfig, ...clusters.map(({ context }) => context)]).to.deep.equal([file, 'local', 'c-one']);
    expect((await runCli(['run', '--kubeconfig', file, ...PRINT_UID])).stdout).to.match(/^[\da-f-]{36}$/);

    expect((await sandbox.stop('SIGINT')).status).to.equal(0);
    expect([existsSync(file), readdirSync(TMPDIR)]).to.deep.equal([false, []]);
  });
});
