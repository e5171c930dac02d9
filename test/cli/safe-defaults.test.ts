import { chownSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { newDeployment } from '../features/stand-in/support.js';
import { newGroup, widgetCrd } from '../runner/support.js';
import { afterTest, tempFolder } from '../support/cleanup.js';
import { CRDS } from '../support/operator.js';
import { runCli, startCli, startOnTerminal } from '../support/processes.js';
import { direct, sharedSandbox } from '../support/sandbox.js';

const ECHO = '#!/bin/sh\necho "ran $PLACE $*"\n';
const east = direct('c-m-east');

async function placeIn(cwd: string, kubeconfig?: string) {
  const KUBECONFIG = kubeconfig ?? (await sharedSandbox()).kubeconfigPath;
  return { cwd, env: { KUBECONFIG, XDG_CACHE_HOME: join(cwd, '.cache') } };
}
const cli = async (cwd: string, ...args: string[]) => runCli(args, await placeIn(cwd));

describe('finding kdevproxy.yaml', () => {
  const files = { 'op/kdevproxy.yaml': 'readOnly: true\nenv: {PLACE: op}', 'op/sub/op': ECHO };

  it("looks from the operator's folder and from the working folder upward, and says which it read", async () => {
    const root = tempFolder(files);
    const [above, below] = await Promise.all([
      cli(root, 'run', '--no-watch', './op/sub/op'),
      cli(join(root, 'op/sub'), 'run', '--', './op'),
    ]);
    expect([above.stdout, below.stdout]).to.eql(['ran op \n', 'ran op \n']);
    expect(above.stderr).to.include('settings from op/kdevproxy.yaml').and.include('guards: --read-only');
    expect(below.stderr).to.include('settings from ../kdevproxy.yaml').and.include('guards: --read-only');
  });

  it("stops at the repository's root", async () => {
    const root = tempFolder({ ...files, 'op/sub/.git': '' });
    expect((await cli(join(root, 'op/sub'), 'run', '--', './op')).stdout).to.equal('ran  \n');
  });

  it("keeps the working folder's guards and target beside an operator's own file, whose build runs in its folder", async () => {
    const root = tempFolder({
      'kdevproxy.yaml': 'dryRun: true\ncontext: c-m-west\nenv: {PLACE: root}',
      'op/kdevproxy.yaml': 'env: {PLACE: op}\nbuild: test -x op',
      'op/op': ECHO,
    });
    const { stdout, stderr } = await cli(root, 'run', '--no-watch', 'op/op');
    expect(stdout, stderr).to.equal('ran op \n');
    expect(stderr).to.include('guards: --dry-run').and.include('cluster c-m-west');
  });

  it("does not read another user's: it stops for the project's, and passes over one in a shared folder", async function () {
    if (process.getuid!() !== 0) this.skip();
    const root = tempFolder(files);
    chownSync(join(root, 'op/kdevproxy.yaml'), 12_345, 12_345);
    const shared = await cli(join(root, 'op/sub'), 'run', '--', './op');
    expect(shared.stdout).to.equal('ran  \n');
    expect(shared.stderr).to.include('belongs to another user');

    mkdirSync(join(root, 'op/.git'));
    const own = await cli(join(root, 'op/sub'), 'run', '--', './op');
    expect(own).to.include({ status: 2, stdout: '' });
    expect(own.stderr).to.include('--config ../kdevproxy.yaml');
  });
});

describe("the file's settings that change a cluster", () => {
  function projectWithCrd(settings: string) {
    const group = newGroup();
    const path = `${CRDS}/widgets.${group}`;
    afterTest(() => east.delete(path));
    const crd = JSON.stringify(widgetCrd(group, { note: { type: 'string' } }));
    const cwd = tempFolder({ 'kdevproxy.yaml': `crds: crd.json\n${settings}`, 'crd.json': crd, op: ECHO });
    return { cwd, group, path, isInstalled: async () => (await east.get(path)).status === 200 };
  }

  it('are for the operator, and for no other command', async () => {
    const { cwd, isInstalled } = projectWithCrd('owner: configmap/absent');
    const once = await cli(cwd, 'run', '--', './op');
    expect(once.status, once.stderr).to.equal(0);
    expect(once.stderr).to.include("leaving out the file's crds, owner").and.include('--crds, --owner');
    await startCli(['serve', '-p0'], await placeIn(cwd)).waitFor(/Starting to serve/);
    await startCli(['run', '--watch', 'op', '--', './op'], await placeIn(cwd)).waitFor(/^ran/m);
    expect(await isInstalled()).to.equal(false);

    writeFileSync(join(cwd, 'kdevproxy.yaml'), 'crds: crd.json');
    await cli(cwd, 'run', '--no-watch', './op');
    expect(await isInstalled()).to.equal(true);
  });

  it('hold for an IDE behind `serve --write-env`', async () => {
    const { cwd, isInstalled } = projectWithCrd('');
    await startCli(['serve', '-p0', '--write-env', 'ide.env'], await placeIn(cwd)).waitFor(
      /Starting to serve/,
    );
    expect(await isInstalled()).to.equal(true);
  });

  it('scale a Deployment down for another command only by a flag', async () => {
    const { deployment } = await newDeployment({ container: { env: [{ name: 'PLACE', value: 'taken' }] } });
    const cwd = tempFolder({ 'kdevproxy.yaml': `deployment: ${deployment}\nscaleDown: true`, op: ECHO });
    const outcome = async (...args: string[]) => {
      const { status, stdout, stderr } = await cli(cwd, 'run', ...args);
      return [status, stdout, /\bscaled\b/.test(stderr)];
    };
    expect(await outcome('--', 'timeout', '20', './op')).to.eql([0, 'ran  \n', false]);
    expect(await outcome('--scale-down', '--', './op')).to.eql([0, 'ran taken \n', true]);
    expect(await outcome('--no-watch', './op')).to.eql([0, 'ran taken \n', true]);
  });

  it("overwrite a CRD on the file's target, and not where a flag leads", async () => {
    const { cwd, group, path } = projectWithCrd('overwriteCrds: true\ncontext: c-m-west');
    await east.create(CRDS, widgetCrd(group));
    const isOverwritten = async () => JSON.stringify((await east.get(path)).body.spec).includes('"note"');
    const { stderr } = await cli(cwd, 'run', '--no-watch', '--context', 'c-m-east', './op');
    expect(stderr).to.include("leaving out the file's overwriteCrds");
    expect(await isOverwritten()).to.equal(false);

    // The file's target is now the current context, which the flag merely names.
    writeFileSync(join(cwd, 'kdevproxy.yaml'), 'crds: crd.json\noverwriteCrds: true');
    await cli(cwd, 'run', '--no-watch', '--context', 'c-m-east', './op');
    expect(await isOverwritten()).to.equal(true);
  });
});

describe('a current context that has changed since the last run', () => {
  it('is asked about on a terminal, unless the cluster is named', async function () {
    const cwd = tempFolder({ op: ECHO });
    const kubeconfig = JSON.parse(readFileSync((await sharedSandbox()).kubeconfigPath, 'utf8'));
    const place = await placeIn(cwd, join(cwd, 'kubeconfig'));
    const use = (context: string) =>
      writeFileSync(place.env.KUBECONFIG, JSON.stringify({ ...kubeconfig, 'current-context': context }));
    const runOp = async (answer: string | undefined, ...flags: string[]) => {
      const started = startOnTerminal(this, ['run', '--no-watch', ...flags, './op'], place);
      if (answer !== undefined) {
        await started.waitFor(/last ran on c-m-east[^]*Run on c-m-west\? \[y\/N\]/);
        started.type(`${answer}\n`);
      }
      const { status, output } = await started.done;
      return [status, /^ran/m.test(output)];
    };

    use('c-m-east');
    expect(await runOp(undefined)).to.eql([0, true]);
    use('c-m-west');
    expect(await runOp('')).to.eql([3, false]);
    expect(await runOp('y')).to.eql([0, true]);
    expect(await runOp(undefined)).to.eql([0, true]);
    expect(await runOp(undefined, '--context', 'c-m-east')).to.eql([0, true]);

    const { status, stderr } = await runCli(['run', '--no-watch', './op'], place);
    expect([status, /last ran on c-m-east/.test(stderr)]).to.eql([0, true]);
  });
});
