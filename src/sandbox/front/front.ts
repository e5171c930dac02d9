import { type IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer } from 'node:https';
import type { Socket } from 'node:net';
import type { KeyPair } from '../../pki/authority.js';
import { listenOnLoopback } from '../loopback.js';
import type { FrontModel } from './model.js';
import { MAX_HEAD_BYTES, relay, sendReply } from './relay.js';
import { route } from './routes.js';

export interface Front {
  readonly origin: string;
  /** Listens again after `close`, on the same port. */
  reopen(): Promise<void>;
  /** Cuts every connection. */
  close(): Promise<void>;
}

/** Node hands over a bare socket for an upgrade, but a refusal is an ordinary response. */
function responseOnSocket(request: IncomingMessage, early: Buffer): ServerResponse {
  const { socket } = request;
  socket.on('error', () => {}).unshift(early);
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  return response.on('finish', () => socket.destroySoon());
}

/**
 * An HTTPS server that routes and answers as Rancher does. It shares no forwarding code with the
 * proxy, so that a test of one against the other cannot hide a fault that both have.
 */
export async function startFront(model: FrontModel, serving: KeyPair): Promise<Front> {
  // The time-out drops only unused connections, before the API server does so after 90 s.
  const agent = new Agent({ keepAlive: true, timeout: 60_000 });
  function serve(request: IncomingMessage, response: ServerResponse, isUpgrade = false): void {
    const { authenticated, action } = route(model, request);
    const exchange = { request, response, isUpgrade, stamp: ['X-API-Cattle-Auth', String(authenticated)] };
    if ('backend' in action) relay(exchange, action, agent);
    else sendReply(exchange, action);
  }

  const limits = { maxHeaderSize: MAX_HEAD_BYTES, requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 };
  const server = createServer({ ...serving, ...limits }, serve);
  server.maxHeadersCount = 0;
  server.on('upgrade', (request, _socket, early) => serve(request, responseOnSocket(request, early), true));
  // Node's own list of connections lacks upgraded ones and unfinished handshakes.
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));

  const port = await listenOnLoopback(server);
  return {
    origin: `https://127.0.0.1:${port}`,
    async reopen() {
      if (!server.listening) await listenOnLoopback(server, port);
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      agent.destroy();
      await closed;
    },
  };
}
