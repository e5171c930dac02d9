import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { startWatchdog } from '../../src/processes/watchdog.js';
import { afterTest, tempFolder } from '../support/cleanup.js';
import { ROOT, start } from '../support/processes.js';

/** A shell and its child. `closed` needs both to be gone, because both hold the pipe. */
function startGroup() {
  const leader = spawn('sh', ['-c', 'cat <&3 & wait'], {
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
  });
  leader.stdout!.resume();
  afterTest(() => leader.stdio[3]!.destroy());
  return { leader, pid: leader.pid!, closed: once(leader, 'close') };
}

describe('the watchdog', () => {
  for (const [ending, code] of Object.entries({
    'is killed': "process.kill(process.pid, 'SIGKILL')",
    'gets Ctrl-C': "process.kill(process.pid, 'SIGINT')",
    'ends without closing it': '',
  })) {
    it(`kills groups and removes folders when its host ${ending}`, async () => {
      const [group, folder] = [startGroup(), tempFolder({ 'deep/file': '' })];
      const script = `
        import { startWatchdog } from './src/processes/watchdog.ts';
        const watchdog = startWatchdog();
        watchdog.guardGroup(${group.pid});
        watchdog.guardFolder(${JSON.stringify(folder)});
        ${code}`;
      await start(process.execPath, ['--import=tsx', '--input-type=module', '-e', script], { cwd: ROOT })
        .done;
      expect(await group.closed).to.deep.equal([null, 'SIGKILL']);
      while (existsSync(folder)) await sleep(20);
    });
  }

  it('spares a group that was released', async () => {
    const [kept, released] = [startGroup(), startGroup()];
    const watchdog = startWatchdog();
    const release = watchdog.guardGroup(released.pid);
    watchdog.guardGroup(kept.pid);
    release();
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
