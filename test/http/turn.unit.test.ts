import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import { pacer } from '../../src/http/turn.js';

describe('a pacer', () => {
  it('lets a burst pass in order, some in each turn of the event loop', async () => {
    const pace = pacer(3);
    const passed: number[] = [];
    for (const call of Array(8).keys()) void pace().then(() => passed.push(call));
    await Promise.resolve();
    const groups = [passed.splice(0)];
    while (groups.length < 3) groups.push(await nextTurn().then(() => passed.splice(0)));
    expect(groups).to.deep.equal([
      [0, 1, 2],
      [3, 4, 5],
      [6, 7],
    ]);
  });
});
