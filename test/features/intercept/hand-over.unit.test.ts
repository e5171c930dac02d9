import { expect } from 'chai';
import * as fc from 'fast-check';
import { ClusterModel, type Fate, type Flaw, type Move } from './cluster-model.js';

const small = fc.nat(5);
const fate = fc.constantFrom<Fate>('answered', 'answered', 'lost', 'unanswered', 'late', 'late', 'refused');
const move: fc.Arbitrary<Move> = fc.oneof(
  {
    weight: 2,
    arbitrary: fc.record({ type: fc.constant('start'), isRepair: fc.boolean(), misjudges: fc.boolean() }),
  },
  {
    weight: 10,
    arbitrary: fc.record({
      type: fc.constant('act'),
      run: small,
      fate,
      times: fc.integer({ min: 1, max: 14 }),
    }),
  },
  { weight: 2, arbitrary: fc.record({ type: fc.constantFrom('quit', 'quit', 'crash'), run: small }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constantFrom('land', 'land', 'gitops'), which: small }) },
);

function histories(flaw?: Flaw) {
  const holds = (moves: Move[], isRepair: boolean) => {
    const model = new ClusterModel(flaw);
    for (const each of moves) model.play(each);
    model.settle(isRepair);
    if (!model.isAsItWas) throw new Error('something was left behind');
  };
  const property = fc.property(fc.array(move, { maxLength: 40, size: 'max' }), fc.boolean(), holds);
  return [
    property,
    { seed: 28, numRuns: Number(process.env.HISTORIES ?? 2000), endOnFailure: !!flaw },
  ] as const;
}

describe('the hand-over of Services', () => {
  it('never leads one nowhere, and the next run leaves all as it was, whatever the faults', () => {
    fc.assert(...histories());
  });

  for (const flaw of ['never looks', 'never doubts'] as const) {
    it(`would be caught if it ${flaw}`, () => {
      expect(String(fc.check(...histories(flaw)).errorInstance)).to.include('leads nowhere');
    });
  }
});
