import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';

/** Listens on loopback, on a free port unless one is given, and gives the port. */
export async function listenOnLoopback(server: Server, port = 0): Promise<number> {
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const address = server.address();
  return typeof address === 'object' && address ? address.port : port;
}

/** A port that is free at this moment. Rejects if the `wanted` one is not. */
export async function freePort(wanted = 0): Promise<number> {
  const server = createServer();
  const port = await listenOnLoopback(server, wanted);
  await once(server.close(), 'close');
  return port;
}

/** The two ends of a real connection, for what cannot do with a plain stream. */
export async function socketPair(): Promise<[Socket, Socket]> {
  const server = createServer({ noDelay: true });
  const near = connect({ host: '127.0.0.1', port: await listenOnLoopback(server), noDelay: true });
  return new Promise<[Socket, Socket]>((resolve, reject) => {
    near.once('error', reject);
    // Anyone on this machine could reach the port first.
    server.on('connection', (far) =>
      far.remotePort === near.localPort ? resolve([near, far]) : far.destroy(),
    );
  }).finally(() => server.close());
}

/** Unlike Node's own lists, this keeps upgraded connections and unfinished handshakes. */
export class OpenSockets {
  readonly #sockets = new Set<Socket>();

  add(socket: Socket): void {
    if (!this.#sockets.has(socket)) this.#sockets.add(socket.on('close', () => this.#sockets.delete(socket)));
  }

  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }
}
