import type { Socket } from 'node:net';
import { formatAddress } from '../../base/address.js';
import { invalidOption } from '../../base/errors.js';
import { parseDuration } from '../../base/options/duration.js';
import { listOf } from '../../base/options/options.js';
import { readAuthorities } from '../kubeconfig/pem.js';
import type { Remote } from '../kubeconfig/remote.js';
import { startAttempt } from './attempt.js';
import type { BastionSettings, BastionShare } from './bastion/bastion.js';
import { addressOf, directDial, type Role } from './dial.js';
import type { RouteOptions } from './options.js';
import { chooseProxy, type ProxyServer } from './proxy-choice.js';
import { throughProxy } from './proxy.js';
import { systemRoots } from './system-roots.js';
import { TlsClient } from './tls.js';

/** Node then probes ten times, a second apart, so a dead link is noticed after about 40 s. */
const DEFAULT_KEEP_ALIVE_MS = 30_000;

const SERVER: Role = {
  name: 'the cluster',
  hint: "Check your network or VPN, and the kubeconfig's server.",
};

/** The way to one server. */
export interface Route {
  /** Completes "the server is reached ...". */
  readonly description: string;
  readonly extraAuthorities: readonly string[];
  /** Logs in to the bastion, if there is one and that is still to do. */
  ready(): Promise<unknown>;
  open(tls: TlsClient | undefined, signal: AbortSignal, offerHttp2?: boolean): Promise<Socket>;
  close(): Promise<void>;
}

function keepAliveMs(keepalive: string | undefined): number {
  const period = parseDuration(keepalive || '0');
  if (period !== undefined) return period || DEFAULT_KEEP_ALIVE_MS;
  throw invalidOption(
    `--keepalive "${keepalive}" is not a duration`,
    'Give a number and a unit, such as 30s or 1m.',
  );
}

async function bastionOf(
  options: RouteOptions,
  settings: BastionSettings,
): Promise<BastionShare | undefined> {
  if (!options.bastion) return undefined;
  const { shareBastion } = await import('./bastion/bastion.js');
  return shareBastion(options.bastion, listOf(options.bastionOption), settings);
}

function describe(bastion: string | undefined, proxy: ProxyServer | undefined): string {
  const hops = [
    bastion && `the bastion ${bastion}`,
    proxy && `the proxy ${proxy.scheme}://${formatAddress(proxy)} from ${proxy.setting}`,
  ].filter(Boolean);
  return hops.length > 0 ? `through ${hops.join(', then ')}` : 'directly';
}

/** kubectl checks an HTTPS proxy against the cluster's settings. Few proxies have that CA, so the system's count too. */
async function proxyTls({ tls }: Remote, proxy: ProxyServer, extraAuthorities: string[]): Promise<TlsClient> {
  const authorities =
    proxy.scheme === 'https' && tls.ca ? [...(await readAuthorities(tls.ca)), ...systemRoots()] : undefined;
  return new TlsClient({ authorities, extraAuthorities, insecure: tls.insecure });
}

/** Checks the options and reads their files. It opens no socket. */
export async function planRoute(
  remote: Remote,
  options: RouteOptions,
  settings: BastionSettings,
): Promise<Route> {
  const url = new URL(remote.origin);
  const address = addressOf(url);
  const direct = directDial(keepAliveMs(options.keepalive));
  const extraAuthorities = (
    await Promise.all(listOf(options.extraCa).map((file) => readAuthorities({ file })))
  ).flat();
  const env = options.ignoreProxyEnv ? {} : process.env;
  const proxy = chooseProxy(url, { flag: options.proxyUrl, field: remote.proxyUrl, env });
  const tlsToProxy = proxy && (await proxyTls(remote, proxy, extraAuthorities));
  const bastion = await bastionOf(options, settings);
  const first = bastion?.dial ?? direct;
  const dial = proxy && tlsToProxy ? throughProxy(first, proxy, tlsToProxy, !!bastion) : first;
  // Some proxies accept any destination and hang up only during the handshake.
  const role = proxy?.fromEnvironment
    ? {
        ...SERVER,
        hint: `${SERVER.hint} The way there is a proxy from ${proxy.setting}; --ignore-proxy-env leaves it out.`,
      }
    : SERVER;
  return {
    description: describe(options.bastion, proxy),
    extraAuthorities,
    ready: async () => bastion?.ready(),
    async open(tls, signal, offerHttp2) {
      const attempt = startAttempt(signal);
      const plain = await dial(address, role, attempt);
      return tls ? tls.secure(plain, address, role, attempt, offerHttp2) : plain;
    },
    close: async () => bastion?.close(),
  };
}
