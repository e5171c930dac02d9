import { connect, type Socket } from 'node:net';
import { type Address, formatAddress } from '../../base/address.js';
import { codeOf, explain, KdevproxyError } from '../../base/errors.js';

/** One attempt to connect, through however many hops. */
export interface Attempt {
  /** Waits for `socket`'s part of the attempt. The socket is destroyed if that fails or time runs out. */
  step<T>(socket: Socket, work: Promise<T>): Promise<T>;
}

/** Gives a byte stream to `address`. `role` names it in errors, as in "the proxy". */
export type Dial = (address: Address, role: Role, attempt: Attempt) => Promise<Socket>;

export interface Role {
  readonly name: string;
  /** What to do when it cannot be reached. */
  readonly hint: string;
}

export function addressOf({ hostname, port, protocol }: URL): Address {
  const usual = protocol === 'https:' ? 443 : protocol === 'http:' ? 80 : 1080;
  return { host: hostname.replace(/^\[|\]$/g, ''), port: port ? Number(port) : usual };
}

const REASONS: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'the connection was closed',
  EPIPE: 'the connection was closed',
  ENOTFOUND: 'the name does not resolve',
  EAI_AGAIN: 'the name server does not answer',
  ETIMEDOUT: 'the connection timed out',
  EHOSTUNREACH: 'there is no route to the host',
  ENETUNREACH: 'the network is unreachable',
};

/** The error for a hop that failed, unless `cause` already is one of ours. */
export function unreachable(address: Address, role: Role, cause: unknown): KdevproxyError {
  if (cause instanceof KdevproxyError) return cause;
  const code = codeOf(cause) ?? '';
  const failed = `cannot reach ${role.name} at ${formatAddress(address)}`;
  if (code === 'EMFILE' || code === 'ENFILE') {
    return new KdevproxyError('UNREACHABLE', `${failed}: this machine allows no more open files`, {
      hint: 'Over HTTP/1.1 each watch needs two. Raise the limit, as in `ulimit -n 65536`, and start again.',
      cause,
    });
  }
  return new KdevproxyError('UNREACHABLE', `${failed}: ${REASONS[code] ?? explain(cause)}`, {
    hint: role.hint,
    cause,
  });
}

export function whenConnected(socket: Socket, event = 'connect'): Promise<void> {
  return new Promise((resolve) => socket.once(event, resolve));
}

export function directDial(keepAliveMs: number): Dial {
  return async (address, role, attempt) => {
    const socket = connect({
      ...address,
      noDelay: true,
      keepAlive: keepAliveMs > 0,
      keepAliveInitialDelay: Math.max(keepAliveMs, 1000),
      // Node gives up on an address after 250 ms to try the next, which is too soon over a slow VPN.
      autoSelectFamilyAttemptTimeout: 2000,
    });
    try {
      await attempt.step(socket, whenConnected(socket));
      return socket;
    } catch (cause) {
      throw unreachable(address, role, cause);
    }
  };
}
