import { expect } from 'chai';
import { ROOT, run } from '../support/processes.js';

/** Sends itself the signals, `gapMs` apart on a clock that load does not move, and prints the stop's reason. */
async function after(signals: NodeJS.Signals[], gapMs: number) {
  const script = `
    import { once } from 'node:events';
    import { stopSignal } from './src/cli/signals.ts';
    let now = 0;
    performance.now = () => now;
    const [stop, timer] = [stopSignal(), setTimeout(() => {}, 50_000)];
    for (const name of ${JSON.stringify(signals)}) {
      process.kill(process.pid, name);
      await once(process, name);
      now += ${gapMs};
    }
    clearTimeout(timer);
    process.stdout.write('stopping with ' + stop.reason);`;
  const args = ['--import=tsx', '--input-type=module', '-e', script];
  const { status, stdout } = await run(process.execPath, args, { cwd: ROOT });
  return [status, stdout];
}

describe('a signal that comes while `serve` or `sandbox` stops', () => {
  it("ends it at once, unless it is a closing window's or npm's copy of the first", async () => {
    expect(
      await Promise.all([
        after(['SIGINT', 'SIGINT'], 1000),
        after(['SIGHUP', 'SIGHUP', 'SIGHUP'], 1000),
        after(['SIGINT', 'SIGINT'], 10),
      ]),
    ).to.eql([
      [130, ''],
      [0, 'stopping with 129'],
      [0, 'stopping with 130'],
    ]);
  });
});
