import { loadAll, type LoadOptions, YAMLException } from 'js-yaml';
import { type FileKind, pastLimit, readTextFile } from './text.js';
import { aliasExpander, MAX_DEPTH, ValueMistake } from './yaml-aliases.js';
import { invalidYaml, TOO_DEEP } from './yaml-mistakes.js';
import { SCHEMAS } from './yaml-schemas.js';

export interface YamlFileKind extends FileKind {
  /** kubectl lets the last of two equal keys win. Our own files treat them as a mistake. */
  readonly allowDuplicateKeys?: boolean;
  /** Later documents are left out, and so are their mistakes. */
  readonly firstDocumentOnly?: boolean;
  /** For each document. A quote, a comma, a bracket and a line end each count as a word too. */
  readonly maxWords?: number;
  /** How plain scalars are read. YAML 1.2's `core` by default. With `failsafe` each is text, also an empty one. */
  readonly schema?: keyof typeof SCHEMAS;
}

/** The library's own words can quote the text. */
const PLAIN_WORDS: readonly (readonly [RegExp, string])[] = [
  [/^duplicated mapping key/, 'duplicate key'],
  [/^tab characters/, 'tab as indent'],
  [/^bad indentation/, 'wrong indentation, or a value with ": " that needs quotes,'],
  [/^unidentified alias/, 'an alias (*name) without an anchor'],
  [/^unknown escape|^expected hexadecimal/, 'a backslash between double quotes that is not doubled'],
  [/^the stream contains non-printable|^null byte|^expected valid JSON char/, 'a control character'],
  [/^cannot resolve|^unacceptable node|^undeclared tag|^tag /, 'a tag (!name) that does not fit its value'],
  [/^/, 'a missing quote, colon, comma or bracket'],
];

const lineAt = (text: string, offset: number) => text.slice(0, offset).split('\n').length;

/** Counting takes a moment, where parsing millions of words takes many seconds. */
function checkWordCount(text: string, path: string, kind: YamlFileKind): void {
  const { maxWords = Infinity } = kind;
  if (text.length <= maxWords) return;
  const word = /[^\s,"'[\]{}]+|[\n,"'[\]{}]/g;
  for (let count = 1; word.test(text); count++) {
    if (count <= maxWords) continue;
    const limit = `${maxWords.toLocaleString('en')} words, signs and lines`;
    throw pastLimit(path, kind, `has more than the limit of ${limit} in one document`);
  }
}

/** Like kubectl, it cuts at `---` before it parses. Comments and directives on top stay with the first part. */
function* partsOf(text: string): Generator<readonly [start: number, end: number]> {
  const firstContent = text.search(/^(?!%)[ \t]*[^\s#]/m);
  let start = 0;
  for (const { index } of text.matchAll(/(?<=\n)---(?=\s|$)/g)) {
    if (index <= firstContent) continue;
    yield [start, index];
    start = index;
  }
  yield [start, text.length];
}

/** One value for each document; an empty document is `null`. Errors give a position and never quote the text. */
export function* yamlValues(source: string, path: string, kind: YamlFileKind): Generator<unknown, void> {
  const text = source.replace(/\r\n?/g, '\n');
  const expand = aliasExpander(text.length, kind.schema);
  const options: LoadOptions & { maxDepth: number } = {
    schema: SCHEMAS[kind.schema ?? 'core'],
    json: kind.allowDuplicateKeys ?? false,
    maxDepth: MAX_DEPTH,
  };

  function parse(start: number, end: number): unknown[] {
    try {
      return loadAll(text.slice(start, end), null, options).map(expand);
    } catch (error) {
      if (error instanceof ValueMistake)
        throw invalidYaml(text, path, kind, { reason: error.message, line: lineAt(text, end - 1) });
      if (!(error instanceof YAMLException)) throw error;
      if (error.reason.includes('maxDepth')) throw pastLimit(path, kind, TOO_DEEP);
      const reason = PLAIN_WORDS.find(([pattern]) => pattern.test(error.reason))![1];
      const { position, column } = error.mark;
      // A missing colon or an open quote shows only at the start of a later line, or at the end.
      const isLate = error.reason.includes('multiline key') || error.reason.includes('unexpected end');
      const at = isLate ? text.slice(0, start + position - column).trimEnd().length : start + position;
      const line = lineAt(text, at);
      throw invalidYaml(text, path, kind, { reason, line, column: at - text.lastIndexOf('\n', at - 1) });
    }
  }

  for (const [start, end] of partsOf(text)) {
    checkWordCount(text.slice(start, end), path, kind);
    yield* parse(start, end);
    if (kind.firstDocumentOnly) return;
  }
}

export function parseYaml(text: string, path: string, kind: YamlFileKind): unknown[] {
  return [...yamlValues(text, path, kind)];
}

const BODY: YamlFileKind = {
  noun: 'request',
  code: 'INVALID_FILE',
  maxBytes: Infinity,
  firstDocumentOnly: true,
  schema: 'kubectl',
};

/** A request's YAML or JSON, as the API server reads it. Strict validation refuses a key that is there twice. */
export function parseYamlBody(body: Buffer, isStrict = false): unknown {
  // YAML 1.1 has more line breaks than the parser knows. U+0085 becomes a line feed; the others have no equal.
  const text = new TextDecoder('utf-8', { fatal: true }).decode(body).replaceAll('\x85', '\n');
  if (/[\u2028\u2029]/.test(text)) throw new Error('it has U+2028 or U+2029 without an escape');
  return parseYaml(text, 'body', { ...BODY, allowDuplicateKeys: !isStrict })[0];
}

export async function readYamlFile(path: string, kind: YamlFileKind): Promise<unknown[]> {
  return parseYaml(await readTextFile(path, kind), path, kind);
}
