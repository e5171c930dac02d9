import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { freePort } from '../../../base/loopback.js';

/** Until its process listens, the system would give a port out again. */
const promised = new Set<number>();

export async function reservePort(): Promise<number> {
  for (;;) {
    const port = await freePort();
    if (promised.has(port)) continue;
    promised.add(port);
    return port;
  }
}

export const releasePort = (port: number): void => void promised.delete(port);

export async function dial(port: number, host = '127.0.0.1'): Promise<Socket> {
  const socket = connect({ host, port, allowHalfOpen: true, noDelay: true });
  await once(socket, 'connect');
  return socket;
}

export const portsNamedIn = (command: string): number[] =>
  [...command.matchAll(/KDEVPROXY_PORT_(\d+)/g)].map(([, port]) => Number(port));
