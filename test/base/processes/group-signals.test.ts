import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { afterTest } from '../../support/cleanup.js';
import { ROOT } from '../../support/processes.js';

// The clock stands still unless the script moves it, so that load does not decide what is an echo.
const SCRIPT = `
  import { GroupSignals } from './src/base/processes/group-signals.ts';
  let now = 0;
  performance.now = () => now;
  process.on('SIGINT', () => {});
  const signals = new GroupSignals();
  const send = async (pid) => (process.kill(pid, 'SIGINT'), console.log(await signals.recipientOf('SIGINT')));
  const [us, group] = [process.pid, -process.pid];
  for (const pid of [us, us, group, us, us, group, group]) await send(pid);
  now += 1000;
  await send(us);
  process.kill(group, 'SIGINT');
  for (const name of ['SIGTERM', 'SIGINT']) console.log(await signals.recipientOf(name));
  await signals.close();`;

describe('the recipient of a signal', () => {
  it("is the group or us alone, and npm's copy of the group's does not count", async () => {
    const child = spawn(process.execPath, ['--import=tsx', '--input-type=module', '-e', SCRIPT], {
      cwd: ROOT,
      detached: true,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    afterTest(() => child.kill());
    const verdicts = (await text(child.stdout)).trim().split('\n');
    expect(verdicts.slice(0, -2)).to.eql(['us', 'us', 'group', 'echo', 'us', 'group', 'group', 'us']);
    expect(verdicts.slice(-2), 'when ours overtakes').to.eql(['us', 'group']);
  });
});
