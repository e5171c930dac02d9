import { createServer, type Server } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { ignore } from '../../base/ignore.js';
import type { KeyPair } from '../../base/pki/authority.js';
import { CIPHERS } from '../../base/pki/ciphers.js';
import type { Service } from './call.js';
import { http1Server } from './http1.js';
import { http2Server } from './http2.js';

/** A server that turns requests into calls of the service. It is not listening yet. */
export function createLocalServer(service: Service, tls: KeyPair | undefined): Server {
  const http1 = http1Server(service);
  // It does not listen itself, as it takes a connection anew after each upgrade that it declines.
  if (!tls)
    return createServer({ noDelay: true, allowHalfOpen: true }, (socket) => http1.emit('connection', socket));

  // Node's `allowHTTP1` would bring its own limits and time-outs.
  const http2 = http2Server(service);
  const ALPNProtocols = ['h2', 'http/1.1'];
  return createTlsServer({ ...tls, ciphers: CIPHERS, ALPNProtocols, noDelay: true }, (socket) => {
    if (socket.alpnProtocol === 'h2') return void http2.emit('connection', socket);
    socket.allowHalfOpen = true;
    http1.emit('connection', socket);
    // Once it has seen a listener for data, Node reads through the stream. On its shortcut, TLS goes on feeding a
    // parser that is paused for a large answer, and the next write fails as malformed.
    socket.on('data', ignore).off('data', ignore);
  });
}
