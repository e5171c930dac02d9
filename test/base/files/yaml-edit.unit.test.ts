import { expect } from 'chai';
import * as fc from 'fast-check';
import { stringify } from 'yaml';
import { repeatedKeys, setInYaml, type YamlPath } from '../../../src/base/files/yaml-edit.js';
import { parseYaml, type YamlFileKind } from '../../../src/base/files/yaml.js';

const KIND: YamlFileKind = { noun: 'file', code: 'INVALID_FILE', maxBytes: 0, allowDuplicateKeys: true };
const set = (text: string, path: YamlPath, value = 'v') => setInYaml(text, path, value, 'f', KIND);

describe('editing YAML in place', () => {
  for (const [before, path, after] of [
    ['', 'a.b', 'a:\n  b: v\n'],
    ['# only', 'a', '# only\na: v\n'],
    ['---\n# only\n', 'a', '---\n# only\na: v\n'],
    ['# top\nx: 1 # why', 'a.b', '# top\nx: 1 # why\na:\n  b: v\n'],
    ['x: 1\r\n# end\r\n---\r\n', 'a', 'x: 1\r\n# end\r\na: v\r\n---\r\n'],
    ['  x: 1\n', 'a', '  x: 1\n  a: v\n'],
    ['a: old # keep\nx: 1\n', 'a', 'a: "v" # keep\nx: 1\n'],
    ['a:\n# next\nx: 1\n', 'a.b.c', 'a:\n  b:\n    c: v\n# next\nx: 1\n'],
    ['a: {}\n', 'a.b', 'a:\n  b: v\n'],
    ['a: # {\n    x: 1\n', 'a.b', 'a: # {\n    b: v\n    x: 1\n'],
    ['{}', 'a.b', '{"a":{"b":"v"}}'],
    ['a: {x: 1}', 'a.b', 'a: {"b":"v", x: 1}'],
    ['a: 1\na: 2\n', 'a', 'a: 1\na: "v"\n'],
    [
      'a:\n  x: "p\\\nq"#c\n  y: [\n1,\n]\n  b: old\n',
      'a.b',
      'a:\n  x: "p\\\nq"#c\n  y: [\n1,\n]\n  b: "v"\n',
    ],
  ] as const) {
    it(`sets ${path} in ${JSON.stringify(before)}`, () =>
      expect(set(before, path.split('.'))).to.equal(after));
  }

  it('keeps every other value, in any style', () => {
    const word = fc.constantFrom('a', 'b', 'no', '1', 'x: y', 'p\nq', '#', '{');
    const mapping = fc.dictionary(word, fc.option(fc.oneof(word, fc.array(word))), { noNullPrototype: true });
    const style = fc.constantFrom<(value: object) => string>(
      (value) => JSON.stringify(value),
      (value) => JSON.stringify(value, null, 2),
      (value) => stringify(value, { nullStr: '', indentSeq: false }),
      (value) => stringify(value, { indent: 4 }).replaceAll('\n', '\r\n'),
      (value) => stringify(value, { defaultStringType: 'BLOCK_FOLDED', defaultKeyType: 'PLAIN' }),
    );
    const property = fc.property(mapping, mapping, word, word, style, (one, other, key, value, write) => {
      const text = set(write({ list: [one, { other }], last: 1 }), ['list', 1, 'other', key], value);
      const list = [one, { other: { ...other, [key]: value } }];
      expect(parseYaml(text, 'f', KIND)).to.eql([{ list, last: 1 }]);
    });
    fc.assert(property, { seed: 5, numRuns: 400 });
  });

  it('refuses to edit through an alias', () => {
    expect(() => set('x: &x {c: 1}\na: *x\n', ['a', 'b'])).to.throw('a.b in f cannot be updated in place');
  });

  it('finds keys that are given twice', () => {
    const text = 'a: 1\nenv: {A: 1, A: 2}\nlist:\n- b: 1\n  b: 2\n- b: 3\n"a": 2\n';
    expect(repeatedKeys(text)).to.eql([['env', 'A'], ['list', 'b'], ['a']]);
  });
});
