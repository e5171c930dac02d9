import { execFileSync, spawnSync } from 'node:child_process';
import { getEventListeners, once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync, watch } from 'node:fs';
import { expect } from 'chai';
import type { KdevproxyError } from '../../src/base/errors.js';
import { silentLogger } from '../../src/base/logger.js';
import { startProxy } from '../../src/index.js';
import { type SandboxOptions, startSandbox } from '../../src/session/sandbox.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { setEnv } from '../support/far-end.js';
import { isRunning, ROOT, run, start } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { jsonClient, sharedSandbox } from '../support/sandbox.js';
import { realBinaries, untilTrue } from './support.js';

const failure = (options?: SandboxOptions): Promise<KdevproxyError> =>
  startSandbox(options).then(
    (sandbox) => expect.fail(`started ${closeAfterTest(sandbox).kubeconfigPath}`),
    (error) => error,
  );

describe('startSandbox', function () {
  this.timeout(120_000);
  let real: Awaited<ReturnType<typeof realBinaries>>;
  before(async () => (real = await realBinaries()));

  /**
   * Makes the next sandboxes use a temporary folder of their own, and the real programs through
   * scripts that note their process ids and first run the given shell commands.
   */
  function observe({ etcd = '', apiServer = '' } = {}) {
    const [temporary, notes] = [tempFolder(), tempFolder()];
    const script = (first: string, path: string) =>
      `#!/bin/sh\nnotes=${notes}\nif [ $1 != --version ]; then\n: > $notes/$$\n${first}\nfi\nexec "${path}" "$@"`;
    const assets = tempFolder({
      etcd: script(etcd, real.etcd),
      'kube-apiserver': script(apiServer, real.apiServer),
    });
    const env = { KUBEBUILDER_ASSETS: assets, TMPDIR: temporary };
    const pids = () => readdirSync(notes).map(Number);
    const leftovers = () => [
      ...pids().filter(isRunning),
      ...readdirSync(temporary).filter((name) => name.startsWith('kdevproxy')),
    ];
    return {
      notes,
      pids,
      leftovers,
      env,
      useHere: () => setEnv(env),
      /** Processes that are not our children give no event when they end. */
      untilClean: () => untilTrue(() => leftovers().length === 0),
    };
  }

  function startHost(env: Record<string, string>, afterStart: string) {
    const script = `
      import { startSandbox } from './src/session/sandbox.js';
      const sandbox = await startSandbox();
      console.log('ready');
      ${afterStart}`;
    return start(process.execPath, ['--import=tsx', '--input-type=module', '-e', script], { cwd: ROOT, env });
  }

  it('runs two at once, each ready, and leaves nothing after close or abort', async () => {
    const { useHere, pids, leftovers } = observe();
    useHere();
    setEnv({ ETCD_NAME: 'set-for-another-etcd' });
    const abort = new AbortController();
    const [plain, named] = await Promise.all([
      startSandbox(),
      startSandbox({ clusters: ['c-x1'], signal: abort.signal }),
    ]);
    [plain, named].forEach(closeAfterTest);
    expect(Object.keys(plain)).to.include.members(['kubeconfigPath', 'clusters', 'close']);
    expect(statSync(plain.kubeconfigPath).mode & 0o777).to.equal(0o600);

    for (const [sandbox, id] of [
      [plain, 'c-m-sandbox'],
      [named, 'c-x1'],
    ] as const) {
      const config = JSON.parse(readFileSync(sandbox.kubeconfigPath, 'utf8'));
      expect(config['current-context']).to.equal(id);
      expect(sandbox.clusters.map(({ context }) => context)).to.deep.equal(['local', id]);
      const withoutManagement = pids().length;
      for (const [index, { context, server }] of sandbox.clusters.entries()) {
        expect(new URL(server).pathname).to.equal(`/k8s/clusters/${context}`);
        const { cluster } = config.clusters[index];
        const client = jsonClient({
          url: cluster.server,
          ca: atob(cluster['certificate-authority-data']),
          token: config.users[0].user.token,
        });
        for (const path of [
          '/api/v1/namespaces/default',
          '/apis/rbac.authorization.k8s.io/v1/clusterroles/view',
        ]) {
          expect((await client.get(path)).status).to.equal(200);
        }
      }
      expect(pids()).to.have.lengthOf(withoutManagement + 1);
    }

    const groups = execFileSync('ps', ['-o', 'pgid=', '-p', pids().filter(isRunning).join()], {
      encoding: 'utf8',
    });
    expect(groups.trim().split(/\s+/).map(Number)).to.have.lengthOf(6).and.members(pids().filter(isRunning));
    await plain[Symbol.asyncDispose]();
    expect(leftovers()).to.have.lengthOf(4);
    abort.abort();
    await untilTrue(() => !existsSync(named.kubeconfigPath));
    await named.close();
    expect(leftovers()).to.deep.equal([]);
    expect(getEventListeners(abort.signal, 'abort')).to.deep.equal([]);
  });

  it('writes a kubeconfig that kubectl takes', async function () {
    const args = ['--kubeconfig', (await sharedSandbox()).kubeconfigPath, '--cache-dir', tempFolder()];
    const { stdout } = await run(needProgram(this, 'kubectl'), [...args, 'auth', 'can-i', '*', '*']);
    expect(stdout).to.equal('yes\n');
  });

  it('tells a kubectl that blocks its thread why it cannot answer, and then serves again', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const args = [
      '--kubeconfig',
      (await sharedSandbox()).kubeconfigPath,
      '--cache-dir',
      tempFolder(),
      'get',
      'ns',
    ];
    const { status, stderr } = spawnSync('sh', ['-c', '"$@"; exit $?', 'sh', kubectl, ...args], {
      encoding: 'utf8',
      timeout: 60_000,
    });
    expect(stderr).to.include('spawnSync is blocking the thread');
    expect(status).to.equal(1);
    const meanwhile = run(kubectl, args);
    spawnSync('sleep', ['1.5']);
    expect((await meanwhile).stdout).to.include('kube-system');
  });

  it('says the same for a proxy of the library', async function () {
    const proxy = closeAfterTest(await startProxy({ kubeconfig: (await sharedSandbox()).kubeconfigPath }));
    const args = ['--kubeconfig', proxy.kubeconfigPath, '--cache-dir', tempFolder(), 'get', 'ns'];
    const { stderr } = spawnSync(needProgram(this, 'kubectl'), args, { encoding: 'utf8', timeout: 60_000 });
    expect(stderr).to.include('spawnSync is blocking the thread');
  });

  it('tries again after a taken port or an unknown feature gate, and reports a later death', async () => {
    const { useHere, pids } = observe({
      apiServer: `
        mkdir taken 2>/dev/null && echo 'listen tcp: bind: address already in use' >&2 && exit 1
        case "$*" in *WatchList*) echo 'unrecognized feature gate: WatchList' >&2; exit 1 ;; esac`,
    });
    useHere();
    const errors = new EventTarget();
    const logger = {
      ...silentLogger,
      error: (line: string) => void errors.dispatchEvent(new MessageEvent('line', { data: line })),
    };
    closeAfterTest(await startSandbox({ logger }));
    expect(pids()).to.have.lengthOf(4);
    process.kill(pids().find(isRunning)!, 'SIGKILL');
    expect((await once(errors, 'line'))[0].data).to.match(/sandbox is broken.* was killed by SIGKILL/);
  });

  for (const [name, scripts] of Object.entries({
    etcd: { etcd: 'echo first; echo the last words >&2; exit 7' },
    'kube-apiserver': { apiServer: 'mkdir once 2>/dev/null && echo the last words >&2 && exit 7' },
  })) {
    it(`quotes a failing ${name}, and leaves nothing`, async () => {
      const { useHere, leftovers } = observe(scripts);
      useHere();
      const error = await failure();
      expect(error.code).to.equal('SANDBOX_FAILED');
      expect(error.message).to.match(new RegExp(`${name}\\) exited with status 7: .*the last words`));
      expect(leftovers()).to.deep.equal([]);
    });
  }

  it('stops a start that is aborted, and leaves nothing', async () => {
    expect((await failure({ signal: AbortSignal.abort() })).code).to.equal('ABORTED');
    const { useHere, notes, pids, leftovers } = observe();
    useHere();
    const abort = new AbortController();
    closeAfterTest(watch(notes, () => pids().length === 2 && abort.abort()));
    expect((await failure({ signal: abort.signal })).code).to.equal('ABORTED');
    expect(leftovers()).to.deep.equal([]);
  });

  it('lets its host end by itself after close, and prints nothing', async () => {
    const { env, leftovers } = observe();
    expect(await startHost(env, 'await sandbox.close()').done).to.include({ status: 0, output: 'ready\n' });
    expect(leftovers()).to.deep.equal([]);
  });

  it('leaves nothing when its host is killed during the start', async () => {
    const { env, pids, untilClean } = observe({
      apiServer: '[ $(ls $notes | wc -l) = 2 ] && mkdir once && kill -KILL $PPID',
    });
    expect((await startHost(env, '').done).signal).to.equal('SIGKILL');
    expect(pids()).to.have.lengthOf(2);
    await untilClean();
  });

  it('names a temporary folder that it cannot use', async () => {
    setEnv({ TMPDIR: '/nonexistent' });
    expect((await failure()).message).to.include('in /nonexistent: no such file or directory');
  });

  it('refuses bad lists of clusters', async () => {
    const tooMany = Array.from({ length: 33 }, (_, index) => `c-${index}`);
    for (const [clusters, words] of [
      [['a/b'], 'not a cluster id'],
      [['..'], 'not a cluster id'],
      [[''], 'not a cluster id'],
      [['local'], 'management cluster'],
      [['a', 'b', 'a'], 'named twice'],
      ['c-m-east', 'must be a list'],
      [[1], 'must be a list'],
      [tooMany, 'at most 32'],
    ] as [any, string][]) {
      const error = await failure({ clusters });
      expect(error.code).to.equal('INVALID_OPTION');
      expect(error.message).to.include(words);
    }
  });
});
