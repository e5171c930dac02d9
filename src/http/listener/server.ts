import { createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import type { KeyPair } from '../../base/pki/authority.js';
import { CIPHERS } from '../../base/pki/ciphers.js';
import type { Service } from './call.js';
import { Http1Caller } from './http1.js';
import { http2Server } from './http2.js';

/** A server that turns requests into calls of the service. It is not listening yet. */
export function createLocalServer(service: Service, tls: KeyPair | undefined): Server {
  const serveHttp1 = (socket: Socket) => new Http1Caller(service, socket).serve();
  if (!tls) return createServer({ noDelay: true }, serveHttp1);

  const http2 = http2Server(service);
  const ALPNProtocols = ['h2', 'http/1.1'];
  return createTlsServer({ ...tls, ciphers: CIPHERS, ALPNProtocols, noDelay: true }, (socket) =>
    socket.alpnProtocol === 'h2' ? http2.emit('connection', socket) : serveHttp1(socket),
  );
}
