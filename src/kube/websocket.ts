// What a watch over WebSocket needs of RFC 6455. A server's frames are not masked.
import type { ApiRequest } from './handler.js';

const WHOLE_TEXT = 0x81;
const IS_CONTROL = 0x08;
const [TWO_BYTE_LENGTH, EIGHT_BYTE_LENGTH] = [126, 127];

export const isWebSocket = ({ upgrade }: Pick<ApiRequest, 'upgrade'>): boolean =>
  upgrade?.toLowerCase() === 'websocket';

/** What a server puts before a text message of that many bytes. */
export function textFrameHead(length: number): Buffer {
  if (length < TWO_BYTE_LENGTH) return Buffer.of(WHOLE_TEXT, length);
  if (length <= 0xffff) return Buffer.of(WHOLE_TEXT, TWO_BYTE_LENGTH, length >> 8, length & 0xff);
  const head = Buffer.of(WHOLE_TEXT, EIGHT_BYTE_LENGTH, ...Buffer.alloc(8));
  head.writeBigUInt64BE(BigInt(length), 2);
  return head;
}

function readHead(bytes: Buffer): { size: number; length: number } | undefined {
  const length = (bytes[1] ?? 0) & 0x7f;
  const size = length === EIGHT_BYTE_LENGTH ? 10 : length === TWO_BYTE_LENGTH ? 4 : 2;
  if (bytes.length < size) return undefined;
  if (size === 2) return { size, length };
  return { size, length: size === 4 ? bytes.readUInt16BE(2) : Number(bytes.readBigUInt64BE(2)) };
}

/**
 * Gives a function that takes a server's chunks in order and hands their messages' bytes to `hear`, as they come.
 * For a watch in JSON, those are the body that it would have over HTTP.
 */
export function messageBytes(hear: (bytes: Buffer) => void): (chunk: Buffer) => void {
  let [bytesLeft, isMessage] = [0, false];
  let partOfHead: Buffer | undefined;
  return (chunk) => {
    let rest = partOfHead ? Buffer.concat([partOfHead, chunk]) : chunk;
    for (;;) {
      const content = rest.subarray(0, bytesLeft);
      if (isMessage && content.length > 0) hear(content);
      bytesLeft -= content.length;
      rest = rest.subarray(content.length);
      const head = readHead(rest);
      if (!head) break;
      [bytesLeft, isMessage] = [head.length, !(rest[0]! & IS_CONTROL)];
      rest = rest.subarray(head.size);
    }
    partOfHead = rest.length > 0 ? rest : undefined;
  };
}
