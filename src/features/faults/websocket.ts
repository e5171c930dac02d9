import { createHash } from 'node:crypto';
import { Duplex } from 'node:stream';
import { EMPTY_BODY } from '../../kube/body.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { headerValue } from '../../kube/headers.js';

// From RFC 6455.
const HANDSHAKE_GUID = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';
const WHOLE_TEXT = 0x81;
const TWO_BYTE_LENGTH = 126;
const NORMAL_CLOSURE = Buffer.of(0x88, 2, 0x03, 0xe8);

function textFrame(text: Buffer): Buffer {
  const { length } = text;
  const size = length < TWO_BYTE_LENGTH ? [length] : [TWO_BYTE_LENGTH, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(WHOLE_TEXT, ...size), text]);
}

/** Accepts a WebSocket, sends one message of under 64 KiB and closes. Nothing if the caller asked for none. */
export function webSocketAnswer({ upgrade, headers }: ApiRequest, message: Buffer): ApiResponse | undefined {
  const key = headerValue(headers, 'sec-websocket-key');
  if (upgrade?.toLowerCase() !== 'websocket' || !key) return undefined;
  const accept = createHash('sha1').update(`${key}${HANDSHAKE_GUID}`).digest('base64');
  const protocol = headerValue(headers, 'sec-websocket-protocol')?.split(',', 1)[0]?.trim();
  const tunnel = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  tunnel.push(Buffer.concat([textFrame(message), NORMAL_CLOSURE]));
  tunnel.push(null);
  return {
    status: 101,
    headers: [
      ['Upgrade', 'websocket'],
      ['Connection', 'Upgrade'],
      ['Sec-WebSocket-Accept', accept],
      protocol ? ['Sec-WebSocket-Protocol', protocol] : [],
    ].flat(),
    body: EMPTY_BODY,
    tunnel,
  };
}
