import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  realpathSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { finishRun, runArgs, startRun } from '../../runner/support.js';
import { afterTest, tempFolder } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';
import { CLI, isRunning, run } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { sharedSandbox, uidOf } from '../../support/sandbox.js';
import { newDeployment } from './support.js';

const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const RESOLVER = '/etc/resolv.conf';
const UNPRIVILEGED = ['--dev-bind', '/', '/', '--unshare-user', '--uid', '1234', '--cap-drop', 'ALL'];
const IN_CLUSTER = `
import { KubeConfig, CoreV1Api } from '${import.meta.resolve('@kubernetes/client-node')}';
const config = new KubeConfig();
config.loadFromCluster();
const { metadata } = await config.makeApiClient(CoreV1Api).readNamespace({ name: 'kube-system' });
console.log(metadata.uid, config.contexts[0].namespace, process.cwd(), process.getuid());
`;

/** A PATH with these programs alone. */
function pathWith(programs: Record<string, string>, scripts: Record<string, string> = {}): string {
  const folder = tempFolder(scripts);
  for (const [name, path] of Object.entries(programs)) symlinkSync(path, join(folder, name));
  return folder;
}

describe('--in-pod', () => {
  describe('with bubblewrap', () => {
    let bwrap: string;
    before(function () {
      bwrap = needProgram(this, 'bwrap');
    });

    it('leads in-cluster configuration to the cluster, for a user who is not root', async () => {
      const cwd = tempFolder({ 'client.mjs': IN_CLUSTER });
      const args = await runArgs(['--in-pod', '-n', 'mine', '--', 'node', 'client.mjs']);
      const { stdout, stderr } = await run(bwrap, [...UNPRIVILEGED, CLI, ...args], { cwd });
      expect(stdout, stderr).to.equal(`${await uidOf('c-m-east')} mine ${cwd} 1234\n`);
    });

    it('adds a mount point to a folder of thousands of entries, as /tmp can be, and shares the others', async () => {
      const crowd = Object.fromEntries(Array.from({ length: 3200 }, (_, at) => [`file${at}`, '']));
      const folder = tempFolder({ ...crowd, 'project/here': '', 'other/there': '' });
      const { deployment } = await newDeployment({
        container: { volumeMounts: [{ name: 'new', mountPath: `${folder}/new/place` }] },
        pod: { volumes: [{ name: 'new', emptyDir: {} }] },
      });
      const script = 'ls .. | wc -l; pwd -P; touch ../new/place/mine ../other/shared';
      const args = await runArgs(['--deployment', deployment, '--', 'sh', '-c', script]);
      const { stdout, stderr } = await run(bwrap, [...UNPRIVILEGED, CLI, ...args], {
        cwd: join(folder, 'project'),
      });
      expect(stdout, stderr).to.equal(`3203\n${folder}/project\n`);
      expect([readdirSync(folder).length, existsSync(join(folder, 'other/shared'))]).to.eql([3202, true]);
    });

    it('adds a mount point to a folder that the user may not list, as /root is', async () => {
      const closed = tempFolder();
      chmodSync(closed, 0);
      afterTest(() => chmodSync(closed, 0o700));
      const { deployment, namespace } = await newDeployment({
        container: { volumeMounts: [{ name: 'new', mountPath: `${closed}/.aws` }] },
        pod: { volumes: [{ name: 'new', emptyDir: {} }] },
      });
      const script = `ls -A '${closed}'; cat ${ACCOUNT}/namespace`;
      const args = await runArgs(['--deployment', deployment, '--', 'sh', '-c', script]);
      const { stdout, stderr } = await run(bwrap, [...UNPRIVILEGED, CLI, ...args]);
      expect(stdout, stderr).to.equal(`.aws\n${namespace}`);
    });

    it('lets no volume hide the name servers, which systemd keeps under /run', async function () {
      if (!existsSync(RESOLVER)) this.skip();
      const folder = dirname(realpathSync(RESOLVER));
      const deployed = await newDeployment({
        container: { volumeMounts: [{ name: 'new', mountPath: folder }] },
        pod: { volumes: [{ name: 'new', configMap: { name: 'settings' } }] },
      });
      await deployed.addConfigMap('settings', { added: 'added\n' });
      const args = ['--deployment', deployed.deployment, '--', 'cat', join(folder, 'added'), RESOLVER];
      const { stdout, stderr } = await finishRun(args);
      expect(stdout, stderr).to.equal(`added\n${readFileSync(RESOLVER, 'utf8')}`);
    });

    it("gives the proxy's token and not the cluster's, and passes on the exit status, from any path", async () => {
      const cwd = tempFolder({ 'a=b c/operator': `#!/bin/sh\ncat ${ACCOUNT}/token "$KUBECONFIG"; exit 7\n` });
      const { status, stdout } = await finishRun(['--in-pod', '--', './a=b c/operator'], { cwd });
      const [, token, kubeconfig] = /^([^{]+)([^]*)/.exec(stdout)!;
      expect([status, JSON.parse(kubeconfig).users[0].user.token]).to.eql([7, token]);
      expect(stdout).not.to.include((await sharedSandbox()).token);
    });

    it('lets the operator, under its own pid, stop in its own time', async () => {
      const operator = `#!/bin/sh\ntrap 'sleep 0.2; echo stopped; exit' TERM\necho "pid $$"\nwhile sleep 0.05 & wait; do :; done\n`;
      const running = await startRun(['--in-pod', './operator'], { cwd: tempFolder({ operator }) });
      const [, pid] = await running.waitFor(/^pid (\d+)/m);
      await running.waitFor(new RegExp(`started the operator \\(pid ${pid}\\)`));
      expect(await running.stop()).to.include({ status: 0, stdout: `pid ${pid}\nstopped\n` });
    });

    it('keeps the files private, and after SIGKILL leaves neither them nor the operator', async () => {
      const operator = '#!/bin/sh\necho "ready $$ $KDEVPROXY_ROOT"\nexec sleep 60\n';
      const running = await startRun(['--in-pod', './operator'], { cwd: tempFolder({ operator }) });
      const [, pid, root] = await running.waitFor(/^ready (\d+) (.+)/m);
      expect([
        statSync(dirname(root)).mode & 0o777,
        readFileSync(`${root}${ACCOUNT}/namespace`, 'utf8'),
      ]).to.eql([0o700, 'default']);
      await running.stop('SIGKILL');
      await eventually(() => !existsSync(root) && !isRunning(pid));
    });
  });

  it("leads a Deployment's paths to the files, and needs none for an election, if bubblewrap is missing", async () => {
    const certs = '/tmp/k8s-webhook-server/serving-certs';
    const deployed = await newDeployment({
      container: {
        args: ['--leader-elect', '--config=/etc/op/level', '--url=http://host/etc/op/level'],
        env: [{ name: 'LEVEL_FILE', value: '/etc/op/level' }],
        volumeMounts: ['/etc/op', certs].map((mountPath) => ({ name: 'settings', mountPath })),
      },
      pod: { volumes: [{ name: 'settings', configMap: { name: 'settings' } }] },
    });
    await deployed.addConfigMap('settings', { level: 'debug\n' });
    const operator = `#!/bin/sh
      /bin/cat "\${1#*=}" "$LEVEL_FILE" "$TMPDIR/k8s-webhook-server/serving-certs/level"
      echo "$# $2 \${KUBERNETES_SERVICE_HOST-unset}"`;
    const { stdout, stderr } = await finishRun(
      ['--no-watch', '--deployment', deployed.deployment, './operator'],
      {
        cwd: tempFolder({ operator }),
        env: { PATH: pathWith({ node: process.execPath }) },
      },
    );
    expect(stdout, stderr).to.equal('debug\ndebug\ndebug\n2 --url=http://host/etc/op/level unset\n');
  });

  const FORBIDDEN = '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2\nexit 1\n';
  for (const [title, scripts, reason] of [
    ['is missing', {}, /bubblewrap (is not installed|needs Linux)/],
    ['is forbidden', { bwrap: FORBIDDEN, nsenter: FORBIDDEN }, /uid map: Permission denied/],
  ] as const) {
    it(`has the files under KDEVPROXY_ROOT, and says so in one line, if bubblewrap ${title}`, async () => {
      const PATH = pathWith({ node: process.execPath }, scripts);
      const script = `/bin/cat "$KDEVPROXY_ROOT${ACCOUNT}/namespace"`;
      const { stdout, stderr } = await finishRun(['--in-pod', '--', '/bin/sh', '-c', script], {
        env: { PATH },
      });
      const lines = stderr.split('\n').filter((line) => line.includes('KDEVPROXY_ROOT'));
      expect([stdout, lines.length], stderr).to.eql(['default', 1]);
      expect(lines[0]).to.match(reason).and.include('In-cluster configuration');
    });
  }
});
