import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv4 } from 'node:net';
import { LRUCache } from 'lru-cache';
import type { Address } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import type { Closable } from './side.js';

/** Each takes a socket. Those that were quiet the longest give way, as in a router. */
const MAX_SENDERS = 64;

/** Passes what comes to `near` on to `far` from this machine, and the answers back. */
export function relayDatagrams(near: Socket, far: Address): Closable {
  const senders = new LRUCache<string, { socket: Socket; ready: Promise<unknown> }>({
    max: MAX_SENDERS,
    dispose: ({ socket }) => socket.close(),
  });
  near.on('error', ignore).on('message', (datagram, { address, port }) => {
    const key = `${address} ${port}`;
    if (!senders.has(key)) {
      const socket = createSocket(isIPv4(far.host) ? 'udp4' : 'udp6', (answer) =>
        near.send(answer, port, address),
      );
      senders.set(key, { socket, ready: once(socket.on('error', ignore), 'connect') });
      socket.connect(far.port, far.host);
    }
    const { socket, ready } = senders.get(key)!;
    ready.then(() => socket.send(datagram)).catch(ignore);
  });
  return { close: () => (senders.clear(), near.close()) };
}
