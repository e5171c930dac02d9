import type { Socket } from 'node:net';
import { KdevproxyError } from '../errors.js';
import { readAuthorities } from '../kubeconfig/pem.js';
import type { Target } from '../kubeconfig/target.js';
import { listOf, type RouteOptions } from '../options/options.js';
import { startAttempt } from './attempt.js';
import { addressOf, directDial, type Role } from './dial.js';
import { parseDuration } from './duration.js';
import type { TlsClient } from './tls.js';

/** Node then probes ten times, a second apart, so a dead link is noticed after about 40 s. */
const DEFAULT_KEEP_ALIVE_MS = 30_000;

const SERVER: Role = {
  name: 'the cluster',
  hint: "Check your network or VPN and the kubeconfig's server, or run `kdevproxy doctor`.",
};

/** The way to one server. */
export interface Route {
  readonly extraAuthorities: readonly string[];
  /** Logs in to the bastion, if there is one and that is still to do. */
  ready(): Promise<void>;
  open(tls: TlsClient | undefined, signal: AbortSignal): Promise<Socket>;
  close(): Promise<void>;
}

function keepAliveMs(keepalive: string | undefined): number {
  const period = parseDuration(keepalive || '0');
  if (period !== undefined) return period || DEFAULT_KEEP_ALIVE_MS;
  throw new KdevproxyError('INVALID_OPTION', `--keepalive "${keepalive}" is not a duration`, {
    hint: 'Give a number and a unit, such as 30s or 1m.',
  });
}

export async function planRoute(target: Target, options: RouteOptions): Promise<Route> {
  const address = addressOf(new URL(target.origin));
  const dial = directDial(keepAliveMs(options.keepalive));
  const extraAuthorities = (
    await Promise.all(listOf(options.extraCa).map((file) => readAuthorities({ file })))
  ).flat();
  return {
    extraAuthorities,
    ready: async () => {},
    async open(tls, signal) {
      const attempt = startAttempt(signal);
      const plain = await dial(address, SERVER, attempt);
      return tls ? tls.secure(plain, address, SERVER, attempt) : plain;
    },
    close: async () => {},
  };
}
