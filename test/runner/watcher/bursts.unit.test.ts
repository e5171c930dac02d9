import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { Bursts } from '../../../src/runner/watcher/bursts.js';

describe('a burst of saves', () => {
  /** Timers fire in order, so after each group the short quiet is over and the long one is not. */
  async function handledAtOnce(...groups: string[][]): Promise<string[]> {
    const handled: string[] = [];
    const bursts = new Bursts({
      shortMs: 1,
      longMs: 600_000,
      isHalfSaved: (path) => path === 'emptied',
      handle: async (paths) => void handled.push(...paths),
    });
    for (const group of groups) {
      for (const path of group) bursts.add(path);
      await sleep(10);
    }
    const atOnce = [...handled];
    await bursts.flush();
    expect(handled).to.eql(groups.flat());
    return atOnce;
  }

  it('ends at once if it looks like one save', async () => {
    expect(await handledAtOnce(['a', 'b'])).to.eql(['a', 'b']);
  });

  it('waits for the long quiet if it follows another, is large, or has a file half saved', async () => {
    expect(await handledAtOnce(['a'], ['b'], ['c'])).to.eql(['a']);
    expect(await handledAtOnce('abcdefghi'.split(''))).to.eql([]);
    expect(await handledAtOnce(['a', 'emptied'])).to.eql([]);
  });
});
