// The frames of SPDY/3.1 that Kubernetes uses. It has no flow control, settings or priorities.
import { headerReader, headerWriter, type SpdyHeaders, words } from './headers.js';

export type Frame =
  | { readonly type: 'data'; readonly id: number; readonly bytes: Buffer; readonly isLast: boolean }
  | {
      readonly type: 'open' | 'reply';
      readonly id: number;
      readonly headers: SpdyHeaders;
      readonly isLast: boolean;
    }
  | { readonly type: 'reset' | 'ping' | 'goodbye'; readonly id: number };

/** A frame's length has 24 bits. */
export const MAX_FRAME_BYTES = 0xff_ffff;
const MAX_CONTROL_BYTES = 64 * 1024;
const HEAD_BYTES = 8;
const ID_BITS = 0x7fff_ffff;
/** The control bit, and version 3. */
const CONTROL = 0x8003_0000;
const FIN = 1 << 24;
const [OK, CANCEL] = [0, 5];
const TYPES = { open: 1, reply: 2, reset: 3, ping: 6, goodbye: 7, headers: 8 };
/** Before the headers of a new stream: its id, its parent's, its priority and a slot. */
const OPEN_BYTES = 10;

function framed(first: number, isLast: boolean, ...parts: Buffer[]): Buffer {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return Buffer.concat([words(first, (isLast ? FIN : 0) + length), ...parts]);
}

/** Gives a function that turns a connection's frames into bytes, in order. */
export function frameWriter(): (frame: Frame) => Buffer {
  const compress = headerWriter();
  return (frame) => {
    if (frame.type === 'data') return framed(frame.id, frame.isLast, frame.bytes);
    const [first, id] = [CONTROL + TYPES[frame.type], words(frame.id)];
    if (!('headers' in frame)) {
      const status = { reset: [CANCEL], goodbye: [OK], ping: [] }[frame.type];
      return framed(first, false, id, words(...status));
    }
    const unused = Buffer.alloc(frame.type === 'open' ? OPEN_BYTES - id.length : 0);
    return framed(first, frame.isLast, id, unused, compress(frame.headers));
  };
}

/**
 * Gives a function that takes a connection's chunks in order, and throws if they are not SPDY.
 * Data is handed on as it comes, so one large frame may arrive as several.
 */
export function frameReader(hear: (frame: Frame) => void): (chunk: Buffer) => void {
  const decompress = headerReader();
  let rest: Buffer = Buffer.alloc(0);
  let data: { readonly id: number; readonly isLast: boolean; bytesLeft: number } | undefined;

  function take(count: number): Buffer {
    const taken = rest.subarray(0, count);
    rest = rest.subarray(count);
    return taken;
  }

  function hearControl(type: number, isLast: boolean, body: Buffer): void {
    const id = body.readUInt32BE() & ID_BITS;
    if (type === TYPES.open)
      hear({ type: 'open', id, isLast, headers: decompress(body.subarray(OPEN_BYTES)) });
    if (type === TYPES.reply) hear({ type: 'reply', id, isLast, headers: decompress(body.subarray(4)) });
    if (type === TYPES.reset) hear({ type: 'reset', id });
    if (type === TYPES.goodbye) hear({ type: 'goodbye', id });
    if (type === TYPES.ping) hear({ type: 'ping', id: body.readUInt32BE() });
    // Nobody needs these, but later blocks may refer back to them.
    if (type === TYPES.headers) decompress(body.subarray(4));
  }

  return (chunk) => {
    rest = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    for (;;) {
      if (data) {
        const bytes = take(data.bytesLeft);
        data.bytesLeft -= bytes.length;
        hear({ type: 'data', id: data.id, bytes, isLast: data.isLast && data.bytesLeft === 0 });
        if (data.bytesLeft > 0) return;
        data = undefined;
      }
      if (rest.length < HEAD_BYTES) return;
      const [first, second] = [rest.readUInt32BE(0), rest.readUInt32BE(4)];
      const [isLast, length] = [(second & FIN) !== 0, second & MAX_FRAME_BYTES];
      if (first <= ID_BITS) {
        take(HEAD_BYTES);
        data = { id: first, isLast, bytesLeft: length };
        continue;
      }
      if (first >>> 16 !== CONTROL >>> 16 || length > MAX_CONTROL_BYTES)
        throw new Error('this is not SPDY/3');
      if (rest.length < HEAD_BYTES + length) return;
      hearControl(first & 0xffff, isLast, take(HEAD_BYTES + length).subarray(HEAD_BYTES));
    }
  };
}
