import { expect } from 'chai';
import { htmlOf } from '../../src/check/report/html.js';
import { junitOf } from '../../src/check/report/junit.js';
import { type CheckReport, hasPassed } from '../../src/check/report/report.js';
import { hideInCommand } from '../../src/check/scenario.js';

const MARKUP = '<script>"&\u001B';
const trigger = {
  verb: 'create',
  resource: 'jobs',
  namespace: 'a',
  name: 'b',
  group: '',
  subresource: '',
  cluster: 'c',
};
const trial = { id: 'crash-1', pattern: 'crash', step: 1, trigger, description: MARKUP } as const;
const EMPTY: CheckReport = {
  version: 1,
  trials: 0,
  skipped: 0,
  inconclusive: 0,
  findings: [],
  steps: [MARKUP],
  results: [],
  seconds: 1,
};
const FAILED: CheckReport = {
  ...EMPTY,
  trials: 1,
  results: [{ ...trial, outcome: 'failed', seconds: 1 }],
  findings: [
    {
      ...trial,
      seenInStep: 1,
      alike: [],
      differences: [{ kind: 'Job', namespace: 'a', name: 'b', path: MARKUP, expected: MARKUP, got: 1 }],
      writes: { clean: [['both', 'clean only']], faulty: [['both', `! ${MARKUP}`]] },
    },
  ],
};

describe('check: reports', () => {
  for (const render of [htmlOf, junitOf]) {
    it(`${render.name} keeps text as text`, () => {
      const text = render(FAILED, () => MARKUP);
      expect(text).to.contain('&#60;script&#62;').and.not.to.contain('<script');
      expect(text).not.to.contain('\u001B');
    });
  }

  it('the page sets the clean run beside the faulty one', () => {
    expect(htmlOf(FAILED, String))
      .to.contain('<tr><td>both</td><td>both</td></tr>')
      .and.to.contain('<td class="clean">clean only</td><td></td>');
  });

  it('JUnit has a failure for a finding, and an error if nothing was judged', () => {
    expect(junitOf(FAILED, String)).to.contain('failures="1" errors="0"').and.to.contain('<failure ');
    expect(junitOf(EMPTY, String)).to.contain('failures="0" errors="1"').and.to.contain('<error ');
  });

  it('passes only if some trial held and none failed', () => {
    const reports = [
      EMPTY,
      FAILED,
      { ...EMPTY, trials: 2, inconclusive: 2 },
      { ...EMPTY, trials: 2, inconclusive: 1 },
    ];
    expect(reports.map(hasPassed)).to.eql([false, false, false, true]);
  });

  it("hides a Secret's values in a step", () => {
    expect(hideInCommand('kubectl create secret generic a --from-literal=x=hunter2')).not.to.contain(
      'hunter2',
    );
  });
});
