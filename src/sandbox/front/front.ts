import type { Socket } from 'node:net';
import { refuseWhileBlocked } from '../../base/blocked-thread.js';
import { listenOnLoopback, OpenSockets } from '../../base/loopback.js';
import type { KeyPair } from '../../base/pki/authority.js';
import type { FrontModel } from './model.js';
import { type Exchange, relay, sendReply } from './relay.js';
import { unreachable } from './replies.js';
import { type Route, route } from './routes.js';
import { createFrontServer } from './server.js';
import { Tunnel } from './tunnel.js';

export interface Front {
  readonly origin: string;
  /** Cuts the calls that are open to one cluster. Connections to the front stay. */
  cut(id: string): void;
  /** Listens again after `close`, on the same port. */
  reopen(): Promise<void>;
  /** Cuts every connection. */
  close(): Promise<void>;
}

/**
 * An HTTPS server that routes and answers as Rancher does. It shares no forwarding code with the
 * proxy, so that a test of one against the other cannot hide a fault that both have.
 */
export async function startFront(model: FrontModel, serving: KeyPair): Promise<Front> {
  const tunnels = new Map<string, Tunnel>();
  function tunnelTo(id: string): Tunnel {
    const tunnel = tunnels.get(id) ?? new Tunnel();
    tunnels.set(id, tunnel);
    return tunnel;
  }

  async function act(exchange: Exchange, action: Route['action']): Promise<void> {
    if (!('backend' in action)) return sendReply(exchange, await action);
    return relay(exchange, action, tunnelTo(action.id), model);
  }

  const server = createFrontServer(serving, (call) => {
    const { authenticated, action } = route(model, call.request);
    const exchange = { ...call, stamp: ['X-API-Cattle-Auth', String(authenticated)] };
    act(exchange, action).catch((error: unknown) => sendReply(exchange, unreachable(error)));
  });
  const callers = new OpenSockets();
  server.on('connection', (socket: Socket) => callers.add(socket));
  server.on('listening', () => refuseWhileBlocked(server, serving));

  const port = await listenOnLoopback(server);
  return {
    origin: `https://127.0.0.1:${port}`,
    cut: (id) => tunnels.get(id)?.cut(),
    async reopen() {
      if (!server.listening) await listenOnLoopback(server, port);
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      callers.cut();
      for (const tunnel of tunnels.values()) tunnel.cut();
      await closed;
    },
  };
}
