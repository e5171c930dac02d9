// The API server passes a client's SPDY or WebSocket on as it is, but turns the newest WebSocket protocols into SPDY.
import type { IncomingMessage } from 'node:http';
import { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import { ignore } from '../../../base/ignore.js';
import { type Accept, SpdySession } from '../../../kube/spdy/session.js';

const CHANNEL_PROTOCOL = /^(v[45]\.)?(base64\.)?channel\.k8s\.io$/;
/** In version 5, this and a channel's number say that the client has no more to send there. */
const CLOSE_SIGNAL = 255;

export interface Upgrade {
  readonly request: IncomingMessage;
  readonly connection: Duplex;
  readonly query: URLSearchParams;
}

/** The API server passes on the text of a 400. With a colon, it would read that as a Status in YAML, and drop it. */
export class Refusal extends Error {}

export const isWebSocket = ({ request }: Upgrade): boolean =>
  request.headers.upgrade?.toLowerCase() === 'websocket';

/** Agrees on the first protocol of the client's that is `known`. */
export function acceptSpdy(
  { request, connection }: Upgrade,
  known: RegExp,
  accept: Accept,
): { protocol: string; session: SpdySession } {
  const offered = String(request.headers['x-stream-protocol-version']).split(/,\s*/);
  const protocol = offered.find((each) => known.test(each));
  if (!protocol) throw new Refusal("the sandbox's node speaks none of this client's stream protocols");
  const headers = `Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${protocol}`;
  connection.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n\r\n`);
  return { protocol, session: SpdySession.serve(connection, accept) };
}

export interface Channels {
  /** Empty for a client that named none. */
  readonly protocol: string;
  /** By number. Ending one tells the client nothing. */
  readonly channels: readonly Duplex[];
  close(): void;
}

/** Each message begins with the number of its channel. */
function channelsOf(socket: WebSocket, count: number): Channels {
  const { protocol } = socket;
  const isText = protocol.includes('base64');
  const encode = (number: number, bytes: Buffer) =>
    isText
      ? String.fromCharCode(0x30 + number) + bytes.toString('base64')
      : Buffer.concat([Buffer.of(number), bytes]);
  const channels = Array.from({ length: count }, (_, number) =>
    new Duplex({
      read: () => socket.resume(),
      write: (bytes: Buffer, _encoding, sent) => socket.send(encode(number, bytes), () => sent()),
    }).on('error', ignore),
  );
  socket.on('error', ignore).on('close', () => channels.forEach((channel) => channel.destroy()));
  socket.on('message', (message: Buffer) => {
    const [first = -1, second = -1] = message;
    if (first === CLOSE_SIGNAL && protocol.startsWith('v5')) return void channels[second]?.push(null);
    const channel = channels[isText ? first - 0x30 : first];
    const bytes = isText ? Buffer.from(message.toString('latin1', 1), 'base64') : message.subarray(1);
    if (channel?.readable && bytes.length > 0 && !channel.push(bytes)) socket.pause();
  });
  function close(): void {
    for (const channel of channels) channel.destroy();
    socket.resume();
    socket.close(1000);
  }
  return { protocol, channels, close };
}

const handshakes = new WebSocketServer({
  noServer: true,
  clientTracking: false,
  handleProtocols: (offered) => [...offered].find((each) => CHANNEL_PROTOCOL.test(each)) ?? false,
});

export function acceptWebSocket(
  { request, connection }: Upgrade,
  count: number,
  use: (open: Channels) => void,
): void {
  handshakes.handleUpgrade(request, connection, Buffer.alloc(0), (socket) => use(channelsOf(socket, count)));
}
