import { diffArrays } from 'diff';
import { escaped } from './markup.js';
import type { CheckReport, Difference, Finding } from './report.js';
import { RETRY_IS_MISSING, subjectOf, summaryOf, valueOf, whatWasDone } from './words.js';

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
section { margin: 2rem 0; padding-top: .5rem; border-top: 2px solid #8884 }
h2 { font-size: 1.1rem }
table { width: 100%; margin: 1rem 0; border-collapse: collapse }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #8883; text-align: left; vertical-align: top; overflow-wrap: anywhere }
pre, .code td { font: 13px/1.5 ui-monospace, monospace; white-space: pre-wrap }
.code { table-layout: fixed }
.code th[colspan], pre { background: #8882 }
pre { padding: .6rem }
.clean { background: #2a42 }
.faulty, .failed { background: #e333 }
.mishap { background: #fa04; font-weight: bold }
.inconclusive, .skipped { opacity: .7 }`;

const cell = (text: string, kind = '') => `<td${kind && ` class="${kind}"`}>${escaped(text)}</td>`;
const row = (...cells: readonly string[]) => `<tr>${cells.join('')}</tr>`;
const table = (headings: readonly string[], rows: readonly string[], kind = '') =>
  `<table class="${kind}">\n${row(...headings.map((text) => `<th>${text}</th>`))}\n${rows.join('\n')}\n</table>`;

function differenceRow(difference: Difference): string {
  const { path, expected, got } = difference;
  const shown = (value: unknown) => (typeof value === 'string' ? value : valueOf(value));
  return row(
    cell(subjectOf(difference)),
    cell(path ?? ''),
    cell(shown(expected), 'clean'),
    cell(shown(got), 'faulty'),
  );
}

/** The writes of both runs, with those that they share on one line. */
function writeRows({ writes: { clean, faulty } }: Finding, steps: readonly string[]): string[] {
  return faulty.flatMap((lines, index) => [
    row(`<th colspan="2">${escaped(`Step ${index + 1}: ${steps[index]}`)}</th>`),
    ...diffArrays([...(clean[index] ?? [])], [...lines]).flatMap(({ value, added, removed }) =>
      value.map((line) => {
        if (added) return row(cell(''), cell(line, line.startsWith('!') ? 'mishap' : 'faulty'));
        return removed ? row(cell(line, 'clean'), cell('')) : row(cell(line), cell(line));
      }),
    ),
  ]);
}

function sectionOf(finding: Finding, steps: readonly string[], replay: string): string {
  const { id, pattern, seenInStep, isMendedByRestart, differences, alike } = finding;
  const others = alike.map((each) => `<li>${escaped(whatWasDone(each, steps))}</li>`).join('');
  return `<section id="${id}">
<h2>${pattern}: ${escaped(whatWasDone(finding, steps))}</h2>
${table([`After step ${seenInStep}`, 'Field', 'Clean run', 'Faulty run'], differences.map(differenceRow), 'code')}
${isMendedByRestart ? `<p>${RETRY_IS_MISSING}</p>` : ''}
${table(["The operator's writes in a clean run", 'In the faulty run'], writeRows(finding, steps), 'code')}
${others && `<p>The same happened here:</p><ul>${others}</ul>`}
<p>To replay it, also with <code>--debug</code> or <code>--inspect</code>:</p>
<pre>${escaped(replay)}</pre>
</section>`;
}

/** One file, with no script and nothing to fetch. */
export function htmlOf(report: CheckReport, replayOf: (id: string) => string): string {
  const { findings, steps, results, problem } = report;
  const trials = results.map(({ id, step, description, outcome, reason }) =>
    row(
      cell(id),
      cell(String(step)),
      cell(description),
      cell(reason ? `${outcome}: ${reason}` : outcome, outcome),
    ),
  );
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>kdevproxy check</title>
<style>${STYLE}</style>
<h1>kdevproxy check: ${escaped(summaryOf(report))}</h1>
${problem ? `<p class="failed">${escaped(problem)}</p>` : ''}
<ol>${steps.map((name) => `<li>${escaped(name)}</li>`).join('')}</ol>
${findings.map((finding) => sectionOf(finding, steps, replayOf(finding.id))).join('\n')}
<section>
<h2>All trials</h2>
${table(['Trial', 'Step', 'What was done', 'Outcome'], trials)}
</section>
</html>
`;
}
