import type { ErrorCode, LineCounter, YAMLError } from 'yaml';

/** What copying from a page or a chat leaves in a line. */
const LEFTOVERS: readonly (readonly [RegExp, string])[] = [
  [/^\s*(```|~~~)/, 'a Markdown code fence'],
  [/^\s*(\/\/|\/\*)/, 'a comment that does not start with #'],
  [/[\u00a0\u2007\u202f\u3000]/, 'a non-breaking or wide space instead of a plain one'],
];

const PLAIN_WORDS: Partial<Record<ErrorCode, string>> = {
  BAD_INDENT: 'wrong indentation or an unclosed bracket',
  BLOCK_AS_IMPLICIT_KEY: 'wrong indentation, or a value with ": " that needs quotes,',
  MISSING_CHAR: 'a missing quote, colon, comma or bracket',
  MULTILINE_IMPLICIT_KEY: 'a key without ": " after it',
};

/** Says what is wrong and where. The library's message can quote a token, so it is not used. */
export function describeMistake({ code, pos }: YAMLError, text: string, lines: LineCounter): string {
  const { line, col } = lines.linePos(pos[0]);
  const content = text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]);
  const leftover = LEFTOVERS.find(([pattern]) => pattern.test(content))?.[1];
  if (leftover) return `line ${line} has ${leftover}`;
  return `${PLAIN_WORDS[code] ?? code.toLowerCase().replaceAll('_', ' ')} at line ${line}, column ${col}`;
}
