import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Duplex, PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setImmediate as turn } from 'node:timers/promises';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { type Frame, frameReader, frameWriter, MAX_FRAME_BYTES } from '../../../src/kube/spdy/frames.js';
import { headerWriter } from '../../../src/kube/spdy/headers.js';
import { SpdySession } from '../../../src/kube/spdy/session.js';

const SEEDED = { seed: 1, numRuns: 300 };
const id = fc.integer({ min: 1, max: 6 });
const isLast = fc.boolean();
const headers = fc
  .dictionary(fc.stringMatching(/^[a-z]{1,12}$/), fc.string())
  .map((each) => new Map(Object.entries(each)));
const bytes = fc.uint8Array({ minLength: 1 }).map((each) => Buffer.from(each));
const plain = { noNullPrototype: true };
const frames = fc.array<Frame>(
  fc.oneof(
    fc.record({ type: fc.constant('data' as const), id, bytes, isLast }, plain),
    fc.record({ type: fc.constantFrom('open' as const, 'reply' as const), id, headers, isLast }, plain),
    fc.record({ type: fc.constantFrom('reset' as const, 'ping' as const, 'goodbye' as const), id }, plain),
  ),
);
const wireOf = (all: Frame[]) => Buffer.concat(all.map(frameWriter()));

/** Frames as they compare, however their data was cut. */
const byteWise = (all: Frame[]) =>
  all.flatMap((frame): unknown[] =>
    frame.type === 'data'
      ? [...[...frame.bytes].map((byte) => [frame.id, byte]), ...(frame.isLast ? [[frame.id, 'end']] : [])]
      : [frame],
  );

function connected(accept: (stream: Duplex, given: ReadonlyMap<string, string>) => void) {
  const [up, down] = [new PassThrough(), new PassThrough()];
  const near = Duplex.from({ readable: down, writable: up });
  SpdySession.serve(Duplex.from({ readable: up, writable: down }), accept);
  return { client: new SpdySession(near), near };
}

describe('SPDY', () => {
  it("has the protocol's dictionary, by its checksum", () => {
    expect(headerWriter()(new Map()).readUInt32BE(2)).to.equal(0xe3c6a7c2);
  });

  it('reads what it writes, wherever the bytes are cut', () => {
    const property = fc.property(frames, fc.array(fc.integer({ min: 1, max: 40 })), (sent, cuts) => {
      const heard: Frame[] = [];
      const read = frameReader((frame) => heard.push(frame));
      let rest = wireOf(sent);
      for (const size of [...cuts, Infinity]) {
        read(rest.subarray(0, size));
        rest = rest.subarray(size);
      }
      expect(byteWise(heard)).to.deep.equal(byteWise(sent));
    });
    fc.assert(property, SEEDED);
  });

  it('takes damaged and senseless frames without a throw, and leaves no stream open', async () => {
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 });
    const property = fc.asyncProperty(frames, damage, async (sent, changes) => {
      const wire = wireOf(sent);
      for (const [at, byte] of changes) wire[at % wire.length] = byte;
      const connection = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
      const streams: Duplex[] = [];
      SpdySession.serve(connection, (stream) => streams.push(stream.pipe(stream)));
      connection.push(wire);
      connection.push(null);
      await once(connection, 'close');
      await turn();
      return streams.every(({ destroyed }) => destroyed);
    });
    await fc.assert(property, SEEDED);
  });

  it('refuses a header block that unpacks to more than 64 KiB', () => {
    const wire = wireOf([
      { type: 'open', id: 1, isLast: false, headers: new Map([['a', 'x'.repeat(2 ** 20)]]) },
    ]);
    expect(() => frameReader(() => {})(wire)).to.throw(RangeError);
  });

  it('carries streams side by side, with a write that is larger than a frame', async () => {
    const { client } = connected((stream, given) => {
      stream.write(given.get('name'));
      stream.pipe(stream);
    });
    const sent = [randomBytes(MAX_FRAME_BYTES + 5), randomBytes(10)];
    const echoes = await Promise.all(
      sent.map((each, at) => buffer(client.open(new Map([['name', `${at}`]])).end(each))),
    );
    for (const [at, echo] of echoes.entries())
      expect(echo.equals(Buffer.concat([Buffer.from(`${at}`), sent[at]!]))).to.equal(true);
  });

  it('ends a stream that the peer resets after its last bytes, but not one whose connection is lost', async () => {
    const { client, near } = connected((stream, given) => {
      if (given.size > 0) stream.write('last words', () => stream.destroy());
    });
    const [reset, cut] = [client.open(new Map([['reset', '']])), client.open(new Map()).resume()];
    expect(String(await buffer(reset))).to.equal('last words');
    near.destroy();
    await once(cut, 'close');
    expect(cut.readableEnded).to.equal(false);
  });

  it('holds the sender back while a stream is not read', async () => {
    let far: Duplex | undefined;
    const stream = connected((accepted) => (far = accepted)).client.open(new Map());
    for (let count = 0; count < 128; count++) stream.write(Buffer.alloc(65_536));
    for (let count = 0; count < 300; count++) await turn();
    expect(far!.readableLength).to.be.within(2 ** 20, 2 ** 21);
    stream.end();
    expect(await buffer(far!)).to.have.lengthOf(2 ** 23);
  });
});
