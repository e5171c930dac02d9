import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { lstat, rm } from 'node:fs/promises';
import { connect, type Server } from 'node:net';
import { formatAddress } from '../../base/address.js';
import { codeOf, explain, KdevproxyError } from '../../base/errors.js';
import { systemReason } from '../../base/files/text.js';
import type { Logger } from '../../base/logger.js';
import { OpenSockets } from '../../base/loopback.js';
import { warnOfLastFiles } from './spare-files.js';

export type ListenAddress =
  | { readonly host: string; readonly port: number }
  | { readonly path: string; readonly mode?: number };

export interface Listening {
  /** `127.0.0.1:8001`, or the path of a Unix socket. */
  readonly address: string;
  readonly port: number;
  /** Cuts every open connection. */
  close(): Promise<void>;
}

/** An operator opens all of its watches at once. The kernel caps this at its own limit. */
const BACKLOG = 4096;

/** macOS allows 104 bytes and Linux 108, and Node silently cuts off the rest. */
const MAX_SOCKET_PATH_BYTES = process.platform === 'darwin' ? 103 : 107;

async function prepareSocketPath(path: string): Promise<void> {
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES)
    throw new Error(`the path is longer than ${MAX_SOCKET_PATH_BYTES} bytes`);
  if (!(await lstat(path).catch(() => undefined))?.isSocket()) return;
  // Only a socket that nobody answers on is a leftover.
  const probe = connect(path);
  await once(probe, 'connect').catch(() => rm(path));
  probe.destroy();
}

function listenFailure(where: ListenAddress, cause: unknown): KdevproxyError {
  const isSocket = 'path' in where;
  const name = isSocket ? where.path : formatAddress(where);
  const flag = isSocket
    ? '--unix-socket'
    : codeOf(cause) === 'EADDRINUSE'
      ? 'port (0 picks a free one)'
      : '--address or port';
  return new KdevproxyError('LISTEN_FAILED', `cannot listen on ${name}: ${systemReason(cause)}`, {
    hint: `Choose another ${flag}.`,
    cause,
  });
}

export async function listen(server: Server, where: ListenAddress, logger: Logger): Promise<Listening> {
  const sockets = new OpenSockets();
  server.on('connection', warnOfLastFiles(logger)).on('connection', (socket) => sockets.add(socket));
  const close = async () => {
    const closed = new Promise((resolve) => server.close(resolve));
    sockets.cut();
    await closed;
  };

  try {
    if ('path' in where) await prepareSocketPath(where.path);
    await once(server.listen({ ...where, backlog: BACKLOG }), 'listening');
    if ('path' in where) chmodSync(where.path, where.mode ?? 0o600);
  } catch (error) {
    await close();
    throw listenFailure(where, error);
  }
  server.on('error', (error) => logger.warn(`cannot accept a connection: ${explain(error)}`));

  const bound = server.address() ?? '';
  if (typeof bound === 'string') return { address: bound, port: 0, close };
  return { address: formatAddress({ host: bound.address, port: bound.port }), port: bound.port, close };
}
