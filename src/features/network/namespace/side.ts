import { createSocket, type Socket as UdpSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer, isIPv4, type Socket } from 'node:net';
import type { Address } from '../../../base/address.js';

export interface Binding extends Address {
  readonly ipv6Only?: boolean | undefined;
}

export interface Closable {
  close(): unknown;
}

/** The sockets of one network namespace. */
export interface Side {
  /** A process in it. */
  readonly pid: number;
  listen(binding: Binding, accept: (socket: Socket) => void): Promise<Closable>;
  connect(address: Address, signal?: AbortSignal): Promise<Socket>;
  bindUdp(binding: Binding): Promise<UdpSocket>;
}

/** That of this process. Its sockets come unread, so that they can be handed to another process whole. */
export const OWN_SIDE: Side = {
  pid: process.pid,
  async listen(binding, accept) {
    const server = createServer({ allowHalfOpen: true, pauseOnConnect: true }, accept);
    await once(server.listen({ ...binding, backlog: 4096 }), 'listening');
    return server.on('error', () => {});
  },
  async connect({ host, port }, signal) {
    const socket = connect({ host, port, allowHalfOpen: true, noDelay: true, signal }).pause();
    await once(socket, 'connect');
    return socket.on('error', () => {});
  },
  async bindUdp({ host, port, ipv6Only }) {
    const socket = createSocket({ type: isIPv4(host) ? 'udp4' : 'udp6', ipv6Only });
    await once(socket.bind(port, host), 'listening').catch((error: unknown) => {
      socket.close();
      throw error;
    });
    return socket;
  },
};

/** What is asked of an agent. `close` takes the id of a `listen`. */
export type Order =
  | ({ readonly type: 'listen' | 'connect' | 'bind'; readonly id: number } & Binding)
  | { readonly type: 'close'; readonly id: number; readonly listener: number };

/** Its answer, with a socket where there is one. An accepted socket has the id of its `listen`. */
export interface Report {
  readonly id: number;
  readonly isAccepted?: boolean;
  readonly failure?: string;
}
