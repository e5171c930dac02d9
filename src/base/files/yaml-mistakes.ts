import { KdevproxyError } from '../errors.js';
import type { FileKind } from './text.js';
import { MAX_DEPTH } from './yaml-aliases.js';

export const TOO_DEEP = `is nested deeper than the limit of ${MAX_DEPTH} levels`;

/** What copying from a page or a chat leaves in a line. */
const LEFTOVERS: readonly (readonly [RegExp, string])[] = [
  [/^\s*(```|~~~)/, 'a Markdown code fence'],
  [/^\s*(\/\/|\/\*)/, 'a comment that does not start with #'],
  [/[\u00a0\u2007\u202f\u3000]/, 'a non-breaking or wide space instead of a plain one'],
  [/^(<{7}|>{7}) /, 'the marker of a merge conflict'],
];
/** `{{` or `{%` where a key or a value begins. */
const TEMPLATE = /(^ *|[:-] +\[?)\{[{%]/;

export interface Mistake {
  /** It quotes nothing, because the text may hold a token. */
  readonly reason: string;
  /** Counted from 1. */
  readonly line: number;
  readonly column?: number | undefined;
}

/** Says what is wrong and where. A parser stumbles some way after the cause, so earlier lines are looked at too. */
export function invalidYaml(text: string, path: string, kind: FileKind, mistake: Mistake): KdevproxyError {
  const { reason, line, column } = mistake;
  const lines = text.split('\n', line + 1);
  const place = column ? `at line ${line}, column ${column}` : `in the document that ends at line ${line}`;
  const template = lines.findIndex((content) => TEMPLATE.test(content.slice(0, 500)));
  if (template >= 0) {
    return new KdevproxyError(
      kind.code,
      `the ${kind.noun} ${path} is a template, not YAML or JSON: line ${template + 1} has {{ }} to fill in`,
      {
        // A good manifest may hold a template as text, as an alerting rule does.
        hint: `Give the folder that has Chart.yaml, or render it first, as with \`helm template\`. If it is no template, the mistake is ${reason} ${place}.`,
      },
    );
  }
  const [leftover] = [line, line - 1, 1].flatMap((number) =>
    LEFTOVERS.filter(([pattern]) => pattern.test(lines[number - 1] ?? '')).map(
      ([, name]) => `line ${number} has ${name}`,
    ),
  );
  return notValid(path, kind, leftover ?? `${reason} ${place}`);
}

function notValid(path: string, kind: FileKind, reason: string): KdevproxyError {
  return new KdevproxyError(kind.code, `the ${kind.noun} ${path} is not valid YAML or JSON: ${reason}`, {
    hint: 'Correct the file and try again.',
  });
}
