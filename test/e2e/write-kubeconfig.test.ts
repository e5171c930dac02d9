import {
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { alice, certificateFields, configFor, save, startFarEnd, steeredPlugin } from '../support/far-end.js';
import { run, runCli, startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';

async function serve(kubeconfig: string, file: string, ...flags: string[]) {
  const started = startCli([
    'serve',
    '-p',
    '0',
    '--kubeconfig',
    kubeconfig,
    '--write-kubeconfig',
    file,
    ...flags,
  ]);
  await started.waitFor(/Starting to serve/);
  return started;
}

describe('--write-kubeconfig', () => {
  let kubectl: (file: string, ...args: string[]) => ReturnType<typeof run>;
  before(function () {
    const program = needProgram(this, 'kubectl');
    kubectl = (KUBECONFIG, ...args) => run(program, args, { env: { KUBECONFIG, HOME: tempFolder() } });
  });

  /** The path of a file that an earlier start has left, and that start's own kubeconfig. */
  async function writtenEarlier() {
    const end = await startFarEnd();
    const [kubeconfig, file] = [save(configFor(end.origin)), join(tempFolder(), 'dev.json')];
    await (await serve(kubeconfig, file)).stop();
    return { end, kubeconfig, file };
  }

  /** Expects exit 2 before the login, with nothing changed in the file's folder. */
  async function expectRefusal(file: string, reason: RegExp) {
    const plugin = steeredPlugin();
    const kubeconfig = save(configFor((await startFarEnd()).origin, plugin.user));
    const state = () =>
      existsSync(dirname(file)) && [
        readdirSync(dirname(file)),
        statSync(file, { throwIfNoEntry: false })?.ctimeMs,
      ];
    const before = state();
    const { status, stdout, stderr } = await runCli([
      'run',
      '--kubeconfig',
      kubeconfig,
      '--write-kubeconfig',
      file,
      '--',
      'echo',
      'ran',
    ]);
    expect([status, stdout, plugin.runs()]).to.deep.equal([2, '', []]);
    expect(stderr).to.match(reason).and.include(file);
    expect(state()).to.deep.equal(before);
  }

  it('gives kubectl a private file with a local token, whatever the login is', async () => {
    const end = await startFarEnd();
    const kubeconfig = save(
      configFor(`${end.origin}/k8s/clusters/c-x`, { ...certificateFields(alice), token: 'upstream' }),
    );
    const file = join(tempFolder(), 'new folder', 'déjà', 'dev.json');
    await serve(kubeconfig, file);
    expect(statSync(file).mode & 0o777).to.equal(0o600);
    expect(readdirSync(dirname(file))).to.deep.equal(['dev.json']);
    const text = readFileSync(file, 'utf8');
    expect(text).not.to.include('upstream').and.not.include(end.origin);
    expect(JSON.parse(text).users[0].user).to.have.all.keys('token');
    expect(JSON.parse(text).extensions[0]).to.nested.include({
      name: 'kdevproxy',
      'extension.formatVersion': 1,
    });

    expect((await kubectl(file, 'get', '--raw', '/api')).status).to.equal(0);
    const call = end.seen.find(({ url }) => url === '/k8s/clusters/c-x/api')!;
    expect([call.client, call.headers.authorization]).to.deep.equal(['alice', 'Bearer upstream']);
  });

  it('replaces its own file, also after kubectl has rewritten it, and the old one no longer gets in', async () => {
    const { kubeconfig, file } = await writtenEarlier();
    const old = JSON.parse(readFileSync(file, 'utf8'));
    await kubectl(file, 'config', 'set-context', '--current', '--namespace=other');
    expect(readFileSync(file, 'utf8')).to.include('namespace: other');
    await serve(kubeconfig, file);
    expect((await kubectl(file, 'get', '--raw', '/api')).status).to.equal(0);
    expect(
      (await kubectl(file, 'get', '--raw', '/api', `--token=${old.users[0].user.token}`)).stderr,
    ).to.include('logged in');
  });

  it('leaves any other file alone', async () => {
    const folder = tempFolder({
      config: JSON.stringify(configFor('https://cluster.test')),
      empty: '',
      'folder/x': '',
    });
    for (const name of ['config', 'empty', 'folder'])
      await expectRefusal(join(folder, name), /left untouched/);
  });

  it('leaves its own file alone once it has gained an entry or a login, or has another format', async () => {
    const { kubeconfig, file } = await writtenEarlier();
    const ours = readFileSync(file, 'utf8');
    for (const change of [
      () => kubectl(file, 'config', 'set-cluster', 'prod', '--server=https://cluster.test'),
      () => kubectl(file, 'config', 'set-credentials', 'dev', '--token=precious'),
      async () =>
        writeFileSync(file, (await kubectl(`${kubeconfig}:${file}`, 'config', 'view', '--flatten')).stdout),
      async () => writeFileSync(file, ours.replace('"formatVersion": 1', '"formatVersion": 2')),
    ]) {
      writeFileSync(file, ours);
      await change();
      await expectRefusal(file, /left untouched/);
    }
  });

  it('does not write over the file that it reads the cluster from', async () => {
    const { file } = await writtenEarlier();
    const before = readFileSync(file, 'utf8');
    const { status, stderr } = await runCli(['serve', '-p', '0', '--write-kubeconfig', file], {
      env: { KUBECONFIG: file },
    });
    expect([status, readFileSync(file, 'utf8')]).to.deep.equal([2, before]);
    expect(stderr).to.include('both the kubeconfig to read and the one to write');
  });

  it('names a path that cannot be written', async () => {
    const folder = tempFolder({ file: '' });
    symlinkSync('loop', join(folder, 'loop'));
    await expectRefusal(join(folder, 'file', 'below', 'dev.json'), /cannot write .*not a directory/);
    await expectRefusal(join(folder, 'absent', 'x'.repeat(300), 'dev.json'), /cannot write .*too long/);
    const { status, stderr } = await runCli(['serve', '-p0', '--write-kubeconfig', join(folder, 'loop')]);
    expect(status).to.equal(2);
    expect(stderr).to.include('form a loop');
  });

  it('writes through a link, and removes a file without a token at exit', async () => {
    const folder = tempFolder();
    const [link, file] = [join(folder, 'link'), join(folder, 'real', 'dev.json')];
    symlinkSync('real/dev.json', link);
    const started = await serve(save(configFor((await startFarEnd()).origin)), link, '--no-secure');
    expect((await kubectl(file, 'get', '--raw', '/api')).status).to.equal(0);
    await started.stop();
    expect([lstatSync(link).isSymbolicLink(), existsSync(file)]).to.deep.equal([true, false]);
  });
});
