import { createServer as createHttp1, type IncomingMessage, ServerResponse } from 'node:http';
import { createServer as createHttp2, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import { createServer as createTls, type Server } from 'node:tls';
import type { KeyPair } from '../../pki/authority.js';

/** Above the API server's own 1 MiB, so that it is the one to refuse. */
export const MAX_HEAD_BYTES = 2 * 1024 * 1024;

/** What Go's server, and so Rancher, tells its clients. */
const GO_SETTINGS = { maxConcurrentStreams: 250, initialWindowSize: 1024 * 1024 };

export interface Call {
  readonly request: IncomingMessage | Http2ServerRequest;
  readonly response: ServerResponse | Http2ServerResponse;
  /** Only HTTP/1.1 has upgrades. */
  readonly upgrade?: { readonly protocol: string; readonly detach: () => void };
}

/** Node hands over a bare socket for an upgrade, but a refusal is an ordinary response. */
function upgradeCall(request: IncomingMessage, early: Buffer): Call {
  const { socket } = request;
  socket.on('error', () => {}).unshift(early);
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  response.on('finish', () => socket.destroySoon());
  const upgrade = { protocol: request.headers.upgrade ?? '', detach: () => response.detachSocket(socket) };
  return { request, response, upgrade };
}

function http1Server(serve: (call: Call) => void) {
  const limits = { maxHeaderSize: MAX_HEAD_BYTES, requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 };
  const server = createHttp1(limits, (request, response) => serve({ request, response }));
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
  return createHttp2(limits, (request, response) => serve({ request, response }));
}

/** A TLS server for both versions of HTTP, with no time-outs. Node's `allowHTTP1` would keep its own limits. */
export function createFrontServer(serving: KeyPair, serve: (call: Call) => void): Server {
  const [http1, http2] = [http1Server(serve), http2Server(serve)];
  return createTls({ ...serving, ALPNProtocols: ['h2', 'http/1.1'], noDelay: true }, (socket) => {
    if (socket.alpnProtocol === 'h2') http2.emit('connection', socket);
    else http1.emit('connection', socket);
  });
}
