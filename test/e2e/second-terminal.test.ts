import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { projectFolder } from '../../src/cli/config-search.js';
import { startProxy } from '../../src/index.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { failureOf, listenForTest } from '../support/far-end.js';
import { runCli, startCli } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { scriptedCluster } from '../support/proxied.js';
import { openWindow } from '../support/shell.js';

describe('a second kdevproxy in the same folder', () => {
  async function serving(files: Record<string, string>) {
    const place = { cwd: tempFolder(files), env: { KUBECONFIG: (await scriptedCluster()).kubeconfig } };
    const serve = async () => {
      const started = startCli(['serve', '-p', '0'], place);
      await started.waitFor(/Starting to serve/);
      return started;
    };
    const read = () => readFileSync(join(place.cwd, 'dev.json'), 'utf8');
    return { place, serve, read, first: await serve() };
  }

  it("leaves a live proxy's file alone, even a suspended one's, and replaces a killed one's", async () => {
    const { place, serve, read, first } = await serving({ 'kdevproxy.yaml': 'writeKubeconfig: dev.json' });
    const before = read();
    first.child.kill('SIGSTOP');
    afterTest(() => first.child.kill('SIGCONT'));
    for (const args of [
      ['serve', '-p0'],
      ['sandbox', '--write-kubeconfig=dev.json'],
    ]) {
      const { status, stderr } = await runCli(args, place);
      expect([status, read()]).to.eql([2, before]);
      expect(stderr).to.include(`in use by another kdevproxy (pid ${first.child.pid})`);
    }
    await first.stop('SIGKILL');
    await serve();
    expect(read()).not.to.equal(before);
  });

  it('runs a one-off command without the files and ports that the first has', async () => {
    const yaml = 'writeKubeconfig: dev.json\nrbacOut: role.yaml\nrecord: calls.jsonl';
    const { place, read } = await serving({ 'kdevproxy.yaml': yaml });
    const before = read();
    expect(await runCli(['run', '--', 'echo', 'ran'], place)).to.include({ status: 0, stdout: 'ran\n' });
    expect([read(), existsSync(join(place.cwd, 'role.yaml'))]).to.eql([before, false]);
  });

  it('replaces a file of 0.1.0, whatever has its port now', async () => {
    const file = join(tempFolder(), 'dev.json');
    const server = `http://127.0.0.1:${await listenForTest(createServer())}`;
    const logins = ['44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a'];
    writeFileSync(
      file,
      JSON.stringify({
        clusters: [{ name: 'dev', cluster: { server } }],
        users: [{ name: 'dev', user: {} }],
        contexts: [{ name: 'dev', context: { cluster: 'dev', user: 'dev' } }],
        extensions: [{ name: 'kdevproxy', extension: { formatVersion: 1, entries: ['dev'], logins } }],
      }),
    );
    closeAfterTest(
      await startProxy({ kubeconfig: (await scriptedCluster()).kubeconfig, writeKubeconfig: file }),
    );
    expect(readFileSync(file, 'utf8')).not.to.include(server);
  });

  it('lets one program use the file again, on the same port too, once it has closed the proxy', async () => {
    const { kubeconfig } = await scriptedCluster();
    const options = { kubeconfig, writeKubeconfig: join(tempFolder(), 'dev.json') };
    const first = closeAfterTest(await startProxy(options));
    expect((await failureOf(startProxy(options))).message).to.include('in use');
    await first.close();
    closeAfterTest(await startProxy({ ...options, port: Number(new URL(first.cluster().url).port) }));
  });

  it('joins the sandbox that runs there, with or without a written kubeconfig', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const op = `#!/bin/sh\n"${kubectl}" create configmap first\nexec sleep 120`;
    const cwd = tempFolder({ 'kdevproxy.yaml': 'sandbox: true\nwriteKubeconfig: dev.json', op });
    const env = { KUBECACHEDIR: tempFolder() };
    const [first, second] = [openWindow(this, { cwd, env }), openWindow(this, { cwd, env })];
    // Without the link in the cache, only the written kubeconfig leads there.
    const elsewhere = { cwd, env: { ...env, XDG_CACHE_HOME: tempFolder() } };
    first.run('run ./op');
    await first.waitFor(/configmap\/first created/);
    const before = readFileSync(join(cwd, 'dev.json'), 'utf8');

    second.run(`run -- "${kubectl}" get configmap first -o name`);
    await second.waitFor(/joining the sandbox[^]*configmap\/first[^]*status=0/);
    expect((await runCli(['run', '--', kubectl, 'get', 'configmap', 'first'], elsewhere)).status).to.equal(0);
    expect(readFileSync(join(cwd, 'dev.json'), 'utf8')).to.equal(before);

    const [, server] = await first.waitFor(/cluster c-m-sandbox at (\S+),/);
    expect((await runCli(['doctor'], { cwd, env })).stdout).to.include(server);
    expect((await runCli(['clusters'], { cwd, env })).stderr).to.include('joining the sandbox');

    writeFileSync(join(cwd, 'kdevproxy.yaml'), 'sandbox: true');
    second.run(`run --read-only -- "${kubectl}" delete configmap first`);
    await second.waitFor(/joining the sandbox[^]*joining the sandbox[^]*read-only[^]*status=1/);
    first.press('q');
    await first.waitFor(/status=0/);
  });

  it("gives the file's settings to the first operator on a bare sandbox, and lets a restarted command join", async () => {
    const place = {
      cwd: tempFolder({
        'kdevproxy.yaml': 'sandbox: true\ninspect: true',
        op: '#!/bin/sh\necho ran\nexec sleep 120',
      }),
    };
    await startCli(['sandbox'], place).waitFor(/Ctrl-C stops/);
    async function start(...args: string[]) {
      const started = startCli(['run', ...args], place);
      const [log] = await started.waitFor(/joining the sandbox[^]*started the/);
      return { started, hasPage: /http:\/\/127\.0\.0\.1/.test(log) };
    }
    const first = await start('./op');
    const second = await start('--watch', 'op', '--', './op');
    await first.started.stop('SIGINT');
    const third = await start('./op');
    expect([first, second, third].map(({ hasPage }) => hasPage)).to.eql([true, false, true]);
  });

  it('does not take all of a home folder with a stray package.json for one project', () => {
    const home = tempFolder({ 'package.json': '{}', 'a/op': '', 'b/go.mod': '', 'b/cmd/op': '' });
    const before = homedir();
    process.env['HOME'] = home;
    afterTest(() => (process.env['HOME'] = before));
    const projects = ['a/op', 'b/cmd/op'].map((path) => projectFolder(join(home, path), undefined));
    expect(projects).to.eql([join(home, 'a'), join(home, 'b')]);
  });

  it('joins the sandbox of a command that was typed in another window', async function () {
    const kubectl = needProgram(this, 'kubectl');
    const op = `#!/bin/sh\n"${kubectl}" create configmap first\nread _`;
    const place = {
      cwd: tempFolder({ 'kdevproxy.yaml': 'sandbox: true', op }),
      env: { KUBECACHEDIR: tempFolder() },
    };
    const first = openWindow(this, place);
    first.run('run -- ./op');
    await first.waitFor(/configmap\/first created/);
    const second = await runCli(['run', '--', kubectl, 'get', 'configmap', 'first', '-o', 'name'], place);
    expect(second).to.include({ status: 0, stdout: 'configmap/first\n' });
    first.press('\n');
    await first.waitFor(/status=0/);
  });
});
