import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { decodeLease, leasePath } from '../../../src/features/leases/lease.js';
import { PROTOBUF } from '../../../src/kube/protobuf.js';
import { direct, newNamespace } from '../../support/sandbox.js';

describe('decoding a Lease', () => {
  let protobuf: Buffer;
  let json: Buffer;

  before(async () => {
    const [namespace, east] = [await newNamespace(), direct('c-m-east')];
    const spec = { holderIdentity: 'läptop_1', renewTime: '2030-01-02T03:04:05.678999Z' };
    await east.create(leasePath(namespace, ''), { metadata: { name: 'lock' }, spec });
    protobuf = await buffer(
      await east.open('GET', leasePath(namespace, 'lock'), undefined, { accept: PROTOBUF }),
    );
    json = await buffer(await east.open('GET', leasePath(namespace, 'lock')));
  });

  it("gives the same for the server's protobuf and JSON", () => {
    const expected = { name: 'lock', holder: 'läptop_1', renewedAt: Date.UTC(2030, 0, 2, 3, 4, 5, 678) };
    expect([decodeLease(protobuf, PROTOBUF), decodeLease(json, 'application/json')]).to.eql([
      expected,
      expected,
    ]);
  });

  it('gives a Lease or nothing for damaged bytes, and never throws', () => {
    fc.assert(
      fc.property(fc.nat(protobuf.length), fc.uint8Array({ maxLength: 8 }), (at, noise) => {
        const damaged = Buffer.concat([
          protobuf.subarray(0, at),
          noise,
          protobuf.subarray(at + noise.length),
        ]);
        const lease = decodeLease(damaged, PROTOBUF);
        return lease === undefined || typeof lease.holder === 'string';
      }),
      { seed: 4925, numRuns: 1000 },
    );
  });
});
