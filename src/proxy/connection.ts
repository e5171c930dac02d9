import { CredentialKeeper } from '../credentials/keeper.js';
import { readStoredCredential } from '../credentials/stored.js';
import { planRoute } from '../dial/route.js';
import { TlsClient } from '../dial/tls.js';
import { KubeClient } from '../kube/client.js';
import type { Handler } from '../kube/handler.js';
import { readAuthorities } from '../kubeconfig/pem.js';
import type { Target } from '../kubeconfig/target.js';
import type { CommonOptions, RouteOptions } from '../options/options.js';
import type { Terminal } from '../terminal.js';
import { authenticate } from '../upstream/authenticate.js';
import { createTransport } from '../upstream/transport.js';

export interface ConnectOptions extends RouteOptions, CommonOptions {
  readonly terminal?: Terminal | undefined;
}

/** One cluster, reachable and logged in to for as long as it is open. */
export interface Connection {
  readonly target: Target;
  /** Adds the credential. */
  readonly handler: Handler;
  readonly client: KubeClient;
  /** Brings the route up and gets a credential. Cheap when both are at hand. */
  login(): Promise<void>;
  /** The same route and trust with no credential, not even the client certificate. */
  anonymous(): Handler;
  /** How often its transports have lost a connection. */
  readonly losses: number;
  close(): Promise<void>;
}

/** Checks options and local files. It opens no socket and runs no plugin. */
export async function connect(target: Target, options: ConnectOptions): Promise<Connection> {
  const route = await planRoute(target, options);
  const credential = await readStoredCredential(target);
  const authorities = target.tls.ca && (await readAuthorities(target.tls.ca));
  const trust = { ...target.tls, authorities, extraAuthorities: route.extraAuthorities };
  const open = (tls: TlsClient) =>
    createTransport(target, (signal) =>
      route.open(target.origin.startsWith('https:') ? tls : undefined, signal),
    );
  const main = open(new TlsClient({ ...trust, certificate: credential.certificate }));
  let bare: typeof main | undefined;
  const keeper = new CredentialKeeper(async () => credential, { changed() {}, failed() {} });
  const handler = authenticate(keeper)(main.handler);
  const login = async () => {
    await route.ready();
    await keeper.get();
  };
  return {
    target,
    handler,
    client: new KubeClient(handler, { login, signal: options.signal }),
    login,
    anonymous: () => (bare ??= open(new TlsClient(trust))).handler,
    get losses() {
      return main.losses + (bare?.losses ?? 0);
    },
    async close() {
      await Promise.all([main.close(), bare?.close()]);
      await route.close();
    },
  };
}
