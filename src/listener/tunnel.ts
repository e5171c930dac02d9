import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ApiResponse } from '../kube/handler.js';
import { Hangup } from '../kube/hangup.js';
import { headerValue, type RawHeaders } from '../kube/headers.js';
import { ask, refusalOf, type Service } from './call.js';

/** How long a peer may keep its side open after the other side has gone. */
const LINGER_MS = 30_000;

export function rawHead(firstLine: string, headers: RawHeaders): Buffer {
  const lines = headers.map((part, index) => (index % 2 === 0 ? `${part}: ` : `${part}\r\n`));
  return Buffer.from(`${firstLine}\r\n${lines.join('')}\r\n`, 'latin1');
}

const statusLine = (status: number) => `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'Unknown'}`;

/** Closes without a reset, which would throw away what the peer has yet to read. */
function closeGently(socket: Duplex): void {
  if (socket.destroyed) return;
  socket.unpipe().resume();
  const linger = () => {
    const timer = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    socket.once('close', () => clearTimeout(timer));
  };
  if (socket.writableFinished) linger();
  else socket.once('finish', linger).end();
}

function forward(from: Duplex, to: Duplex): void {
  const passOnTheRest = () => {
    from.unpipe(to);
    // A reset leaves bytes behind that had already arrived.
    const rest: unknown = from.read();
    if (rest && to.writable) to.write(rest);
    closeGently(to);
  };
  if (from.destroyed) return passOnTheRest();
  from.on('error', () => {}).once('close', passOnTheRest);
  from.pipe(to);
}

/** Joins two connections after an upgrade. Either may finish sending while the other goes on. */
function splice(caller: Duplex, server: Duplex): void {
  server.allowHalfOpen = true;
  forward(caller, server);
  forward(server, caller);
}

async function* inChunks(body: AsyncIterable<Buffer>) {
  for await (const chunk of body) yield* [`${chunk.length.toString(16)}\r\n`, chunk, '\r\n'];
  yield '0\r\n\r\n';
}

/** An ordinary answer, and the last, on a connection that Node has let go of. */
export function answerRaw(socket: Duplex, { status, headers, body }: ApiResponse): void {
  const isChunked = !Buffer.isBuffer(body) && headerValue(headers, 'content-length') === undefined;
  const framing = isChunked ? ['Transfer-Encoding', 'chunked'] : [];
  socket.resume().write(rawHead(statusLine(status), [...headers, ...framing, 'Connection', 'close']));
  const close = () => closeGently(socket);
  if (!Buffer.isBuffer(body))
    return void pipeline(isChunked ? inChunks(body) : body, socket, { end: false }).then(close, close);
  socket.write(body);
  close();
}

export async function serveUpgrade(
  service: Service,
  incoming: IncomingMessage,
  early: Buffer,
): Promise<void> {
  const { method = '', url: target = '', rawHeaders: headers, socket } = incoming;
  socket.on('error', () => {});
  const refusal = refusalOf(service, target, headers);
  if (refusal) return answerRaw(socket, refusal);

  socket.allowHalfOpen = true;
  socket.unshift(early);
  const hangup = new Hangup();
  const leave = () => hangup.trigger();
  socket.once('close', leave).once('end', leave);

  const { upgrade } = incoming.headers;
  const response = await ask(service, { method, target, headers, upgrade, hangup, socket });
  if (!response) return void socket.destroy();
  if (!response.tunnel) return answerRaw(socket, response);
  socket.off('close', leave).off('end', leave);
  socket.write(rawHead(statusLine(response.status), response.headers));
  splice(socket, response.tunnel);
}
