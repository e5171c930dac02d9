import { connect, createServer, type Socket } from 'node:net';
import { ignore } from '../base/ignore.js';
import { listenOnLoopback, OpenSockets } from '../base/loopback.js';

/** A port on loopback that stands for an API server, which need not run yet. */
export interface Door {
  readonly url: string;
  close(): void;
}

/** Passes a connection's bytes to the server at `url` and back. An end or a cut on one side reaches the other. */
export function passThrough(near: Socket, url: string): void {
  if (near.destroyed) return;
  const far = connect({ host: '127.0.0.1', port: Number(new URL(url).port), noDelay: true });
  near.pipe(far.on('error', ignore)).pipe(near);
  near.on('close', () => far.destroySoon());
  far.on('close', () => near.destroySoon());
}

export async function openDoor(admit: (socket: Socket) => void): Promise<Door> {
  const sockets = new OpenSockets();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('error', ignore));
    admit(socket);
  });
  return {
    url: `https://127.0.0.1:${await listenOnLoopback(server)}`,
    close() {
      server.close();
      sockets.cut();
    },
  };
}
