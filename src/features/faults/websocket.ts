import { createHash } from 'node:crypto';
import { Duplex } from 'node:stream';
import { EMPTY_BODY } from '../../kube/body.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { headerValue } from '../../kube/headers.js';
import { isWebSocket, textFrameHead } from '../../kube/websocket.js';

// From RFC 6455.
const HANDSHAKE_GUID = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';
const NORMAL_CLOSURE = Buffer.of(0x88, 2, 0x03, 0xe8);

/** Accepts a WebSocket, sends one message and closes. Nothing if the caller asked for none. */
export function webSocketAnswer(request: ApiRequest, message: Buffer): ApiResponse | undefined {
  const { headers } = request;
  const key = headerValue(headers, 'sec-websocket-key');
  if (!isWebSocket(request) || !key) return undefined;
  const accept = createHash('sha1').update(`${key}${HANDSHAKE_GUID}`).digest('base64');
  const protocol = headerValue(headers, 'sec-websocket-protocol')?.split(',', 1)[0]?.trim();
  const tunnel = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  tunnel.push(Buffer.concat([textFrameHead(message.length), message, NORMAL_CLOSURE]));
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
