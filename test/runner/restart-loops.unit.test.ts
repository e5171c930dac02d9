import { resolve } from 'node:path';
import { expect } from 'chai';
import { LoopWarner } from '../../src/runner/restart-loops.js';
import { keptLog } from '../support/log.js';

/** Each round is a start, and the files that change `afterMs` later. */
function warningsAfter(rounds: string[][], afterMs = 300): string[] {
  const { logger, warnings } = keptLog();
  let now = 0;
  const loops = new LoopWarner(logger, () => now);
  for (const names of rounds) {
    loops.started();
    now += afterMs;
    loops.changed(names.map((name) => resolve(name)));
  }
  return warnings;
}

const times = (count: number, ...names: string[]) => Array.from({ length: count }, () => names);

describe('the warning of a restart loop', () => {
  it('names a file once, also if the loop is interrupted', () => {
    expect(warningsAfter([...times(9, 'state.json'), ['main.go'], ...times(9, 'state.json')])).to.eql([
      'state.json changes after every start. If the operator writes it, pass it to --ignore.',
    ]);
  });

  it('comes once for an operator that makes a new file each time', () => {
    expect(warningsAfter(times(20).map((_, index) => [`dump-${index}`]))).to.have.length(1);
  });

  it('is not for someone who saves sources often, other files slowly, or presses r', () => {
    expect(warningsAfter(times(20, 'crd.yaml', 'main.go'))).to.eql([]);
    expect(warningsAfter(times(20, 'crd.yaml'), 20_000)).to.eql([]);
    expect(warningsAfter([...times(4, 'crd.yaml'), [], ...times(4, 'crd.yaml')])).to.eql([]);
  });
});
