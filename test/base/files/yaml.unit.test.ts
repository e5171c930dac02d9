import { expect } from 'chai';
import * as fc from 'fast-check';
import { stringify } from 'yaml';
import { explain, KdevproxyError } from '../../../src/base/errors.js';
import { parseYaml, type YamlFileKind } from '../../../src/base/files/yaml.js';

const seeded = { seed: 3, numRuns: 300 };
const STRICT: YamlFileKind = { noun: 'file', code: 'INVALID_FILE', maxBytes: 0 };

function mistakeIn(text: string): string | undefined {
  try {
    parseYaml(text, 'f', STRICT);
    return undefined;
  } catch (error) {
    expect(error).to.be.instanceOf(KdevproxyError);
    return explain(error);
  }
}

describe('reading YAML', () => {
  const values = fc.jsonValue().map((value) => JSON.parse(JSON.stringify({ outer: { value }, last: 1 })));
  const lineEnds = fc.constantFrom('\n', '\r\n', '\r');

  it('gives back any value, from any style and with any line end', () => {
    const styles = fc.constantFrom<(value: object) => string>(
      (value) => JSON.stringify(value),
      (value) => JSON.stringify(value, null, '\t'),
      (value) => stringify(value),
      (value) => stringify(value, { collectionStyle: 'flow', lineWidth: 20 }),
    );
    fc.assert(
      fc.property(values, styles, lineEnds, (value, write, end) => {
        expect(parseYaml(write(value).replaceAll('\n', end), 'f', STRICT)).to.deep.equal([value]);
      }),
      seeded,
    );
  });

  it('takes lines between brackets at any margin, and goes on after them', () => {
    fc.assert(
      fc.property(values, fc.nat(6), (value, margin) => {
        const pasted = JSON.stringify(value, null, 1).replace(/\n */g, `\n${' '.repeat(margin)}`);
        expect(
          parseYaml(`a:\n  b: ${pasted}\n  c: "x\\\n${' '.repeat(margin)}y"\n  d: e\nf: g`, 'f', STRICT),
        ).to.deep.equal([{ a: { b: value, c: 'xy', d: 'e' }, f: 'g' }]);
      }),
      seeded,
    );
  });

  it('meets any text with a value or an error of ours that quotes none of it', () => {
    const unit = fc.constantFrom(
      's3cret',
      ': ',
      '\n',
      ' ',
      '\t',
      '- ',
      '"',
      "'",
      '[',
      ']',
      '{',
      '}',
      '*',
      '&',
      '!',
      '|',
      '\\',
      '#',
      '%',
    );
    fc.assert(
      fc.property(fc.string({ unit }), (text) => {
        expect(mistakeIn(text) ?? '').not.to.include('s3cret');
      }),
      { ...seeded, numRuns: 2000 },
    );
  });

  it('passes over a tag that it does not know', () => {
    expect(parseYaml('[!a b, !a [c], !a {d: e}, !!f g, !<urn:h> i]', 'f', STRICT)).to.deep.equal([
      ['b', ['c'], { d: 'e' }, 'g', 'i'],
    ]);
  });

  for (const [text, expected] of [
    ['```yaml\na: 1\nb: 2\n```\n', 'line 1 has a Markdown code fence'],
    ['// mine\n{\n"a": 1}', 'line 1 has a comment that does not start with #'],
    ['a: 1\nb:\u00a02\nc: 3\n', 'line 2 has a non-breaking'],
    ['a: 1\nb 2\nc: 3\n', 'a missing quote, colon, comma or bracket at line 2'],
    ['a:\n\tb: 1\n', 'tab as indent at line 2'],
    ['a: [{{ .Values.a }}]\n', 'is a template'],
    ['a: |\n  {{ $value }}\nb: 1\nb: 2\n', 'duplicate key at line 4'],
    ['a: 1\na: 2\n', 'duplicate key at line 2'],
    // js-yaml documents neither its reasons nor its positions. These hold each one that we go by.
    ['a: 1\n---\nb: c: d\n', 'a value with ": " that needs quotes, at line 3, column 5'],
    ['a: *b\n', 'an alias (*name) without an anchor at line 1, column 6'],
    ['a: "C:\\dir"\n', 'a backslash between double quotes that is not doubled at line 1, column 8'],
    ['a: "C:\\Users"\n', 'a backslash between double quotes that is not doubled at line 1, column 9'],
    ['a: b\x01\n', 'a control character at line 1, column 6'],
    ['a: 1\nb: \0\n', 'a control character at line'],
    ['a: "\x01"\n', 'a control character at line 1, column 6'],
    ['a: !!int b\n', 'a tag (!name) that does not fit its value at line 1, column 11'],
    ['a: !<?> [b]\n', 'a tag (!name) that does not fit its value at line 1, column 12'],
    ['a: !b!c d\n', 'a tag (!name) that does not fit its value at line 1, column 8'],
    ['a: !b,c d\n', 'a tag (!name) that does not fit its value at line 1, column 8'],
    ['a: "b\n\n\n', 'a missing quote, colon, comma or bracket at line 1, column 6'],
  ] as const) {
    it(`says: ${expected}`, () => expect(mistakeIn(text)).to.include(expected));
  }
});
