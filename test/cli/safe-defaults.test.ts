import { chownSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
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

  it("keeps an operator's guards behind a link to its folder, and when another file names it", async () => {
    const root = tempFolder(files);
    symlinkSync('op/sub', join(root, 'link'));
    expect((await cli(root, 'run', '--no-watch', 'link/op')).stderr).to.include('guards: --read-only');
    for (const yaml of ['operator: op/sub/op', 'operators: { a: { operator: op/sub/op } }']) {
      writeFileSync(join(root, 'kdevproxy.yaml'), yaml);
      const { stderr } = await cli(root, 'run', '--no-watch');
      expect(stderr).to.include('readOnly from op/kdevproxy.yaml').and.include('guards: --read-only');
    }
  });

  it("keeps the working folder's pins beside the operator's", async () => {
    const { server } = (await sharedSandbox()).clusters.find(({ context }) => context === 'c-m-east')!;
    const root = tempFolder({
      'kdevproxy.yaml': `pins: { c-m-east: { server: "${server}", uid: another } }`,
      'op/kdevproxy.yaml': 'pins: { far: { server: "https://far.test", uid: far } }',
      'op/op': ECHO,
    });
    expect(await cli(root, 'run', '--no-watch', 'op/op')).to.include({ status: 3, stdout: '' });
  });

  it('stops at a link that leads nowhere, since the guards may be behind it', async () => {
    const cwd = tempFolder({ op: ECHO });
    symlinkSync('moved.yaml', join(cwd, 'kdevproxy.yaml'));
    expect(await cli(cwd, 'run', '--', './op')).to.include({ status: 2, stdout: '' });
  });

  it('does not let `init` hide the guards of a file above, unless the new file is named', async () => {
    const cwd = join(tempFolder(files), 'op/sub');
    const { status, stderr } = await cli(cwd, 'init');
    expect([status, existsSync(join(cwd, 'kdevproxy.yaml'))]).to.eql([2, false]);
    expect(stderr).to.include('would hide readOnly in ../kdevproxy.yaml');
    expect((await cli(cwd, 'init', '--config', 'kdevproxy.yaml')).status).to.equal(0);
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

  it("do not come along with a flag's own CRDs, and are not named where they would change nothing", async () => {
    const [{ cwd, isInstalled }, other] = [projectWithCrd('installCrds: sandbox'), projectWithCrd('')];
    expect((await cli(cwd, 'run', '--', './op')).stderr).not.to.include('leaving out');
    const crds = ['--crds', join(other.cwd, 'crd.json')];
    await cli(cwd, 'run', ...crds, '--overwrite-crds', '--', './op');
    await cli(cwd, 'run', ...crds, '--install-crds', 'always', '--', './op');
    expect([await isInstalled(), await other.isInstalled()]).to.eql([false, true]);
  });

  it("do not follow -n or --deployment to another Deployment than the file's", async () => {
    const other = await newDeployment({});
    const [namespace, name] = other.deployment.split('/');
    const run = (yaml: string, ...flags: string[]) =>
      cli(tempFolder({ 'kdevproxy.yaml': yaml, op: ECHO }), 'run', '--no-watch', ...flags);
    const entry = `scaleDown: true\noperators: { a: { operator: op, deployment: ${name} } }`;
    const { stderr } = await run(entry, '-n', namespace!);
    expect(stderr)
      .to.include("leaving out the file's scaleDown")
      .and.not.match(/\bscaled\b/);

    const withLease = 'deployment: meant\nlease: theirs\ncontainer: theirs';
    const taken = await run(withLease, '--deployment', other.deployment, '--scale-down', './op');
    expect(taken.status, taken.stderr).to.equal(0);
    expect(taken.stderr).not.to.include('theirs');
  });

  it('scale down the Deployment of each of `operators` that has one', async () => {
    const [first, second] = [await newDeployment({}), await newDeployment({})];
    const cwd = tempFolder({
      'kdevproxy.yaml': `scaleDown: true\noperators:
        a: { operator: op }
        b: { operator: op, deployment: ${first.deployment} }
        c: { operator: op, deployment: ${second.deployment} }`,
      op: ECHO,
    });
    const started = startCli(['run'], await placeIn(cwd));
    for (const { deployment } of [first, second])
      await started.waitFor(new RegExp(`scaled ${deployment} from`));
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

  it("is asked about for a project's commands and tests, and a script's command does not answer for you", async function () {
    const cwd = tempFolder({ op: ECHO, 'go.mod': 'module op' });
    const kubeconfig = JSON.parse(readFileSync((await sharedSandbox()).kubeconfigPath, 'utf8'));
    const place = await placeIn(cwd, join(cwd, 'kubeconfig'));
    for (const context of ['c-m-east', 'c-m-west']) {
      writeFileSync(place.env.KUBECONFIG, JSON.stringify({ ...kubeconfig, 'current-context': context }));
      expect((await runCli(['run', '--', './op'], place)).status).to.equal(0);
    }
    for (const [args, answer, status] of [
      [['test', '--no-sandbox', './op', '--', 'true'], 'n', 3],
      [['run', '--', './op'], 'n', 3],
      [['run', '--', './op'], 'y', 0],
    ] as const) {
      const started = startOnTerminal(this, [...args], place);
      await started.waitFor(/Run on c-m-west\? \[y\/N\]/);
      started.type(`${answer}\n`);
      expect((await started.done).status).to.equal(status);
    }
    expect((await runCli(['run', '--', './op'], place)).stderr).not.to.include('last ran on');
  });
});
