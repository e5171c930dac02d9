import { expect } from 'chai';
import * as fc from 'fast-check';

const headerText = fc.string({
  unit: fc.constantFrom('a', ' ', '\t', ':', ',', '"', '\xc3', '\xa0', '\x85', '\xff'),
});
export const anyHeaderLines = fc
  .array(headerText.map((text) => `X-Name:${text}\r\n`))
  .map((lines) => lines.join(''));
export const anyBody = fc.string({
  unit: fc.constantFrom('x', '0', '\r', '\n', '\xe9'),
  minLength: 1,
  maxLength: 40,
});

/** Each reader gives nothing for a message that it refuses, or that is not whole. */
interface Comparison {
  messages: fc.Arbitrary<Buffer>;
  readByUs: (pieces: Buffer[]) => unknown;
  readByNode: (bytes: Buffer) => Promise<unknown>;
  /** Shows that Node has read the head. */
  headField: string;
}

/** Declares the tests that hold one of our HTTP/1.1 parsers to Node's. */
export function itReadsAsNodeDoes({ messages, readByUs, readByNode, headField }: Comparison) {
  it('reads the same, however the bytes are split', async () => {
    const property = fc.asyncProperty(messages, fc.array(fc.nat()), async (bytes, cuts) => {
      const starts = [0, ...cuts.map((cut) => cut % bytes.length).toSorted((a, b) => a - b)];
      const expected = await readByNode(bytes);
      expect(expected).to.have.property(headField);
      expect(readByUs(starts.map((from, index) => bytes.subarray(from, starts[index + 1])))).to.deep.equal(
        expected,
      );
    });
    await fc.assert(property, { seed: 5, numRuns: 300 });
  });

  it('frames no damaged message in another way', async () => {
    const damage = fc.constantFrom(...Buffer.from('\r\n\0 :;1f-'));
    let compared = 0;
    const property = fc.asyncProperty(messages, fc.nat(), damage, async (bytes, at, byte) => {
      bytes[at % bytes.length] = byte;
      const [ours, nodes] = [readByUs([bytes]), await readByNode(bytes)];
      if (!ours || !nodes) return;
      compared++;
      expect(ours).to.deep.equal(nodes);
    });
    await fc.assert(property, { seed: 5, numRuns: 600 });
    expect(compared).to.be.within(100, 500);
  });
}
