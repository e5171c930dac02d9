import { setMaxListeners } from 'node:events';
import { abortForMany, unlessAborted } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { type Logger, silentLogger } from '../base/logger.js';
import type { CommonOptions } from '../base/options/options.js';
import type { Terminal } from '../base/terminal.js';
import { createTransport } from '../http/upstream/transport.js';
import { KubeClient } from '../kube/client.js';
import { chain, type Handler, type Layer } from '../kube/handler.js';
import { withoutHeaders } from '../kube/headers.js';
import { addCredential, authenticate } from './authenticate.js';
import type { Clock } from './credentials/credential.js';
import { readSavedLogin } from './credentials/saved-login.js';
import { LoginSession, type TlsIdentity } from './credentials/session.js';
import { SharedLogins } from './credentials/shared-logins.js';
import type { Remote } from './kubeconfig/remote.js';
import { markDownstream } from './rancher/downstream-mark.js';
import { logRancherAnswers } from './rancher/log-answers.js';
import type { RouteOptions } from './routes/options.js';
import { planRoute, type Route } from './routes/route.js';
import { TlsClient } from './routes/tls.js';

export interface ConnectOptions extends RouteOptions, CommonOptions {
  readonly terminal?: Terminal | undefined;
  readonly now?: Clock | undefined;
}

/** One cluster, reachable and logged in to for as long as it is open. */
export interface RemoteAccess {
  readonly remote: Remote;
  /** Completes "the server is reached ...". */
  readonly route: string;
  /** Adds the credential. */
  readonly handler: Handler;
  /** For questions at the start. It logs none of Rancher's answers, because its caller reports them. */
  readonly unguardedClient: KubeClient;
  /** Brings the route up and gets a credential. Cheap when both are at hand. */
  login(): Promise<void>;
  /** The same route and trust with no credential, not even the client certificate. */
  anonymous(): Handler;
  /** The same login at the server's root, to see what dropping the prefix would reach. It renews nothing. */
  withoutPrefix(): KubeClient;
  /** Opens one connection as far as the given layer and closes it again. */
  probe(layer: 'route' | 'tls'): Promise<void>;
  /** From now on no call uses a connection until `check`, whose client is tied to it, has resolved. */
  checkConnections(check: (client: KubeClient) => Promise<void>): void;
  /** From now on a connection stands ready, so that a port-forward opens in one round trip. */
  expectUpgrades(): void;
  close(): Promise<void>;
}

const loginsByStart = new WeakMap<object, SharedLogins>();

/** A command's connections have the same terminal, and a library call's have the same options. */
function sharedLoginsOf(options: ConnectOptions): SharedLogins {
  const start = options.terminal ?? options;
  if (!loginsByStart.has(start)) loginsByStart.set(start, new SharedLogins(options.now ?? Date.now));
  return loginsByStart.get(start)!;
}

const withoutCompression: Layer = (next) => (request) =>
  next({ ...request, headers: withoutHeaders(request.headers, (name) => name === 'accept-encoding') });

/** A transport whose TLS identity can change. Calls that are under way keep the old one. */
function openLink(remote: Remote, route: Route, identity: TlsIdentity) {
  const clientFor = (current: TlsIdentity) =>
    remote.origin.startsWith('https:')
      ? new TlsClient({ ...remote.tls, ...current, extraAuthorities: route.extraAuthorities })
      : undefined;
  let tls = clientFor(identity);
  const open = (signal: AbortSignal, offerHttp2 = true) => route.open(tls, signal, offerHttp2);
  const transport = createTransport(remote, open);
  const become = (next: TlsIdentity) => {
    tls = clientFor(next);
    transport.retire();
  };
  return { transport, open, become };
}

function warnOfWeaknesses({ context, tls, source }: Remote, logger: Logger): void {
  if (tls.insecure) {
    logger.warn(`${context}: the server's certificate is not checked (insecure-skip-tls-verify)`, {
      context,
    });
  }
  if (source.loginWithheld) {
    logger.warn(`${context}: ${source.server} is plain HTTP, so, as with kubectl, the login is not sent`, {
      context,
    });
  }
}

/** Checks options and local files. It opens no socket and runs no plugin. */
export function connect(remote: Remote, options: ConnectOptions): Promise<RemoteAccess> {
  const { logger = silentLogger, terminal, ignoreProxyEnv, now = Date.now } = options;
  // Each of our own calls listens to it, and past ten Node would print a warning.
  if (options.signal) setMaxListeners(0, options.signal);
  return CleanupStack.guard(async (cleanup) => {
    const saved = await readSavedLogin(remote);
    const route = cleanup.use(await planRoute(remote, options, { logger, terminal }));
    warnOfWeaknesses(remote, logger);

    const closing = abortForMany();
    const { signal } = closing;
    const surroundings = {
      logger,
      now,
      terminal,
      signal,
      ignoreProxyEnv,
      extraAuthorities: route.extraAuthorities,
    };
    const session = new LoginSession(saved, surroundings, sharedLoginsOf(options), (identity) => {
      main.become(identity);
      bare.become({ ...identity, certificate: undefined });
    });
    const main = openLink(remote, route, session.identity);
    const bare = openLink(remote, route, { ...session.identity, certificate: undefined });
    for (const opened of [session, main.transport, bare.transport]) cleanup.use(opened);
    cleanup.defer(() => closing.abort());

    const compression = remote.disableCompression ? withoutCompression : undefined;
    const rancherLog = logger === silentLogger ? undefined : logRancherAnswers(remote, logger);
    const mark = markDownstream(remote.basePath);
    const authenticated = chain([compression, authenticate(session)], main.transport.handler);
    const anonymous = chain([mark, rancherLog, compression], bare.transport.handler);
    const login = async () => {
      await route.ready();
      await session.keeper.get();
    };
    const probe = async (layer: 'route' | 'tls') => {
      (await (layer === 'tls' ? main.open(signal) : route.open(undefined, signal))).destroy();
    };
    // A prompt or an ssh login cannot be cancelled for one caller, but that caller need not wait for it.
    const abortableLogin = () => unlessAborted(login(), options.signal);
    return {
      remote,
      route: route.description,
      handler: chain([mark, rancherLog], authenticated),
      unguardedClient: new KubeClient(authenticated, { login: abortableLogin, signal: options.signal }),
      login: abortableLogin,
      anonymous: () => anonymous,
      withoutPrefix() {
        const root = cleanup.use(openLink({ ...remote, basePath: '' }, route, session.identity).transport);
        return new KubeClient(addCredential(session)(root.handler), { signal: options.signal });
      },
      probe: (layer) => unlessAborted(probe(layer), options.signal),
      checkConnections(check) {
        const clientOn = (send: Handler) => new KubeClient(authenticate(session)(send), { login });
        main.transport.checkConnections((send) => check(clientOn(send)));
        // Without our certificate we could not ask. A service account's token is good in no other cluster.
        if (!session.identity.certificate) bare.transport.checkConnections((send) => check(clientOn(send)));
      },
      expectUpgrades: () => main.transport.expectUpgrades(),
      close: () => cleanup.close(),
    };
  });
}
