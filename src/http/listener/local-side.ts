import { randomBytes } from 'node:crypto';
import { hostname, networkInterfaces } from 'node:os';
import { resolve } from 'node:path';
import { formatAddress } from '../../base/address.js';
import { refuseWhileBlocked } from '../../base/blocked-thread.js';
import { invalidOption } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { KeyPair } from '../../base/pki/authority.js';
import { Secret } from '../../base/secret.js';
import { chain, type Handler } from '../../kube/handler.js';
import { createAdmission } from './admission.js';
import { hostFilter, isLoopback, requestFilter, strippedPrefix, underApiPrefix } from './filter.js';
import { listen, type Listening } from './listen.js';
import type { FilterOptions, ListenerOptions } from './options.js';
import { onlyOwnCallers } from './own-callers.js';
import { createLocalServer } from './server.js';

/** What a client needs to get in. It is made anew at each start. */
export interface LocalAccess {
  readonly ca: string;
  readonly token: Secret;
}

export interface Listener extends Listening {
  readonly url: string;
}

export interface LocalSide {
  /** Nothing without `secure`. */
  readonly access: LocalAccess | undefined;
  /** Serves the cluster at `index` on a port of its own. */
  serve(handler: Handler, index: number): Promise<Listener>;
}

interface Options extends ListenerOptions, FilterOptions {
  /** The listener runs on the thread of a program that is not ours, and which may block it. */
  readonly sharesThread?: boolean | undefined;
}

const isWildcard = (address: string) => address === '0.0.0.0' || address === '::';

function namesOf(address: string): string[] {
  const interfaces = isWildcard(address)
    ? Object.values(networkInterfaces()).flatMap((list) => list ?? [])
    : [];
  const machine = isLoopback(address) ? [] : [hostname(), ...interfaces.map((entry) => entry.address)];
  return [
    ...new Set(['127.0.0.1', 'localhost', '::1', address, ...machine].map((name) => name.toLowerCase())),
  ];
}

function checkCombination(options: Options, address: string, secure: boolean): void {
  if (options.unixSocket && (secure || options.writeKubeconfig)) {
    throw invalidOption(
      'a kubeconfig cannot point at a --unix-socket',
      'Use a port, or `serve` without --secure and --write-kubeconfig.',
    );
  }
  if (options.unixSocket && options.port !== undefined) {
    throw invalidOption('--unix-socket and --port cannot be set at the same time', 'Give one of them.');
  }
  if (!options.unixSocket && !isLoopback(address) && !secure && options.acceptHosts === undefined) {
    throw invalidOption(
      `--address ${address} would give your cluster login to anyone on the network`,
      'Add --secure, or name the hosts that clients will use with --accept-hosts.',
    );
  }
}

interface Keys {
  readonly access: LocalAccess;
  readonly tls: KeyPair;
}

async function createKeys(names: readonly string[]): Promise<Keys> {
  const { createAuthority } = await import('../../base/pki/authority.js');
  const authority = await createAuthority('kdevproxy');
  const token = new Secret(randomBytes(32).toString('base64url'));
  return { access: { ca: authority.cert, token }, tls: await authority.issueServer(names) };
}

/** Checks the listener's options. Gives the step that makes its certificate and token, which takes some 40 ms. */
export async function planLocalSide(options: Options, logger: Logger): Promise<() => Promise<LocalSide>> {
  const { port = 0, secure = true, unixSocket, www, wwwPrefix, apiPrefix, allowOtherUsers } = options;
  const address = (options.address ?? '127.0.0.1').replace(/^\[(.*)\]$/, '$1') || '0.0.0.0';
  checkCombination(options, address, secure);
  const names = namesOf(address);
  // Other machines know us by names that we cannot know, and the token keeps strangers out.
  const anyHost = secure && !isLoopback(address) && options.acceptHosts === undefined;
  const acceptsHost = anyHost ? () => true : hostFilter(options, names);
  const staticFiles = www
    ? (await import('./static-files.js')).staticFiles(www, wwwPrefix, apiPrefix)
    : undefined;
  const isPrivate = !secure && !unixSocket && !allowOtherUsers && isLoopback(address);
  const layers = [
    isPrivate ? onlyOwnCallers : undefined,
    staticFiles,
    underApiPrefix(apiPrefix),
    requestFilter(options, secure),
  ];
  if (options.disableFilter && !secure && !unixSocket) {
    logger.warn('--disable-filter lets any web page that you open use this proxy');
  }

  async function serve(handler: Handler, index: number, { access, tls }: Partial<Keys>): Promise<Listener> {
    if (unixSocket && index > 0) {
      throw invalidOption('a --unix-socket serves one cluster', 'Use ports for several.');
    }
    const admission = createAdmission({ acceptsHost, token: access?.token });
    const server = createLocalServer({ handler: chain(layers, handler), admission }, tls);
    const where = unixSocket
      ? { path: unixSocket, mode: allowOtherUsers ? 0o666 : 0o600 }
      : { host: address, port: port && port + index };
    const listening = await listen(server, where, logger);
    if (options.sharesThread) refuseWhileBlocked(server, tls);
    const authority = isWildcard(address)
      ? formatAddress({ host: '127.0.0.1', port: listening.port })
      : listening.address;
    const url = unixSocket
      ? `unix://${resolve(unixSocket)}`
      : `${secure ? 'https' : 'http'}://${authority}${strippedPrefix(apiPrefix)}`;
    return { ...listening, url };
  }

  return async () => {
    const keys: Partial<Keys> = secure ? await createKeys(names) : {};
    return { access: keys.access, serve: (handler, index) => serve(handler, index, keys) };
  };
}

/** Both steps at once. No port is opened yet. */
export const prepareLocalSide = async (options: Options, logger: Logger): Promise<LocalSide> =>
  (await planLocalSide(options, logger))();
