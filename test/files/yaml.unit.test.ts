import { expect } from 'chai';
import * as fc from 'fast-check';
import { stringify } from 'yaml';
import { explain, KdevproxyError } from '../../src/base/errors.js';
import { parseYaml, type YamlFileKind } from '../../src/files/yaml.js';

const seeded = { seed: 3, numRuns: 300 };
const STRICT: YamlFileKind = { noun: 'file', code: 'INVALID_FILE', maxBytes: 0 };
const LENIENT = { ...STRICT, lenient: true };

function mistakeIn(text: string, kind = STRICT): string | undefined {
  try {
    parseYaml(text, 'f', kind);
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
      fc.property(values, styles, lineEnds, fc.constantFrom(STRICT, LENIENT), (value, write, end, kind) => {
        expect(parseYaml(write(value).replaceAll('\n', end), 'f', kind)).to.deep.equal([value]);
      }),
      seeded,
    );
  });

  it('takes lines between brackets at any margin when it is lenient, and goes on after them', () => {
    fc.assert(
      fc.property(values, fc.nat(6), (value, margin) => {
        const pasted = JSON.stringify(value, null, 1).replace(/\n */g, `\n${' '.repeat(margin)}`);
        expect(
          parseYaml(`a:\n  b: ${pasted}\n  c: "x\\\n${' '.repeat(margin)}y"\n  d: e\nf: g`, 'f', LENIENT),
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
      fc.property(fc.string({ unit }), fc.constantFrom(STRICT, LENIENT), (text, kind) => {
        expect(mistakeIn(text, kind) ?? '').not.to.include('s3cret');
      }),
      { ...seeded, numRuns: 2000 },
    );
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
  ] as const) {
    it(`says: ${expected}`, () => expect(mistakeIn(text, LENIENT)).to.include(expected));
  }
});
