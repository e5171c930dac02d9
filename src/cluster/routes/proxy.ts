import { request } from 'node:http';
import type { Socket } from 'node:net';
import { type Address, formatAddress } from '../../base/address.js';
import { codeOf, explain, KdevproxyError } from '../../base/errors.js';
import type { Dial, Role } from './dial.js';
import type { ProxyServer } from './proxy-choice.js';
import { socksHandshake } from './socks.js';
import type { TlsClient } from './tls.js';

const LOGIN_REFUSED = /status 40[17]|authentication/i;

function connectHandshake(socket: Socket, destination: Address, login: ProxyServer['login']): Promise<void> {
  const path = formatAddress(destination);
  const pair = login && Buffer.from(`${login.user}:${login.password.reveal()}`).toString('base64');
  const headers = {
    Host: path,
    'User-Agent': 'kdevproxy',
    ...(pair && { 'Proxy-Authorization': `Basic ${pair}` }),
  };
  return new Promise((resolve, reject) => {
    const call = request({ method: 'CONNECT', path, headers, createConnection: () => socket });
    // Node would add "Connection: close".
    call.removeHeader('connection');
    call.on('error', reject).on('connect', ({ statusCode = 0, statusMessage = '' }) => {
      if (statusCode >= 200 && statusCode < 300) resolve();
      else reject(new Error(`it answered with status ${statusCode} ${statusMessage.slice(0, 80)}`.trim()));
    });
    call.end();
  });
}

function advice({ setting, fromEnvironment }: ProxyServer, isBehindBastion: boolean): string {
  if (!fromEnvironment) return `Check ${setting}.`;
  const where = isBehindBastion ? ', and is dialled from the bastion, not from this machine' : '';
  return `The proxy comes from ${setting}${where}. Pass --ignore-proxy-env to go without it.`;
}

/** Tunnels through a proxy that `dial` reaches. The proxy resolves the destination's name. */
export function throughProxy(dial: Dial, proxy: ProxyServer, tls: TlsClient, isBehindBastion: boolean): Dial {
  const role: Role = { name: 'the proxy', hint: advice(proxy, isBehindBastion) };
  const name = `the proxy at ${formatAddress(proxy)}`;
  const address = { host: proxy.host, port: proxy.port };

  function refusal(destination: Address, destinationRole: Role, cause: unknown): KdevproxyError {
    if (cause instanceof KdevproxyError) return cause;
    const reason = codeOf(cause)?.startsWith('HPE_') ? 'it does not speak HTTP' : explain(cause);
    if (LOGIN_REFUSED.test(reason)) {
      const problem = proxy.login ? 'refused the user name and password' : 'wants a user name and password';
      const hint = `Give them as in ${proxy.scheme}://user:password@host:port. ${role.hint}`;
      return new KdevproxyError('UNREACHABLE', `${name} ${problem} (${reason})`, { hint });
    }
    const message = `${name} did not connect to ${destinationRole.name} at ${formatAddress(destination)}: ${reason}`;
    return new KdevproxyError('UNREACHABLE', message, { hint: role.hint });
  }

  return async (destination, destinationRole, attempt) => {
    const plain = await dial(address, role, attempt);
    const socket = proxy.scheme === 'https' ? await tls.secure(plain, address, role, attempt) : plain;
    const handshake = proxy.scheme === 'socks5' ? socksHandshake : connectHandshake;
    try {
      await attempt.step(socket, handshake(socket, destination, proxy.login));
      return socket;
    } catch (cause) {
      throw refusal(destination, destinationRole, cause);
    }
  };
}
