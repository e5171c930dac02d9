import { expect } from 'chai';
import * as fc from 'fast-check';
import { jsonDraft } from '../../../src/features/owner/json-draft.js';
import type { Mark } from '../../../src/features/owner/mark.js';
import { protobufDraft } from '../../../src/features/owner/protobuf-draft.js';
import { parseProtobufObject, WireMessage } from '../../../src/kube/protobuf.js';

const RUNS = { seed: 61_225, numRuns: 200 };
const reference = { apiVersion: 'v1', kind: 'ConfigMap', name: 'no', uid: '1e3' };
const annotations = { 'operator-sdk/primary-resource': 'a/é', 'operator-sdk/primary-resource-type': 'Pod' };
const marks = fc.constantFrom<Mark>({ reference }, { annotations });

const awkward = fc.string({ unit: fc.constantFrom(...'"\\{}[]:, \n#é😀a'.match(/./gsu)!, 'metadata') });
const key = fc.oneof(fc.constantFrom('metadata', 'annotations', 'ownerReferences'), awkward);
const value = fc.object({
  key,
  maxDepth: 1,
  maxKeys: 3,
  values: [awkward, fc.integer(), fc.boolean(), fc.constant(null)],
});
const metadata = fc.record(
  {
    name: awkward,
    annotations: fc.option(fc.dictionary(awkward, awkward, { maxKeys: 3 })),
    ownerReferences: fc.constantFrom(null, []),
  },
  { requiredKeys: [] },
);
const objects = fc
  .record({ before: value, metadata: fc.option(metadata), after: value }, { requiredKeys: [] })
  .map((object) => JSON.parse(JSON.stringify(object)));

function withMark(object: any, mark: Mark) {
  const added =
    'reference' in mark
      ? { ownerReferences: [reference] }
      : { annotations: { ...object.metadata?.annotations, ...annotations } };
  return { ...object, metadata: { ...object.metadata, ...added } };
}

describe('marking a body', () => {
  it('adds the mark to any JSON object and changes nothing else', () => {
    const property = fc.property(objects, marks, fc.constantFrom('', '\t', '\r\n'), (object, mark, gap) => {
      const marked = jsonDraft(Buffer.from(JSON.stringify(object, null, gap)))!.marked(mark);
      expect(JSON.parse(marked.toString())).to.eql(withMark(object, mark));
    });
    fc.assert(property, RUNS);
  });

  it('keeps every other byte of JSON', () => {
    const [head, tail] = ['{"n":9223372036854775807, "m\\u0065tadata" : {', '"name":"\xff"},"n":1.50e1}'];
    const marked = jsonDraft(Buffer.from(head + tail, 'latin1'))!.marked({ reference });
    expect(marked.toString('latin1')).to.equal(
      `${head}"ownerReferences":[${JSON.stringify(reference)}],${tail}`,
    );
  });

  it('keeps every protobuf field, known or not', () => {
    const field = fc.oneof(
      fc.uint8Array({ maxLength: 100 }).map((bytes) => [0xfa, 0x07, bytes.length, ...bytes]),
      fc.constant([0xf8, 0x07, ...Array(9).fill(0xff), 0x01]),
      fc.uint8Array({ minLength: 8, maxLength: 8 }).map((bytes) => [0xf9, 0x07, ...bytes]),
      fc.uint8Array({ minLength: 4, maxLength: 4 }).map((bytes) => [0xfd, 0x07, ...bytes]),
    );
    const fields = fc.array(field).map((list) => Buffer.from(list.flat()));
    const property = fc.property(fields, fields, fields, marks, (inMetadata, inObject, inEnvelope, mark) => {
      const object = WireMessage.parse(inObject).append(1, inMetadata);
      const body = Buffer.concat([
        Buffer.from('k8s\0'),
        WireMessage.parse(inEnvelope).append(2, object).toBytes(),
      ]);
      const marked = protobufDraft(body).marked(mark);
      const stored = parseProtobufObject(marked).object;
      expect(marked.subarray(4, 4 + inEnvelope.length)).to.eql(inEnvelope);
      expect(stored.toBytes().subarray(0, inObject.length)).to.eql(inObject);
      expect(stored.message(1).toBytes().subarray(0, inMetadata.length)).to.eql(inMetadata);
      expect([protobufDraft(body).isOwned, protobufDraft(marked).isOwned]).to.eql([false, true]);
    });
    fc.assert(property, RUNS);
  });

  it('either refuses random bytes as protobuf or gives them back whole', () => {
    const property = fc.property(fc.uint8Array({ maxLength: 12 }), (bytes) => {
      let message: WireMessage;
      try {
        message = WireMessage.parse(bytes);
      } catch {
        return;
      }
      expect(message.toBytes()).to.eql(Buffer.from(bytes));
    });
    fc.assert(property, { ...RUNS, numRuns: 3000 });
  });
});
