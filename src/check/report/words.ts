import { placeOf } from '../trial.js';
import type { CheckReport, Difference, Finding } from './report.js';

const MAX_DIFFERENCES = 8;
const MAX_ALIKE = 3;

export const RETRY_IS_MISSING = 'A restart of the operator mends it, so a retry is missing.';

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export const inTime = (seconds: number): string =>
  seconds < 100 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;

export function subjectOf(difference: Difference): string {
  const { kind, name, cluster } = difference;
  if (kind === 'operator' || kind === 'step') return `the ${kind}${name && ` ${JSON.stringify(name)}`}`;
  return `${kind} ${placeOf(difference)}${cluster ? ` in ${cluster}` : ''}`;
}

export const valueOf = (value: unknown): string => (value === undefined ? 'absent' : JSON.stringify(value));

export function describeDifference(difference: Difference): string {
  const { path, expected, got } = difference;
  const subject = subjectOf(difference);
  if (path === undefined) return `${subject}: ${String(got)} (a clean run: ${String(expected)})`;
  if (typeof got === 'string' && got === expected) return `${subject}: ${path} differs ${got}`;
  return `${subject}: ${path} is ${valueOf(got)} (a clean run: ${valueOf(expected)})`;
}

export const whatWasDone = (
  { step, description }: Pick<Finding, 'step' | 'description'>,
  steps: readonly string[],
): string => `In step ${step} (${steps[step - 1]}), ${description}.`;

function some(lines: readonly string[], most: number): string[] {
  return lines.length > most + 1 ? [...lines.slice(0, most), `and ${lines.length - most} more`] : [...lines];
}

/** `command` is the check's own command line, to which `--replay` is added. */
export function describeFinding(
  finding: Finding,
  steps: readonly string[],
  replayOf: (id: string) => string,
): string[] {
  const { id, pattern, step, seenInStep, quietSeconds, isMendedByRestart, differences, alike } = finding;
  const when = seenInStep === step ? 'Afterwards' : `After step ${seenInStep} (${steps[seenInStep - 1]})`;
  const indented = (lines: readonly string[]) => lines.map((line) => `    ${line}`);
  const others = alike.map((each) => `step ${each.step}: ${each.description}`);
  return [
    `${pattern}: ${whatWasDone(finding, steps)}`,
    `  ${when}${quietSeconds ? `, and still after ${inTime(quietSeconds)} of quiet` : ''}:`,
    ...indented(some(differences.map(describeDifference), MAX_DIFFERENCES)),
    ...(isMendedByRestart ? [`  ${RETRY_IS_MISSING}`] : []),
    ...(others.length > 0 ? ['  The same happened in:', ...indented(some(others, MAX_ALIKE))] : []),
    `  Replay: ${replayOf(id)}`,
  ];
}

export function summaryOf({ trials, inconclusive, skipped, findings, seconds }: CheckReport): string {
  const parts = [
    findings.length > 0
      ? counted(findings.length, 'finding')
      : trials > inconclusive
        ? 'no finding'
        : 'nothing could be judged',
    ` in ${counted(trials, 'trial')} (${inTime(seconds)})`,
    inconclusive > 0 ? `; ${inconclusive} inconclusive` : '',
    skipped > 0 ? `; ${skipped} left out` : '',
  ];
  return parts.join('');
}
