import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { poll } from '../../src/base/waiting.js';
import { openSandbox } from '../../src/sandbox/open.js';
import { openState } from '../../src/sandbox/state.js';
import { startSandbox } from '../../src/session/sandbox.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { setEnv } from '../support/far-end.js';
import { keptLog } from '../support/log.js';
import { runCli, startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { jsonClient } from '../support/sandbox.js';
import { clientOf, realBinaries, untilTrue } from './support.js';

const MARKER = 'kdevproxy-state.json';
const CORE = '/api/v1/namespaces/default';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';

const failureOf = (opening: Promise<{ close(): unknown }>) =>
  opening.then(
    async (opened) => (await opened.close(), expect.fail('it was not refused')),
    (error) => error,
  );

function snapshot(folder: string) {
  const { mode, mtimeMs } = statSync(folder);
  return [mode, mtimeMs, readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'utf8')])];
}

function clientIn(kubeconfig: string, id: string) {
  const { clusters, users } = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const { server, 'certificate-authority-data': ca } = clusters.find(({ name }: any) => name === id).cluster;
  return jsonClient({ url: server, ca: atob(ca), token: users[0].user.token });
}

describe("the sandbox's state folder", function () {
  this.timeout(240_000);

  it("keeps each cluster's data under its id through SIGKILL, and refuses a second user", async function () {
    needProgram(this, 'kube-controller-manager');
    const state = join(tempFolder(), 'new', 'state');
    const first = startCli(['sandbox', '--json', '--state', state, '--cluster', 'a', '--cluster', 'b']);
    const { kubeconfig } = JSON.parse((await first.waitFor(/^\{.*\}$/m, 1, 120_000))[0]);
    for (const id of ['a', 'b'])
      await clientIn(kubeconfig, id).create(`${CORE}/configmaps`, {
        metadata: { name: 'home' },
        data: { id },
      });
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
    await clientIn(kubeconfig, 'b').create(DEPLOYMENTS, {
      metadata: { name: 'web' },
      spec: { selector: { matchLabels: labels }, template },
    });
    expect(statSync(state).mode & 0o777).to.equal(0o700);

    const second = await runCli(['sandbox', '--state', state]);
    expect(second.stderr).to.include(`in use by process ${first.child.pid}`);
    expect(second.status).to.equal(3);

    await first.stop('SIGKILL');
    const next = closeAfterTest(await openSandbox({ state, clusters: ['b'], controllers: true }));
    const api = clientOf(next, 'b');
    expect((await api.get(`${CORE}/configmaps/home`)).body.data).to.deep.equal({ id: 'b' });
    await api.until(`${DEPLOYMENTS}/web`, ({ status }) => status.availableReplicas === 1);
    await next.close();
    expect(readdirSync(state)).to.have.members(['.gitignore', MARKER, 'accounts.key', 'etcd']);
    await untilTrue(() => !existsSync(dirname(kubeconfig)));
  });

  it('takes writes again after etcd was full, at the next start and while it runs, and says so', async () => {
    const real = await realBinaries();
    const etcd = `#!/bin/sh\nETCD_QUOTA_BACKEND_BYTES=6000000 exec "${real.etcd}" "$@"`;
    setEnv({
      KUBEBUILDER_ASSETS: tempFolder({ etcd, 'kube-apiserver': `#!/bin/sh\nexec "${real.apiServer}" "$@"` }),
    });
    const { lines, logger } = keptLog();
    const state = tempFolder();
    const warnings = () => lines.filter((line) => line.includes('etcd was full')).length;
    let count = 0;
    const write = (api: ReturnType<typeof clientOf>) =>
      api.patch(`${CORE}/configmaps/large`, { data: { a: String(count++).padEnd(300_000) } });
    async function fill(api: ReturnType<typeof clientOf>): Promise<void> {
      const isFull = async () => /database space exceeded/.test((await write(api)).body.message);
      expect(await poll(isFull, { pauseMs: 0, timeoutMs: 60_000 })).to.equal(true);
    }

    const first = closeAfterTest(await openSandbox({ state, logger }));
    await clientOf(first).make(`${CORE}/configmaps`, { metadata: { name: 'large' } });
    await fill(clientOf(first));
    await untilTrue(() => warnings() > 0);
    expect((await write(clientOf(first))).status).to.equal(200);
    await fill(clientOf(first));
    await first.close();

    const next = closeAfterTest(await openSandbox({ state, logger }));
    expect((await write(clientOf(next))).status).to.equal(200);
    expect(warnings()).to.equal(2);
  });

  for (const [words, files] of Object.entries<Record<string, string>>({
    "not a sandbox's": { 'notes.txt': 'mine' },
    'has format 2': { [MARKER]: '{"format":2,"kubernetes":{}}' },
    'damaged or not ours': { [MARKER]: '{"format' },
  })) {
    it(`is refused and left untouched with "${words}"`, async () => {
      const state = tempFolder(files);
      const before = snapshot(state);
      const error = await failureOf(startSandbox({ state }));
      expect(error.code).to.equal('STATE_REFUSED');
      expect(error.message).to.include(words);
      expect(snapshot(state)).to.deep.equal(before);
    });
  }

  it('names a path that is no folder', async () => {
    const error = await failureOf(startSandbox({ state: join(tempFolder({ file: 'mine' }), 'file') }));
    expect(error.code).to.equal('INVALID_FILE');
  });

  it('takes newer programs, and then refuses the older ones', async () => {
    const programs = (kubernetes: string, etcd: string) => {
      const folder = tempFolder({ api: `#!/bin/sh\necho v${kubernetes}`, etcd: `#!/bin/sh\necho ${etcd}` });
      return { apiServer: join(folder, 'api'), etcd: join(folder, 'etcd') };
    };
    const folder = tempFolder({ '.DS_Store': '' });
    for (const binaries of [programs('1.33.4', '3.4.16'), programs('1.34.3', '3.5.21')]) {
      const state = await openState(folder, tempFolder());
      await state.admit(binaries).finally(() => state.close());
    }
    const state = closeAfterTest(await openState(folder, tempFolder()));
    expect(state.kubernetes).to.equal('1.34');
    const refusalOf = (...versions: [string, string]) => state.admit(programs(...versions)).catch(String);
    expect(await refusalOf('1.33.4', '3.5.21')).to.include('Kubernetes 1.34, which is newer than 1.33');
    expect(await refusalOf('1.34.3', '3.4.16')).to.include('etcd 3.5, which is newer than 3.4');
    expect(await refusalOf('1.34.1', '3.5.13')).to.equal(undefined);
  });

  it('goes to one of many starts at once, past the lock of a dead one whose process id is in use again', async () => {
    const [folder, ofDead] = [tempFolder(), tempFolder()];
    await openState(folder, ofDead);
    rmSync(ofDead, { recursive: true });
    const starts = await Promise.allSettled(Array.from({ length: 8 }, () => openState(folder, tempFolder())));
    const outcomes = starts.map((start) => (start.status === 'rejected' ? start.reason.code : 'opened'));
    expect(outcomes).to.have.members([...Array(7).fill('STATE_REFUSED'), 'opened']);
  });

  it('takes a version from kdevproxy.yaml as text, and lists those on offer', async () => {
    const cwd = tempFolder();
    writeFileSync(join(cwd, 'kdevproxy.yaml'), 'kubernetesVersion: 1.10\n');
    const { status, stderr } = await runCli(['sandbox'], { cwd });
    expect(stderr).to.match(/"1\.10" is not on offer[^]*1\.33, 1\.34/);
    expect(status).to.equal(2);
  });
});
