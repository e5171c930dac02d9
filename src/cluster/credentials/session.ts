import { explain, hasCode } from '../../base/errors.js';
import { Secret } from '../../base/secret.js';
import type { ClientCertificate } from '../kubeconfig/pem.js';
import type { ExecPlugin, Remote } from '../kubeconfig/remote.js';
import type { Credential, CredentialSource, LoginSurroundings } from './credential.js';
import { CredentialKeeper } from './keeper.js';
import type { OidcLogin } from './oidc.js';
import { SavedLoginWatcher, type SavedLogin } from './saved-login.js';
import type { SharedLogins } from './shared-logins.js';

/** What a TLS handshake needs of a login. */
export interface TlsIdentity {
  readonly authorities: readonly string[] | undefined;
  readonly certificate: ClientCertificate | undefined;
}

function revealed(value: unknown): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, key, part: unknown) {
    const original = this[key];
    return original instanceof Secret ? original.reveal() : part;
  });
}

/** Equal for equal logins. OIDC's tokens are left out, because every renewal rewrites them. */
function fingerprint({ credential, remote: { login } }: SavedLogin): string {
  const oidc = login.oidc && { ...login.oidc, idToken: undefined, refreshToken: undefined };
  return revealed([credential, login.plugin, oidc]);
}

/** Equal where a plugin is told the same, and so would answer the same. */
function pluginKey(plugin: ExecPlugin, { source }: Remote): string {
  return revealed(
    plugin.provideClusterInfo
      ? [plugin, source.cluster, source.server]
      : { ...plugin, clusterConfig: undefined },
  );
}

/** One connection's login over time: it follows the files, and renews through a plugin or OIDC. */
export class LoginSession {
  readonly keeper: CredentialKeeper;
  readonly #surroundings: LoginSurroundings;
  readonly #shared: SharedLogins;
  readonly #watcher: SavedLoginWatcher;
  readonly #onIdentity: (identity: TlsIdentity) => void;
  #saved: SavedLogin;
  #identity: TlsIdentity;
  #oidc: OidcLogin | undefined;
  #hasLoggedIn = false;
  /** Stops a plugin that is still running for a login that has been replaced. */
  #replaced = new AbortController();

  constructor(
    saved: SavedLogin,
    surroundings: LoginSurroundings,
    shared: SharedLogins,
    onIdentity: (identity: TlsIdentity) => void,
  ) {
    this.#saved = saved;
    this.#surroundings = surroundings;
    this.#shared = shared;
    this.#onIdentity = onIdentity;
    this.#identity = { authorities: saved.authorities, certificate: saved.credential.certificate };
    this.#watcher = new SavedLoginWatcher(saved.remote, surroundings.logger, (next) => this.#adopt(next));
    this.keeper = new CredentialKeeper(
      this.#source(),
      {
        changed: (credential) => this.#use(credential),
        failed: (error) => this.#report(error),
      },
      surroundings.now,
    );
  }

  get identity(): TlsIdentity {
    return this.#identity;
  }

  /** Looks at the files now instead of within the next half second. */
  reread(): Promise<void> {
    return this.#watcher.look();
  }

  close(): void {
    this.#watcher.close();
    this.#replaced.abort();
  }

  #source(): CredentialSource {
    const signal = AbortSignal.any([this.#surroundings.signal, this.#replaced.signal]);
    const surroundings = { ...this.#surroundings, signal };
    const { credential, remote } = this.#saved;
    const { plugin, oidc } = remote.login;
    this.#oidc = undefined;
    if (plugin) {
      return this.#shared.source(pluginKey(plugin, remote), this.#replaced.signal, async (unused) =>
        (await import('./plugin.js')).askPlugin(plugin, this.#saved, { ...surroundings, signal: unused }),
      );
    }
    if (!oidc) return () => Promise.resolve(credential);
    return async (previous) => {
      const { OidcLogin } = await import('./oidc.js');
      signal.throwIfAborted();
      this.#oidc ??= new OidcLogin(this.#saved.remote.login.oidc ?? oidc, surroundings);
      return { ...credential, ...(await this.#oidc.credential(previous, () => this.reread())) };
    };
  }

  #adopt(next: SavedLogin): void {
    const isNewLogin = fingerprint(next) !== fingerprint(this.#saved);
    this.#saved = next;
    // A new authority is followed, but no change turns verification off or widens it to the system's list.
    if (this.#identity.authorities && next.authorities)
      this.#changeIdentity({ authorities: next.authorities });
    if (isNewLogin) {
      this.#replaced.abort();
      this.#replaced = new AbortController();
      this.keeper.replaceSource(this.#source());
      this.#surroundings.logger.info(`using the newly saved login for ${next.remote.source.server}`);
      return;
    }
    const renewed = next.remote.login.oidc && this.#oidc?.noticeSaved(next.remote.login.oidc);
    if (renewed) this.keeper.adopt({ ...next.credential, ...renewed });
  }

  #use({ certificate }: Credential): void {
    this.#hasLoggedIn = true;
    this.#changeIdentity({ certificate });
  }

  #changeIdentity(changes: Partial<TlsIdentity>): void {
    const [old, next] = [this.#identity, { ...this.#identity, ...changes }];
    if (
      old.certificate?.cert === next.certificate?.cert &&
      old.authorities?.join() === next.authorities?.join()
    )
      return;
    this.#identity = next;
    this.#onIdentity(next);
  }

  /** A first login that fails is the caller's to report. A later one can fail where nobody is waiting. */
  #report(error: unknown): void {
    if (!this.#hasLoggedIn || hasCode(error, 'ABORTED')) return;
    this.#surroundings.logger.warn(
      `cannot renew the login for ${this.#saved.remote.source.server}: ${explain(error)}`,
    );
  }
}
