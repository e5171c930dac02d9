import { loadAll } from 'js-yaml';
import { Composer, type CST, type Document, type ErrorCode, Lexer, LineCounter, Parser, visit } from 'yaml';
import { pastLimit } from './text.js';
import { MAX_DEPTH } from './yaml-aliases.js';
import { invalidYaml, notValid, TOO_DEEP } from './yaml-mistakes.js';
import { SCHEMAS } from './yaml-schemas.js';
import type { YamlFileKind } from './yaml.js';

/** The library searches the whole document for each one. */
const MAX_ALIASES = 200;

const PLAIN_WORDS: Partial<Record<ErrorCode, string>> = {
  BAD_INDENT: 'wrong indentation or an unclosed bracket',
  BLOCK_AS_IMPLICIT_KEY: 'wrong indentation, or a value with ": " that needs quotes,',
  MISSING_CHAR: 'a missing quote, colon, comma or bracket',
  MULTILINE_IMPLICIT_KEY: 'a key without ": " after it',
};

/** Joins each line that has too little indentation to the one above, with spaces, so that no position moves. */
function withoutShortMargins(text: string): string {
  const starts = new Set<number>();
  try {
    loadAll(text, null, {
      schema: SCHEMAS.failsafe,
      json: true,
      onWarning: ({ mark }) => void starts.add(mark.position - mark.column),
    });
  } catch {
    // The caller's own parse names the mistake.
  }
  return text.replace(/\r?\n/g, (end, at: number) =>
    starts.has(at + end.length) ? ' '.repeat(end.length) : end,
  );
}

function* boundedTokens(
  text: string,
  path: string,
  kind: YamlFileKind,
  lines: LineCounter,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // `stack` is in the library's typings only. Without it, a megabyte of `[` takes 800 MB to refuse.
    if (parser.stack.length > MAX_DEPTH) throw pastLimit(path, kind, TOO_DEEP);
  }
  yield* parser.end();
}

/** Documents with their comments and positions, for editing. To read values, `parseYaml` is many times faster. */
export function parseYamlDocuments(source: string, path: string, kind: YamlFileKind): Document.Parsed[] {
  // A lone carriage return is a line break in YAML, but not to the library.
  const given = source.replace(/\r(?!\n)/g, '\n');
  const text = kind.lenient ? withoutShortMargins(given) : given;
  const lines = new LineCounter();
  const composer = new Composer({
    uniqueKeys: !kind.allowDuplicateKeys,
    merge: true,
    logLevel: 'silent',
    schema: kind.schema === 'failsafe' ? 'failsafe' : 'core',
  });
  const documents = [...composer.compose(boundedTokens(text, path, kind, lines), true, text.length)];
  if (kind.firstDocumentOnly) documents.splice(1);
  // kubectl takes a comment that touches the closing quote or bracket before it.
  const error = documents
    .flatMap(({ errors }) => errors)
    .find(({ pos: [at] }) => !(kind.lenient && /^["'\]}]#$/.test(text.slice(at - 1, at + 1))));
  if (!error) return documents;
  const { line, col: column } = lines.linePos(error.pos[0]);
  const reason = PLAIN_WORDS[error.code] ?? error.code.toLowerCase().replaceAll('_', ' ');
  throw invalidYaml(text, path, kind, { reason, line, column });
}

/** One value for each document; an empty document is `null`. */
export function valuesOf(documents: readonly Document[], path: string, kind: YamlFileKind): unknown[] {
  let aliases = 0;
  for (const document of documents) visit(document, { Alias: () => void (aliases += 1) });
  if (aliases > MAX_ALIASES) throw pastLimit(path, kind, `has more than the limit of ${MAX_ALIASES} aliases`);
  try {
    return documents.map((document): unknown => document.toJS({ maxAliasCount: 10_000 }));
  } catch {
    throw notValid(path, kind, 'an alias (*name) is undefined, or aliases expand too far');
  }
}
