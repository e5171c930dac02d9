interface Assignment {
  readonly line: number;
  readonly name: string;
  readonly value: string;
}

const SKIPPED = /\s+|#[^\r\n]*/y;
const NAME = /(?:export[^\S\r\n]+(?![\s=]))?([^=\r\n]*)=/y;
const REST_OF_LINE = /[^\r\n]*/y;
const END_OF_VALUE = /[^\S\r\n]*(?=[\r\n]|$)|[^\S\r\n]+#[^\r\n]*/y;
const OPENING_QUOTE = /[^\S\r\n]*(?=["'`])/y;
/** Not a shell's way, in which they would run a command, but that of dotenv. */
const BACKQUOTED = /`([^`]*)`/y;
/** A shell would drop its quotes, unless they are escaped for one. */
const JSON_AHEAD = /(?=[[{](?![^"\r\n]*\\"))/y;
/** One piece of a shell's word. Nobody means a backslash before a letter to be dropped, as in `C:\new`. */
const PIECE =
  /'(?<single>[^']*)'|"(?<double>[^"\\]*(?:\\[^][^"\\]*)*)"|\\(?<escaped>\W)|(?<bare>[^\s'"\\]+)/y;

/** A shell would keep `\n`, but that is how env files put a PEM on one line. */
const IN_DOUBLE_QUOTES = /\\(r\\n|[n"\\$`\n])/g;
const MEANINGS: Readonly<Record<string, string>> = { n: '\n', 'r\\n': '\r\n', '\n': '' };

const BAD_QUOTE = 'has a quote that is not closed, or text after the closing quote';
const BAD_CONTINUATION = 'ends in a backslash, so its value needs quotes';

class Scanner {
  at = 0;

  constructor(readonly text: string) {}

  take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.text);
    if (match) this.at = pattern.lastIndex;
    return match;
  }
}

/** The value as a shell reads it, if it is one word. Only a value that opens with a quote has quoted line ends. */
function word(scanner: Scanner, opensWithQuote: boolean): string | undefined {
  let value = '';
  for (let piece = scanner.take(PIECE); piece; piece = scanner.take(PIECE)) {
    const { single, double, escaped, bare = '' } = piece.groups!;
    if (!opensWithQuote && /[\r\n]/.test(single ?? double ?? '')) return undefined;
    const unescaped = double?.replace(IN_DOUBLE_QUOTES, (_, sign: string) => MEANINGS[sign] ?? sign);
    value += single ?? unescaped ?? escaped?.replace('\n', '') ?? bare;
  }
  return scanner.take(END_OF_VALUE) ? value : undefined;
}

function quotedValue(scanner: Scanner): string | undefined {
  if (scanner.text[scanner.at] !== '`') return word(scanner, true);
  const quoted = scanner.take(BACKQUOTED)?.[1];
  return scanner.take(END_OF_VALUE) ? quoted : undefined;
}

function bareValue(scanner: Scanner): string | undefined {
  const start = scanner.at;
  const value = scanner.take(JSON_AHEAD) ? undefined : word(scanner, false);
  if (value !== undefined) return value;
  const reached = scanner.at;
  scanner.at = start;
  const [rest] = scanner.take(REST_OF_LINE)!;
  if (rest.endsWith('\\') && reached > scanner.at) return undefined;
  // A shell would refuse or mangle this, and other readers of env files take it as it stands.
  return rest.replace(/\s#.*/s, '').trim();
}

/** Reads `NAME=value` lines with a shell's quoting, and expands nothing. A fault quotes none of the text. */
export function* scanEnvFile(
  content: string,
  refuse: (line: number, fault: string) => Error,
): Generator<Assignment> {
  // In a file with Unix line ends, a carriage return between quotes is part of the value.
  const scanner = new Scanner(/^[^\n]*\r/.test(content) ? content.replace(/\r\n?/g, '\n') : content);
  const { text } = scanner;
  let line = 1;
  let counted = 0;
  while (scanner.at < text.length) {
    if (scanner.take(SKIPPED)) continue;
    line += text.slice(counted, scanner.at).split('\n').length - 1;
    counted = scanner.at;
    const name = scanner.take(NAME)?.[1];
    if (name === undefined) throw refuse(line, 'has no "="');
    const isQuoted = scanner.take(OPENING_QUOTE) !== null;
    const value = isQuoted ? quotedValue(scanner) : bareValue(scanner);
    if (value === undefined) throw refuse(line, isQuoted ? BAD_QUOTE : BAD_CONTINUATION);
    yield { line, name, value };
  }
}
