import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { eventually } from '../support/far-end.js';
import { scriptedCluster } from '../support/proxied.js';
import { openWindow } from '../support/shell.js';

const nodeOperator = (version: string) => `console.log('up ${version} pid', process.pid, '.');
process.on('SIGTERM', () => process.exit());
setTimeout(() => {}, 120_000);`;

/** bash's SIGHUP and the kernel's may merge into one, so this adds one that surely comes apart. */
const SLOW_TO_STOP = `#!/bin/sh
trap 'sleep 0.6; kill -HUP $PPID; sleep 0.6; touch stopped; exit' TERM
echo up
sleep 120 & wait`;

describe('in a terminal window with bash', () => {
  async function windowIn(context: Mocha.Context, files: Record<string, string> = {}) {
    const cwd = tempFolder(files);
    const window = openWindow(context, { cwd, env: { KUBECONFIG: (await scriptedCluster()).kubeconfig } });
    const has = (name: string) => existsSync(join(cwd, name));
    async function statusAfterClosing() {
      await window.close();
      await eventually(() => has('status'));
      return Number(readFileSync(join(cwd, 'status'), 'utf8'));
    }
    const save = (name: string, text: string) => writeFileSync(join(cwd, name), text);
    return { ...window, has, save, statusAfterClosing };
  }

  it('closing the window stops `serve` in order', async function () {
    const window = await windowIn(this);
    window.runOutliving('serve -p 0 --no-secure --write-kubeconfig dev.json --rbac-out role.yaml');
    await window.waitFor(/Starting to serve/);
    expect(window.has('dev.json')).to.equal(true);
    expect(await window.statusAfterClosing()).to.equal(0);
    expect(['dev.json', 'role.yaml'].map(window.has)).to.eql([false, true]);
  });

  it('closing the window leaves the operator its grace period', async function () {
    const window = await windowIn(this, { op: SLOW_TO_STOP });
    window.runOutliving('run ./op');
    await window.waitFor(/^up/m);
    expect(await window.statusAfterClosing()).to.equal(0);
    expect(window.has('stopped')).to.equal(true);
  });

  it('closing the window ends a one-off command, whose status is kept', async function () {
    const window = await windowIn(this, { op: '#!/bin/sh\necho up\nexec sleep 120' });
    window.runOutliving('run -- ./op');
    await window.waitFor(/^up/m);
    expect(await window.statusAfterClosing()).to.equal(129);
  });

  it('r and q work through the restarts of a Node operator', async function () {
    const window = await windowIn(this, { 'op.js': nodeOperator('v1') });
    window.run('run op.js');
    for (const count of [1, 2, 3]) {
      await window.waitFor(/up v1/, count);
      window.press(count < 3 ? 'r' : 'q');
    }
    await window.waitFor(/status=0/);
  });

  it('q works after a build has put the terminal in line mode', async function () {
    const window = await windowIn(this, { 'op.js': nodeOperator('v1') });
    window.run(`run --build 'stty sane <&2' op.js`);
    await window.waitFor(/up v1/);
    window.press('q');
    await window.waitFor(/status=0/);
  });

  it('q ends the first build', async function () {
    const window = await windowIn(this, { 'op.js': nodeOperator('v1') });
    window.run(`run --build 'sleep 120' op.js`);
    await window.waitFor(/building: /);
    window.press('q');
    expect((await window.waitFor(/status=(\d+)\s/))[1]).to.equal('0');
    expect(window.seen.output).not.to.include('up v1');
  });

  it("a crash does not start a failed build's output", async function () {
    const window = await windowIn(this, { source: nodeOperator('v1') });
    window.run(`run --watch source --build 'cp source out.js; ! grep -q broken source' -- node out.js`);
    const [, pid] = await window.waitFor(/up v1 pid (\d+) /);
    window.save('source', nodeOperator('broken'));
    await window.waitFor(/previous operator keeps running/);
    process.kill(Number(pid), 'SIGKILL');
    await window.waitFor(/not restarting, because the last build failed/);
    window.save('source', nodeOperator('v2'));
    await window.waitFor(/up v2/);
    window.press('q');
    await window.waitFor(/status=0/);
    expect(window.seen.output).not.to.include('up broken');
  });
});
