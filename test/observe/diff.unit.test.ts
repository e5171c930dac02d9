import { expect } from 'chai';
import * as fc from 'fast-check';
import { showDifferences } from '../../src/observe/diffs/diff.js';
import { differencesOf } from '../../src/observe/diffs/differences.js';

const compare = (before: object, after: object, isSecret = false) =>
  showDifferences(differencesOf(before, after), isSecret);

const lines = (before: object, after: object) =>
  compare(before, after).changes.map((change) => Object.values(change).filter(Boolean).join(' '));

const named = (...names: string[]) => ({ env: names.map((name) => ({ name })) });

const ports = (...numbers: number[]) => ({ ports: numbers.map((port) => ({ port, protocol: 'TCP' })) });

describe('the diff of two objects', () => {
  const cases: [string, object, object, string[]][] = [
    [
      'a value and its type',
      { a: { b: 1 }, c: true },
      { a: { b: '1' }, d: null },
      ['a.b changed 1 "1"', 'd added null', 'c removed true'],
    ],
    [
      'bookkeeping',
      { metadata: { resourceVersion: '1', generation: 1, managedFields: [1] } },
      { metadata: { resourceVersion: '2', generation: 2, managedFields: [2] } },
      [],
    ],
    ['a key with dots', { a: { 'b.c': 1 } }, { a: { b: { c: 1 } } }, ['a.b.c added 1', 'a["b.c"] removed 1']],
    ['an inserted item', named('a', 'c'), named('a', 'b', 'c'), ['env[name=b].name added "b"']],
    [
      'an inserted argument',
      { args: ['a', 'c', 'd'] },
      { args: ['a', 'b', 'c', 'd'] },
      ['args[1] added "b"'],
    ],
    [
      'a removed and a replaced argument',
      { args: [1, 2, 3, 4] },
      { args: [2, 3, 5] },
      ['args[0] removed 1', 'args[2] changed 4 5'],
    ],
    [
      'a port before others',
      ports(80, 443),
      ports(8080, 80, 443),
      ['ports[0].port added 8080', 'ports[0].protocol added "TCP"'],
    ],
    [
      'one of two items without names that goes',
      {
        list: [
          { key: 'a', effect: 'NoSchedule' },
          { key: 'b', effect: 'NoExecute', seconds: 5 },
        ],
      },
      { list: [{ key: 'b', effect: 'NoExecute', seconds: 5 }] },
      ['list[0].key removed "a"', 'list[0].effect removed "NoSchedule"'],
    ],
    [
      'an item that changes as another comes before it',
      { list: [{ a: 1, b: 1, c: 1 }] },
      { list: [{ a: 2 }, { a: 1, b: 1, c: 3 }] },
      ['list[0].a added 2', 'list[1].c changed 1 3'],
    ],
    ['a second item of the same name', named('a'), named('a', 'a'), ['env[1].name added "a"']],
    ['a value that becomes an object', { a: 1 }, { a: { b: 1 } }, ['a.b added 1', 'a removed 1']],
    ['a new order', named('a', 'b'), named('b', 'a'), ['env (order) changed name=a, name=b name=b, name=a']],
    [
      'a condition',
      { list: [{ type: 'Ready', at: 1 }] },
      { list: [{ type: 'Ready', at: 2 }] },
      ['list[type=Ready].at changed 1 2'],
    ],
    ['the first field of an empty object', { status: {} }, { status: { a: 1 } }, ['status.a added 1']],
    ['an empty object that appears', { a: 1 }, { a: 1, status: {} }, ['status added {}']],
  ];
  for (const [title, before, after, expected] of cases)
    it(`shows ${title}`, () => expect(lines(before, after)).to.deep.equal(expected));

  it('cuts a long value down to where it differs, and counts the fields beyond its limit', () => {
    const [change] = compare(
      { a: `${'x'.repeat(1e5)}old${'y'.repeat(1e5)}` },
      { a: `${'x'.repeat(1e5)}new${'y'.repeat(1e5)}` },
    ).changes;
    expect(change!.before).to.match(/^…x{200}oldy{200}…$/);
    const many = compare({ a: Array(1000).fill(0) }, { a: Array(1000).fill(1) });
    expect([many.changes.length, many.omitted]).to.deep.equal([300, 700]);
  });

  describe('of a file', () => {
    const file = Array.from({ length: 150 }, (_, index) => `setting${index + 1} = ${'x'.repeat(40)}`);
    const changedLines = (edited: string[]) =>
      compare({ a: file.join('\n') }, { a: edited.join('\n') })
        .changes[0]!.lines!.filter(({ type }) => type !== 'same')
        .map(({ type, text }) => `${type} ${text.replace(/ = x+$/, '')}`);

    it('shows changes that lie far apart, and no others', () => {
      expect(changedLines(file.with(2, 'three').with(139, 'late'))).to.deep.equal([
        'removed setting3',
        'added three',
        'gap 132 unchanged lines',
        'removed setting140',
        'added late',
        'gap 8 unchanged lines',
      ]);
    });

    it('shows a new or removed file whole, up to 400 lines', () => {
      const shown = (before: object, after: object) => compare(before, after).changes[0]!.lines!;
      expect(shown({}, { a: file.join('\n') })).to.deep.equal(file.map((text) => ({ type: 'added', text })));
      expect(shown({ a: 'x\n'.repeat(449) }, {}).slice(399)).to.deep.equal([
        { type: 'removed', text: 'x' },
        { type: 'gap', text: '50 more lines' },
      ]);
    });

    it('shows one inserted line as one', () => {
      expect(changedLines(file.toSpliced(1, 0, 'new'))).to.deep.equal([
        'added new',
        'gap 147 unchanged lines',
      ]);
    });

    it('invents no change when there are too many to search', () => {
      const long = Array.from({ length: 3000 }, (_, index) => `line ${index}`);
      const edited = long.map((line, index) => (index >= 1500 && index % 2 === 0 ? `${line}!` : line));
      const shown = compare({ a: long.join('\n') }, { a: edited.join('\n') }).changes[0]!.lines!;
      expect(shown.slice(3, 6).map(({ type, text }) => `${type} ${text}`)).to.deep.equal([
        'removed line 1500',
        'added line 1500!',
        'same line 1501',
      ]);
    });

    it('tells that a hidden value changed', () => {
      const [change] = compare({ a: 'x: 1\npassword: old' }, { a: 'x: 1\npassword: new' }).changes;
      expect(change!.lines!.map(({ type, text }) => `${type} ${text}`)).to.deep.equal([
        'same x: 1',
        'removed password: [hidden: named like a secret]',
        'added password: [hidden: named like a secret]',
      ]);
    });
  });

  it('is empty only for equal values, and shows no value of a Secret', () => {
    const property = fc.property(fc.jsonValue(), fc.jsonValue(), (a, b) => {
      expect(compare({ data: a }, { data: structuredClone(a) }).changes).to.deep.equal([]);
      expect(compare({ data: [a, 'x'] }, { data: [a, 'y'] }).changes).to.have.length(1);
      const canonical = (value: unknown) => JSON.parse(JSON.stringify(value));
      const { changes } = compare({ data: a }, { data: b }, true);
      if (changes.length === 0) expect(canonical(a)).to.deep.equal(canonical(b));
      for (const { before, after } of changes)
        expect([undefined, '{}', '[]']).to.include(before).and.include(after);
    });
    fc.assert(property, { seed: 7, numRuns: 200 });
  });
});
