import { createServer, type Server } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import type { KeyPair } from '../pki/authority.js';
import { CIPHERS } from '../pki/ciphers.js';
import type { Service } from './call.js';
import { http1Server } from './http1.js';
import { http2Server } from './http2.js';
import { PlainStream } from './plain-stream.js';
import type { StaticFiles } from './static-files.js';

/** A server that turns requests into calls of the service. It is not listening yet. */
export function createLocalServer(
  service: Service,
  tls: KeyPair | undefined,
  staticFiles: StaticFiles | undefined,
): Server {
  const http1 = http1Server(service, staticFiles);
  if (!tls)
    return createServer({ noDelay: true, allowHalfOpen: true }, (socket) => http1.emit('connection', socket));

  // Node's `allowHTTP1` would bring its own limits and time-outs. The library behind `--www` knows only HTTP/1.1.
  const http2 = http2Server(service);
  const ALPNProtocols = staticFiles ? ['http/1.1'] : ['h2', 'http/1.1'];
  return createTlsServer({ ...tls, ciphers: CIPHERS, ALPNProtocols, noDelay: true }, (socket) =>
    socket.alpnProtocol === 'h2'
      ? http2.emit('connection', socket)
      : http1.emit('connection', new PlainStream(socket)),
  );
}
