import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { widgetCrd } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';
import { sparePort } from '../../support/ports.js';
import { ROOT, run, runCli, start, startCli } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { scriptedCluster } from '../../support/proxied.js';
import { sharedSandbox, until, uidOf } from '../../support/sandbox.js';
import { east, groupForTest, MUTATING, scaffold, webhookFor, yaml } from './support.js';

/** Arguments for sh, which starts a program as an IDE would: with its own variables and those of the file. */
const withEnvFile = (...command: string[]) => ['-c', 'set -a; . ./ide.env; exec "$@"', 'sh', ...command];

describe('an operator that an IDE starts', () => {
  it('gets CRDs, certificates and variables from serve, and again at a save', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const { group, crdPath } = groupForTest();
    const cwd = tempFolder({
      'crd.yaml': yaml(widgetCrd(group)),
      'hooks.yaml': yaml(webhookFor(group)),
      'my.env': 'WORD="it\'s \\$5"',
    });
    const flags = ['--crds=crd.yaml', '--webhooks=hooks.yaml', '--env-file=my.env', '--write-env=ide.env'];
    const serving = startCli(['serve', '-p0', ...flags], {
      cwd,
      env: { KUBECONFIG: (await sharedSandbox()).kubeconfigPath, TMPDIR: tempFolder(), INHERITED: 'secret' },
    });
    await serving.waitFor(/Starting to serve/);
    const inIde = async (...command: string[]) =>
      (await run('sh', withEnvFile(...command), { cwd, env: { KUBECACHEDIR: tempFolder() } })).output;

    expect(statSync(`${cwd}/ide.env`).mode & 0o777).to.equal(0o600);
    expect(readFileSync(`${cwd}/ide.env`, 'utf8')).not.to.include('INHERITED');
    expect(await inIde(kubectl, 'get', '--raw', '/api/v1/namespaces/kube-system')).to.include(
      await uidOf('c-m-east'),
    );
    expect(await inIde('sh', '-c', 'echo "$WORD"; ls "$TMPDIR/k8s-webhook-server/serving-certs"')).to.equal(
      "it's $5\nca.crt\ntls.crt\ntls.key\n",
    );
    expect((await east.get(crdPath)).status).to.equal(200);
    expect((await east.get(`${MUTATING}/${group}`)).status).to.equal(404);

    writeFileSync(`${cwd}/crd.yaml`, 'a: [');
    await serving.waitFor(/error: .*crd\.yaml is not valid YAML/);
    writeFileSync(`${cwd}/crd.yaml`, yaml(widgetCrd(group, { added: { type: 'string' } })));
    writeFileSync(`${cwd}/my.env`, 'WORD=other');
    await until('c-m-east', crdPath, ({ metadata }) => metadata.generation === 2);
    await eventually(() => readFileSync(`${cwd}/ide.env`, 'utf8').includes('\nWORD=other\n'));

    expect((await serving.stop()).status).to.equal(0);
    expect(existsSync(`${cwd}/ide.env`)).to.equal(false);
  });

  it('gets admission and conversion calls from sandbox, with the settings that init wrote', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const sample = { apiVersion: 'a.example.com/v1', kind: 'Widget', metadata: { name: 'w' } };
    const place = {
      cwd: tempFolder({ ...scaffold('a.example.com'), 'sample.yaml': yaml(sample) }),
      env: { KUBECACHEDIR: tempFolder() },
    };
    const port = String(await sparePort());
    await runCli(['init'], place);
    const flags = ['--no-controllers', '--apply=sample.yaml', '--webhook-port', port, '--write-env=ide.env'];
    const sandbox = startCli(['sandbox', ...flags], place);
    await sandbox.waitFor(/export KUBECONFIG/);

    start('sh', withEnvFile(process.execPath, `${ROOT}fixtures/runner/webhook.js`, port), place);
    await sandbox.waitFor(/applied 1 object/);
    const widget = async (version: string) => {
      const path = `/apis/a.example.com/${version}/namespaces/default/widgets/w`;
      return (await run('sh', withEnvFile(kubectl, 'get', '--raw', path), place)).output;
    };
    expect(await widget('v1')).to.include('"note":"defaulted"');
    expect(await widget('v2')).to.include('"note":"converted"');

    expect((await sandbox.stop()).status).to.equal(0);
    expect(existsSync(`${place.cwd}/ide.env`)).to.equal(false);
  });

  describe('--write-env', () => {
    const placeWith = async (files: Record<string, string>) => ({
      cwd: tempFolder(files),
      env: { KUBECONFIG: (await scriptedCluster()).kubeconfig },
    });
    const SERVE = ['serve', '-p0', '--write-env=ide.env'];

    it("leaves the user's own file and a pipe untouched", async () => {
      const place = await placeWith({ 'ide.env': 'MINE=1' });
      await run('mkfifo', ['pipe'], place);
      const [file, pipe] = await Promise.all([
        runCli(SERVE, place),
        runCli(['serve', '-p0', '--write-env=pipe'], place),
      ]);
      expect([file.status, pipe.status]).to.eql([2, 2]);
      expect(file.stderr).to.include('kdevproxy did not write it');
      expect(pipe.stderr).to.include('is not a regular file');
      expect(readFileSync(`${place.cwd}/ide.env`, 'utf8')).to.equal('MINE=1');
      expect(statSync(`${place.cwd}/pipe`).isFIFO()).to.equal(true);
    });

    it("leaves a live proxy's file alone, removes its own after SIGKILL, and replaces a dead one's", async () => {
      const place = await placeWith({});
      const file = `${place.cwd}/ide.env`;
      const first = startCli(SERVE, place);
      await first.waitFor(/Starting to serve/);
      const written = readFileSync(file, 'utf8');
      const second = await runCli(SERVE, place);
      expect([second.status, readFileSync(file, 'utf8')]).to.eql([2, written]);
      expect(second.stderr).to.include(`in use by another kdevproxy (pid ${first.child.pid})`);

      await first.stop('SIGKILL');
      await eventually(() => !existsSync(file));
      // As after a power cut.
      writeFileSync(file, written);
      const third = startCli(SERVE, place);
      await third.waitFor(/Starting to serve/);
      expect(readFileSync(file, 'utf8')).to.include(`pid ${third.child.pid}`);
    });
  });
});
