import type { Socket } from 'node:net';
import { explain } from '../base/errors.js';
import type { Address } from './dial.js';
import type { ProxyServer } from './proxy-choice.js';

/** Asks the SOCKS5 server on `socket` for `destination`. A name is passed on as a name. */
export async function socksHandshake(
  socket: Socket,
  destination: Address,
  login?: ProxyServer['login'],
): Promise<void> {
  const { SocksClient } = await import('socks');
  try {
    await SocksClient.createConnection({
      command: 'connect',
      destination,
      existing_socket: socket,
      // The library checks an address here that it never uses.
      proxy: { type: 5, host: 'unused', port: 0, userId: login?.user, password: login?.password.reveal() },
    });
  } catch (error) {
    // oxlint-disable-next-line preserve-caught-error -- the library's error carries the password
    throw new Error(explain(error));
  }
  // The library sets the socket flowing in an immediate. Whoever reads next has to come after that.
  await new Promise(setImmediate);
}
