import type { Logger } from '../../base/logger.js';
import { Secret } from '../../base/secret.js';
import type { Terminal } from '../../base/terminal.js';
import type { ClientCertificate } from '../kubeconfig/pem.js';

/** What is sent to prove who we are. Both parts can be there, or neither. */
export interface Credential {
  /** The value of the `Authorization` header. */
  readonly authorization?: Secret | undefined;
  readonly certificate?: ClientCertificate | undefined;
  /** In milliseconds since 1970. Set only where asking again can give a later one. */
  readonly expiresAt?: number | undefined;
}

/** Gives a credential. `previous` is the one that is expiring or was rejected. */
export type CredentialSource = (previous: Credential | undefined) => Promise<Credential>;

/** Gives milliseconds since 1970. Tests put their own in place of `Date.now`. */
export type Clock = () => number;

/** What a login may use beside its own settings. */
export interface LoginSurroundings {
  readonly logger: Logger;
  readonly now: Clock;
  readonly terminal: Terminal | undefined;
  /** Aborts when the connection closes. */
  readonly signal: AbortSignal;
  readonly extraAuthorities: readonly string[];
  readonly ignoreProxyEnv: boolean | undefined;
}

export function isSameCredential(one: Credential, other: Credential): boolean {
  return (
    one.authorization?.reveal() === other.authorization?.reveal() &&
    one.certificate?.cert === other.certificate?.cert
  );
}

/** The header for a token, or nothing if no header could carry it. */
export function bearer(token: string): Secret | undefined {
  const trimmed = token.trim();
  if (!trimmed || /\p{Cc}/u.test(trimmed)) return undefined;
  // Header values travel as latin1, and Go sends a token's UTF-8 bytes.
  return new Secret(`Bearer ${Buffer.from(trimmed).toString('latin1')}`);
}
