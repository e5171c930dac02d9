import { expect } from 'chai';
import * as fc from 'fast-check';
import { diff } from '../../../src/features/record/diff.js';
import { takeSnapshot } from '../../../src/features/record/snapshot.js';

const compare = (before: object, after: object, isSecret = false) =>
  diff(takeSnapshot(before, isSecret), takeSnapshot(after, isSecret));

const lines = (before: object, after: object) =>
  compare(before, after).changes.map((change) => Object.values(change).filter(Boolean).join(' '));

const named = (...names: string[]) => ({ env: names.map((name) => ({ name })) });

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
    expect(change!.before)
      .to.match(/^…x{200}oldy+…$/)
      .and.have.length.below(2010);
    const many = compare({ a: Array(1000).fill(0) }, { a: Array(1000).fill(1) });
    expect([many.changes.length, many.omitted]).to.deep.equal([300, 700]);
  });

  it('hides what looks like a secret in other objects, and still tells that it changed', () => {
    const object = (value: string) => ({
      spec: {
        adminPassword: value,
        env: [{ name: 'API_KEY', value }],
        args: [`--db-password=${value}`],
        url: `postgres://app:${value}@db/app`,
        manifest: { kind: 'Secret', data: { a: value } },
        template: { stringData: { a: value } },
        yaml: `kind: Secret\ndata:\n  a: ${value}`,
        secretRef: { kind: 'Secret', name: value.length },
      },
    });
    const { changes } = compare(object('canary'), object('canary2'));
    expect(changes).to.have.length(8);
    expect(changes.filter(({ after }) => after).map(({ path }) => path)).to.deep.equal([
      'spec.secretRef.name',
    ]);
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
