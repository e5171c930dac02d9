import { buffer } from 'node:stream/consumers';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { objectName } from '../../src/kube/object-name.js';
import { PROTOBUF, WireMessage } from '../../src/kube/protobuf.js';
import { direct } from '../support/sandbox.js';

describe('protobuf messages', () => {
  it('keep every other field exactly when one is replaced', () => {
    const field = fc.tuple(
      fc.integer({ min: 2, max: 3000 }),
      fc.oneof(fc.bigInt(0n, 2n ** 64n - 1n), fc.uint8Array()),
    );
    const property = fc.property(fc.array(field), fc.string(), (fields, text) => {
      const writer = new BinaryWriter();
      for (const [number, value] of fields) {
        if (typeof value === 'bigint') writer.tag(number, WireType.Varint).uint64(value);
        else writer.tag(number, WireType.LengthDelimited).bytes(value);
      }
      const bytes = Buffer.from(writer.finish());
      const changed = WireMessage.parse(bytes).append(1, 'old').with(1, text).toBytes();
      expect(changed.subarray(0, bytes.length).equals(bytes)).to.equal(true);
      expect(
        WireMessage.parse(changed)
          .all(1)
          .map((value) => Buffer.from(value).toString()),
      ).to.deep.equal([text]);
    });
    fc.assert(property, { seed: 3, numRuns: 300 });
  });

  it('either parse whole or throw, whatever the bytes', () => {
    const property = fc.property(fc.uint8Array({ maxLength: 12 }), (bytes) => {
      let message: WireMessage;
      try {
        message = WireMessage.parse(bytes);
      } catch {
        return true;
      }
      return message.toBytes().equals(bytes);
    });
    fc.assert(property, { seed: 3, numRuns: 5000 });
  });

  it('give the name of an object from the real server', async () => {
    const answer = await direct('c-m-east').open('GET', '/api/v1/namespaces/kube-system', undefined, {
      accept: PROTOBUF,
    });
    expect(objectName({ headers: answer.rawHeaders }, await buffer(answer))).to.equal('kube-system');
  });
});
