import { escaped } from './markup.js';
import { type CheckReport, hasPassed, type TrialResult } from './report.js';
import { describeDifference, describeFinding, summaryOf } from './words.js';

/** A test case for each trial. */
export function junitOf(report: CheckReport, replayOf: (id: string) => string): string {
  const { findings, results, steps, seconds, problem } = report;
  function inside({ id, outcome, reason }: TrialResult): string {
    if (outcome === 'held') return '';
    const finding = findings.find((each) => [each, ...each.alike].some((trial) => trial.id === id));
    if (!finding) return `<skipped message="${escaped(reason ? `inconclusive: ${reason}` : 'left out')}"/>`;
    const text = describeFinding(finding, steps, replayOf).map(escaped).join('\n');
    return `<failure message="${escaped(describeDifference(finding.differences[0]!))}">${text}</failure>`;
  }
  const cases = results.map((result) => {
    const name = escaped(`step ${result.step}: ${result.description} (${result.id})`);
    return `<testcase classname="${result.pattern}" name="${name}" time="${result.seconds}">${inside(result)}</testcase>`;
  });
  // A check that could judge nothing must not look green.
  const isVoid = findings.length === 0 && !hasPassed(report);
  if (isVoid)
    cases.push(
      `<testcase classname="check" name="check"><error message="${escaped(problem ?? summaryOf(report))}"/></testcase>`,
    );
  const failures = results.filter(({ outcome }) => outcome === 'failed').length;
  const counts = `tests="${cases.length}" failures="${failures}" errors="${Number(isVoid)}" skipped="${report.skipped + report.inconclusive}" time="${seconds}"`;
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${counts}>`,
    `  <testsuite name="kdevproxy check" ${counts}>`,
    ...cases.map((line) => `    ${line}`),
    '  </testsuite>',
    '</testsuites>\n',
  ].join('\n');
}
