import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { decodeLease, leasePath } from '../../../src/kube/lease.js';
import { PROTOBUF } from '../../../src/kube/protobuf.js';
import { direct, newNamespace } from '../../support/sandbox.js';

describe('decoding a Lease', () => {
  const spec = {
    holderIdentity: 'läptop_1',
    leaseDurationSeconds: 137,
    acquireTime: '2030-01-01T00:00:00.000001Z',
    renewTime: '2030-01-02T03:04:05.678999Z',
    leaseTransitions: 3,
  };
  let protobuf: Buffer;
  let json: Buffer;

  before(async () => {
    const [namespace, east] = [await newNamespace(), direct('c-m-east')];
    await east.create(leasePath(namespace, ''), { metadata: { name: 'lock' }, spec });
    protobuf = await buffer(
      await east.open('GET', leasePath(namespace, 'lock'), undefined, { accept: PROTOBUF }),
    );
    json = await buffer(await east.open('GET', leasePath(namespace, 'lock')));
  });

  it("gives the same for the server's protobuf and JSON", () => {
    const [fromProtobuf, fromJson] = [
      decodeLease(protobuf, PROTOBUF)!,
      decodeLease(json, 'application/json')!,
    ];
    expect([fromProtobuf.spec, fromJson.spec]).to.eql([spec, spec]);
    expect(fromProtobuf.metadata).to.have.all.keys('name', 'namespace', 'resourceVersion');
    expect(fromJson.metadata).to.include(fromProtobuf.metadata);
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
        return lease === undefined || typeof lease.spec.holderIdentity === 'string';
      }),
      { seed: 4925, numRuns: 1000 },
    );
  });
});
