import { expect } from 'chai';
import { byCause } from '../../src/check/causes.js';

/** `symptoms` has a letter for each. */
const failed = (id: string, symptoms: string, isRightAfterRestart = false): any => ({
  trial: { id, mishap: id.split('-')[0], target: { verb: 'create', resource: id } },
  run: { isRightAfterRestart },
  symptoms: symptoms.split('').map((signature) => ({ signature, shape: signature })),
  alike: [],
});

describe('check: trials with one cause', () => {
  const cases: [string, any[], string[]][] = [
    ['a part of the same harm', [failed('crash-1', 'ab'), failed('crash-2', 'a')], ['crash-1 crash-2']],
    ['other harm', [failed('crash-1', 'a'), failed('crash-2', 'b')], ['crash-1', 'crash-2']],
    [
      'errors that end as a crash does',
      [failed('refusal-1', 'a'), failed('conflict-2', 'a'), failed('crash-3', 'a')],
      ['crash-3 refusal-1 conflict-2'],
    ],
    [
      'an error that a restart mends',
      [failed('crash-1', 'a'), failed('refusal-2', 'a', true)],
      ['crash-1', 'refusal-2'],
    ],
    ['a lag that ends as a crash does', [failed('crash-1', 'a'), failed('lag-2', 'a')], ['crash-1', 'lag-2']],
  ];
  for (const [name, given, expected] of cases) {
    it(`sorts out ${name}`, () => {
      const groups = byCause(given).map(({ trial, alike }) =>
        [trial, ...alike].map(({ id }) => id).join(' '),
      );
      expect(groups).to.eql(expected);
    });
  }
});
