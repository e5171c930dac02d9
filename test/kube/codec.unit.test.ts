import { PassThrough, Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import * as fc from 'fast-check';
import type { WatchEvent } from '../../src/kube/codec/codec.js';
import { json } from '../../src/kube/codec/json.js';
import { protobuf } from '../../src/kube/codec/protobuf.js';
import { overhearWatch, readWatch } from '../../src/kube/codec/watch.js';
import { membersOf, withValueAt } from '../../src/kube/json-parts.js';
import { textFrameHead } from '../../src/kube/websocket.js';

const SEEDED = { seed: 5, numRuns: 40 };
const NONE = Buffer.alloc(0);

const FORMS = {
  plain: (frames: Buffer[]) => Buffer.concat(frames),
  gzipped: (frames: Buffer[]) => gzipSync(Buffer.concat(frames)),
  'gzipped event by event': (frames: Buffer[]) => Buffer.concat(frames.map((frame) => gzipSync(frame))),
  'over WebSocket': (frames: Buffer[]) =>
    Buffer.concat(frames.flatMap((frame) => [textFrameHead(frame.length), frame])),
};

describe('the watch codec', () => {
  for (const codec of [json, protobuf]) {
    for (const [form, encode] of Object.entries(FORMS)) {
      if (codec === protobuf && form === 'over WebSocket') continue;
      it(`reads and overhears ${codec.mediaType}, ${form}, however it is cut`, async () => {
        const objects = fc.array(fc.json({ maxDepth: 2 }), { minLength: 1, maxLength: 5 });
        const property = fc.asyncProperty(objects, fc.integer({ min: 1, max: 60 }), async (texts, size) => {
          const sent = texts.map((text) => {
            const object = Buffer.from(text);
            return { type: 'ADDED', object, frame: Buffer.concat(codec.writeEvent('ADDED', [object])) };
          });
          const bytes = encode(sent.map(({ frame }) => frame));
          const stream = new PassThrough({ objectMode: true });
          for (let at = 0; at < bytes.length; at += size) stream.write(bytes.subarray(at, at + size));
          const headers = [
            'Content-Type',
            codec.mediaType,
            ...(form.startsWith('gzip') ? ['Content-Encoding', 'gzip'] : []),
          ];
          const watch =
            form === 'over WebSocket' ? { headers, body: NONE, tunnel: stream } : { headers, body: stream };
          stream.end();

          const heard: WatchEvent[] = [];
          const hearing = new Promise((resolve, reject) =>
            overhearWatch(watch, (event) => heard.push(event) === sent.length && resolve(heard), reject),
          );
          expect(await Readable.from(readWatch(watch)).toArray()).to.eql(sent);
          expect(await hearing).to.eql(sent);
        });
        await fc.assert(property, SEEDED);
      });
    }
  }

  it('stops at bytes that make no sense, and at an event with no end', () => {
    for (const body of [Buffer.from('<html>\n{"type":"ADDED","object":{}}\n'), Buffer.alloc(33 * 2 ** 20)]) {
      const said: unknown[] = [];
      overhearWatch({ headers: [], body }, said.push.bind(said), () => said.push('lost'));
      expect(said).to.eql(['lost']);
    }
  });
});

describe('the JSON scanner', () => {
  const object = fc.dictionary(fc.string(), fc.jsonValue());
  const indent = fc.constantFrom('', '\t', '  ');

  it('finds the members that JSON.parse does', () => {
    const property = fc.property(object, indent, (value, space) => {
      const text = ` ${JSON.stringify(value, null, space)}\n`;
      const members = [...membersOf(Buffer.from(text))].map(([name, part]) => [
        name,
        JSON.parse(String(part)),
      ]);
      expect(members).to.eql(Object.entries(JSON.parse(text)));
    });
    fc.assert(property, { ...SEEDED, numRuns: 300 });
  });

  for (const [before, after] of [
    ['{}', '{"a":{"b":1}}'],
    ['{ "n": 9007199254740993 }', '{"a":{"b":1}, "n": 9007199254740993 }'],
    ['{"a": null }', '{"a": {"b":1} }'],
    ['{"a":{"b":2},"\\u0061":{"b":3}}', '{"a":{"b":2},"\\u0061":{"b":1}}'],
  ] as const) {
    it(`sets a.b in ${before}`, () =>
      expect(String(withValueAt(Buffer.from(before), ['a', 'b'], 1))).to.equal(after));
  }
});
