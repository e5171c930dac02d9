import type { Socket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv4 } from 'node:net';
import { LRUCache } from 'lru-cache';
import { type Address, formatAddress } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import type { Side } from './side.js';

/** Each takes a socket. Those that were quiet the longest give way, as in a router. */
const MAX_FLOWS = 256;

/** The datagrams from one socket to another. */
export interface Flow {
  readonly source: Address;
  readonly destination: Address;
  /** Asked once, at the first of them. */
  readonly mayPass?: () => Promise<boolean>;
  readonly answer: (datagram: Buffer) => void;
  readonly refuse?: () => void;
}

export const keyOfFlow = ({ source, destination }: Pick<Flow, 'source' | 'destination'>): string =>
  `${formatAddress(source)} ${formatAddress(destination)}`;

/** Sends datagrams on from one side, and brings their answers back. */
export class Datagrams {
  readonly #side: Side;
  readonly #sockets = new LRUCache<string, Promise<Socket | undefined>>({
    max: MAX_FLOWS,
    dispose: (opening) => void opening.then((socket) => socket?.close(), ignore),
  });

  constructor(side: Side) {
    this.#side = side;
  }

  send(datagram: Buffer, flow: Flow): void {
    const key = keyOfFlow(flow);
    if (!this.#sockets.has(key)) this.#sockets.set(key, this.#open(flow));
    // After a change of network, only a new socket has the right address.
    const forget = (error: unknown) => error && this.#sockets.delete(key);
    this.#sockets
      .get(key)!
      .then((socket) => (socket ? socket.send(datagram, forget) : flow.refuse?.()))
      .catch(forget);
  }

  close(): void {
    this.#sockets.clear();
  }

  async #open({ destination: { host, port }, mayPass, answer, refuse = ignore }: Flow) {
    if (mayPass && !(await mayPass())) return undefined;
    const socket = await this.#side.bindUdp({ host: isIPv4(host) ? '0.0.0.0' : '::', port: 0 });
    socket.on('message', answer).on('error', refuse).connect(port, host);
    await once(socket, 'connect').catch((error: unknown) => {
      socket.close();
      throw error;
    });
    return socket;
  }
}
