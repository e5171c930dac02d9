// From outside, an operator that will try again in five minutes looks like one that never will. Its source tells.
import { extname } from 'node:path';
import { EXAMPLES, Tree } from '../project/survey/tree.js';

/** A longer wait is a resync, which no user would sit out. */
const MAX_WAIT_MS = 600_000;
const SOURCE = /^(?!test_|zz_|.*(?:_test|\.test|\.spec|Test)\.).*\.(?:go|rs|py|[cm]?[jt]s|java|kt|cs)$/;
const COMMENT = /^\s*(?:\/\/|#|\/?\*)/;
const RETRY =
  /requeue|retry|back_?off|resync|reschedul|reconcil\w*(?:period|interval)|set(?:Timeout|Interval)|sleep|\btimer\b|\b(?:delay|interval)\s*=/i;
const STATUS_CODES = /status_?(?:code|force)|\bcodes\b/i;
/** Its two words are a name and a type, in either order. */
const ASSIGNED =
  /^\s*(?:(?:const|let|va[lr]|pub|export|static|final|private|protected|public)\s+)*(\w+)(?::?\s+([\w.:]+))?\s*:?=[^=]/;
const UNITS: readonly (readonly [RegExp, number])[] = [
  [/time\.Hour|from_hours|ofHours|HOURS|hours=/, 3_600_000],
  [/[Mm]inute|MINUTE|from_mins/, 60_000],
  [/[Mm]illi|MILLI|_MS\b|_ms\b|[a-z]Ms\b/, 1],
  [/[Ss]econd|SECOND|_secs/, 1000],
];
/** What a bare number means there. */
const USUAL_UNIT: Readonly<Record<string, number>> = { '.py': 1000, '.js': 1, '.ts': 1 };
/** A number or a product, but none that is compared with something, as a status code is. */
const AMOUNT = /(?<![\w.]|[=!<>]=\s*|[<>]\s*)\d[\d_]*(?:\.\d+)?(?:e\d+)?(?:\s*\*\s*\d[\d_]*)*/g;

export interface StatedWait {
  readonly ms: number;
  /** A file and a line. */
  readonly place: string;
}

/** The longest wait that a line of source may name. */
export function waitInLine(line: string, file: string): number {
  const named = UNITS.find(([words]) => words.test(line))?.[1];
  const unit = named ?? USUAL_UNIT[extname(file).replace(/^\.[cm](?=[jt]s)/, '.')] ?? 0;
  const amounts = (line.match(AMOUNT) ?? []).map((text) =>
    text.split('*').reduce((product, factor) => product * Number(factor.replaceAll('_', '')), 1),
  );
  const ms = unit * (amounts.length > 0 ? Math.max(...amounts) : Number(/time\.[A-Z]/.test(line)));
  return ms > MAX_WAIT_MS || STATUS_CODES.test(line) ? 0 : ms;
}

/** The longest wait before another try that the source names, which may be 0. Nothing if there is no source. */
export function statedWait(folders: readonly string[]): StatedWait | undefined {
  const tree = new Tree();
  const all = folders.flatMap((folder) => tree.folders(folder, (name) => EXAMPLES.test(name)));
  const files = tree.filesIn([...new Set(all)], SOURCE);
  if (files.length === 0) return undefined;
  const lines = files.flatMap((file) =>
    tree
      .text(file)
      .split('\n')
      .flatMap((text, index) =>
        // A long line is minified code or data.
        text.length > 300 || COMMENT.test(text) ? [] : [{ text, file, number: index + 1 }],
      ),
  );
  const retries = lines.filter(
    ({ text }, index) =>
      RETRY.test(text) || RETRY.test(/\S+\($/.exec(lines[index - 1]?.text ?? '')?.[0] ?? ''),
  );
  // As in `RequeueAfter: pause`.
  const names = new Set(retries.flatMap(({ text }) => text.match(/\w{4,}/g) ?? []));
  const constants = lines.filter(({ text }) =>
    ASSIGNED.exec(text)
      ?.slice(1)
      .some((word) => names.has(word)),
  );
  return [...retries, ...constants]
    .map(({ text, file, number }) => ({ ms: waitInLine(text, file), place: `${file}:${number}` }))
    .reduce((longest, each) => (each.ms > longest.ms ? each : longest), { ms: 0, place: '' });
}
