import {
  createServer as createHttp1,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
} from 'node:http';
import { createServer as createHttp2, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import type { Writable } from 'node:stream';
import { createServer as createTls, type Server } from 'node:tls';
import { ignore } from '../../base/ignore.js';
import type { KeyPair } from '../../base/pki/authority.js';
import { respondOnSocket } from '../../http/listener/bare-socket.js';
import { headerValue, type RawHeaders } from '../../kube/headers.js';

/** Above the API server's own 1 MiB, so that it is the one to refuse. */
export const MAX_HEAD_BYTES = 2 * 1024 * 1024;

/** What Go's server, and so Rancher, tells its clients. */
const GO_SETTINGS = { maxConcurrentStreams: 250, initialWindowSize: 1024 * 1024 };

export interface Call {
  readonly request: IncomingMessage | Http2ServerRequest;
  /** The protocol that the caller wants to switch to. Only HTTP/1.1 has upgrades. */
  readonly upgrade?: string;
  /** The response, or an upgrade's socket. It closes when the caller leaves. */
  readonly outlet: Writable;
  /** Sends the head, and gives the stream that takes the rest. */
  readonly respond: (status: number, headers: RawHeaders) => Writable;
}

/** The one form of repeated headers that both versions of HTTP document. */
function byName(headers: RawHeaders): OutgoingHttpHeaders {
  const fields = new Map<string, string[]>();
  for (let index = 0; index < headers.length; index += 2) {
    const name = headers[index]!;
    fields.set(name, [...(fields.get(name) ?? []), headers[index + 1]!]);
  }
  return Object.fromEntries(fields);
}

function plainCall(request: Call['request'], response: ServerResponse | Http2ServerResponse): Call {
  const respond: Call['respond'] = (status, headers) => {
    response.writeHead(status, byName(headers));
    // A quiet watch has no body yet to carry its head out. HTTP/2 has sent it already.
    if (!('stream' in response) && !headerValue(headers, 'content-length')) response.flushHeaders();
    return response;
  };
  return { request, outlet: response, respond };
}

function upgradeCall(request: IncomingMessage, early: Buffer): Call {
  const { socket } = request;
  socket.on('error', ignore).unshift(early);
  const respond: Call['respond'] = (status, headers) => respondOnSocket(request, status, headers);
  return { request, upgrade: request.headers.upgrade ?? '', outlet: socket, respond };
}

function http1Server(serve: (call: Call) => void) {
  const limits = { maxHeaderSize: MAX_HEAD_BYTES, requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 };
  const server = createHttp1(limits, (request, response) => serve(plainCall(request, response)));
  server.maxHeadersCount = 0;
  return server.on('upgrade', (request, _socket, early) => serve(upgradeCall(request, early)));
}

function http2Server(serve: (call: Call) => void) {
  const limits = {
    settings: { ...GO_SETTINGS, maxHeaderListSize: MAX_HEAD_BYTES },
    maxHeaderListPairs: 65_536,
    maxSendHeaderBlockLength: MAX_HEAD_BYTES,
    // In MB. Past it Node refuses new streams, and a few large lists fill the default of 10.
    maxSessionMemory: 1024,
  };
  // The connection keeps its small window: two Node peers with wide ones deadlock once both sockets are full.
  return createHttp2(limits, (request, response) => serve(plainCall(request, response)));
}

/** A TLS server for both versions of HTTP, with no time-outs. Node's `allowHTTP1` would keep its own limits. */
export function createFrontServer(serving: KeyPair, serve: (call: Call) => void): Server {
  const [http1, http2] = [http1Server(serve), http2Server(serve)];
  return createTls({ ...serving, ALPNProtocols: ['h2', 'http/1.1'], noDelay: true }, (socket) => {
    if (socket.alpnProtocol === 'h2') http2.emit('connection', socket);
    else http1.emit('connection', socket);
  });
}
