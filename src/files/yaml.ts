import { Composer, type CST, type Document, Lexer, LineCounter, Parser, type SchemaOptions } from 'yaml';
import { KdevproxyError } from '../base/errors.js';
import { isTolerated, lenientLexer } from './lenient-yaml.js';
import { type FileKind, readTextFile } from './text.js';
import { describeMistake } from './yaml-mistakes.js';

const MAX_DEPTH = 200;

export interface YamlFileKind extends FileKind {
  /** kubectl lets the last of two equal keys win. Our own files treat them as a mistake. */
  readonly allowDuplicateKeys?: boolean;
  /** Later documents are left out, and so are their mistakes. */
  readonly firstDocumentOnly?: boolean;
  /** Takes the breaches of YAML's layout rules that kubectl takes. */
  readonly lenient?: boolean;
  /** A quote, a comma, a bracket and a line end each count as a word too. */
  readonly maxWords?: number;
  readonly schema?: SchemaOptions['schema'];
}

function invalid(path: string, kind: FileKind, reason: string): KdevproxyError {
  return new KdevproxyError(kind.code, `the ${kind.noun} ${path} is not valid YAML or JSON: ${reason}`, {
    hint: 'Correct the file and try again.',
  });
}

function pastLimit(path: string, kind: YamlFileKind, problem: string): KdevproxyError {
  return new KdevproxyError(kind.code, `the ${kind.noun} ${path} ${problem}`, {
    hint: 'Check that it is the right file.',
  });
}

/** Counting takes a moment, where parsing millions of words takes minutes. */
function checkWordCount(text: string, path: string, kind: YamlFileKind): void {
  const { maxWords = Infinity } = kind;
  if (text.length <= maxWords) return;
  const word = /[^\s,"'[\]{}]+|[\n,"'[\]{}]/g;
  for (let count = 1; word.test(text); count++) {
    if (count > maxWords) {
      throw pastLimit(
        path,
        kind,
        `has more than the limit of ${maxWords.toLocaleString('en')} words, signs and lines`,
      );
    }
  }
}

function* boundedTokens(
  text: string,
  path: string,
  kind: YamlFileKind,
  lines: LineCounter,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of (kind.lenient ? lenientLexer() : new Lexer()).lex(text)) {
    yield* parser.next(lexeme);
    if (parser.stack.length > MAX_DEPTH) {
      throw pastLimit(path, kind, `is nested deeper than the limit of ${MAX_DEPTH} levels`);
    }
  }
  yield* parser.end();
}

/** Documents with their comments, for editing. Errors give a position and never quote the text. */
export function parseYamlDocuments(source: string, path: string, kind: YamlFileKind): Document.Parsed[] {
  // A lone carriage return is a line break in YAML, but not to the library.
  const text = source.replace(/\r(?!\n)/g, '\n');
  checkWordCount(text, path, kind);
  const lines = new LineCounter();
  const composer = new Composer({
    uniqueKeys: !kind.allowDuplicateKeys,
    merge: true,
    logLevel: 'silent',
    ...(kind.schema && { schema: kind.schema }),
  });
  const documents = [...composer.compose(boundedTokens(text, path, kind, lines), true, text.length)];
  if (kind.firstDocumentOnly) documents.splice(1);
  const error = documents
    .flatMap(({ errors }) => errors)
    .find((each) => !(kind.lenient && isTolerated(each, text)));
  if (error) throw invalid(path, kind, describeMistake(error, text, lines));
  return documents;
}

/** One value for each document; an empty document is `null`. */
export function valuesOf(documents: readonly Document[], path: string, kind: YamlFileKind): unknown[] {
  return documents.map((document): unknown => {
    try {
      return document.toJS({ maxAliasCount: 10_000 });
    } catch {
      throw invalid(path, kind, 'an alias (*name) is undefined, or aliases expand too far');
    }
  });
}

export function parseYaml(text: string, path: string, kind: YamlFileKind): unknown[] {
  return valuesOf(parseYamlDocuments(text, path, kind), path, kind);
}

export async function readYamlFile(path: string, kind: YamlFileKind): Promise<unknown[]> {
  return parseYaml(await readTextFile(path, kind), path, kind);
}
