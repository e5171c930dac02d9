import { expect } from 'chai';
import { verdictOn } from '../../src/sandbox/reset/cluster.js';

/** A word for each round, with a letter for each object that differs, and `!` if a client has written. */
const roundsOf = (text: string) =>
  text.split(' ').map((word) => ({ names: word.match(/[a-z]/g) ?? [], hadClientWrites: word.includes('!') }));

describe('the verdict on a reset', () => {
  for (const [title, rounds, verdict] of [
    ['nothing differs any more', 'ab! a -', 'settled'],
    ['it is too soon to say', 'a a a a a', undefined],
    ['controllers that are behind make other Pods each time', 'a b c d e f g', undefined],
    ['controllers take the same step each time', 'ab ac ad ae af ag', 'half done'],
    ['they do so after a last write of a client', 'a! a a a a a a', 'half done'],
    ['a client may be the cause', 'a a a! a a a', undefined],
    ['a client keeps writing, under whatever name', 'a! b! c d! e! f! g!', 'contested'],
  ] as const)
    it(`is ${verdict} when ${title}`, () => expect(verdictOn(roundsOf(rounds))).to.equal(verdict));
});
