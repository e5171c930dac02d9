import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { startWatchdog, type Watchdog } from '../../../src/base/processes/watchdog.js';
import { afterTest, tempFolder } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';
import { ROOT, start } from '../../support/processes.js';

/** A shell and its child, which both hold stdout and end when descriptor 3 is closed. */
function startGroup(watchdog: Watchdog) {
  const { child, release } = watchdog.spawn('sh', ['-c', 'cat <&3 & wait'], {
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
  });
  child.stdout!.resume();
  afterTest(() => child.stdio[3]!.destroy());
  return { leader: child, release, closed: once(child, 'close') };
}

/** Resolves only when the host and all that it started, which share its stdout, have ended. */
function runHost(code: string) {
  const script = `
    import { ChildProcess } from 'node:child_process';
    import { startWatchdog } from './src/base/processes/watchdog.ts';
    const watchdog = startWatchdog();
    const run = (line, detached) => watchdog.spawn('sh', ['-c', line], { detached, stdio: 'inherit' }).child;
    ${code}`;
  return start(process.execPath, ['--import=tsx', '--input-type=module', '-e', script], { cwd: ROOT }).done;
}

describe('the watchdog', () => {
  for (const [ending, code, signal] of [
    ['is killed', "process.kill(process.pid, 'SIGKILL')", 'SIGKILL'],
    ['gets Ctrl-C', "process.kill(process.pid, 'SIGINT')", 'SIGINT'],
    ['ends without closing it', '', null],
  ]) {
    it(`kills groups and removes folders when its host ${ending}`, async () => {
      const folder = tempFolder({ 'deep/file': '' });
      const ended = await runHost(`
        run('sleep 30 && echo survived & wait', true).unref();
        watchdog.guardFolder(${JSON.stringify(folder)});
        ${code}`);
      expect(ended).to.include({ signal, output: '' });
      await eventually(() => !existsSync(folder));
    });
  }

  for (const detached of [true, false]) {
    it(`kills a ${detached ? 'group' : 'process'} whose id its host did not live to learn`, async () => {
      const ended = await runHost(`
        const { spawn } = ChildProcess.prototype;
        ChildProcess.prototype.spawn = function (options) {
          spawn.call(this, options);
          process.kill(process.pid, 'SIGKILL');
        };
        run('sleep 30; echo survived', ${detached});`);
      expect(ended).to.include({ signal: 'SIGKILL', output: '' });
    });
  }

  it('spares a group that was released, also when it was the last to start', async () => {
    const watchdog = startWatchdog();
    const [kept, released] = [startGroup(watchdog), startGroup(watchdog)];
    released.release();
    await watchdog.close();
    expect(await kept.closed).to.deep.equal([null, 'SIGKILL']);
    released.leader.stdio[3]!.destroy();
    expect(await released.closed).to.deep.equal([0, null]);
  });

  it('removes exactly the named folder, however it is spelled', async () => {
    const parent = tempFolder();
    const names = ['a b', 'a\n', 'a\nfolder a', '*', '$(exit) `x` "\'', '\\0141', ' é1%s '];
    const generated = fc.sample(fc.string({ unit: 'binary', maxLength: 12 }), { seed: 4925, numRuns: 200 });
    const unit = fc.constantFrom('\\', '0', '1', 'c', '%', '\n', ' ', '-');
    generated.push(...fc.sample(fc.string({ unit }), { seed: 4925, numRuns: 200 }));
    // The number keeps them apart, also where the file system folds case.
    names.push(...generated.map((name, index) => `${index}_${name.replace(/[/\0\p{Cn}]/gu, '')}`));
    const watchdog = startWatchdog();
    for (const name of ['a', ...names]) mkdirSync(join(parent, name));
    for (const name of names) watchdog.guardFolder(join(parent, name));
    await watchdog.close();
    expect(readdirSync(parent)).to.deep.equal(['a']);
  });
});
