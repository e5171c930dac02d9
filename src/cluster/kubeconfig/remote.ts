import type { Secret } from '../../base/secret.js';
import type { ServerUrl } from '../../kube/server-url.js';
import type { KubeconfigOptions } from './options.js';

/** The kubeconfig's `as` fields. */
export interface Impersonation {
  readonly user: string;
  readonly uid?: string | undefined;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/** Certificates or a key: in a file, or in the kubeconfig at the `place` that errors name. */
export type PemSource = { readonly file: string } | { readonly data: Secret; readonly place: string };

export interface TlsSettings {
  /** The system's authorities apply without one. */
  readonly ca?: PemSource | undefined;
  readonly serverName?: string | undefined;
  readonly insecure: boolean;
}

export interface ExecPlugin {
  readonly apiVersion: string;
  readonly command: string;
  readonly args: readonly Secret[];
  readonly env: Readonly<Record<string, Secret>>;
  readonly interactiveMode: 'Never' | 'IfAvailable' | 'Always';
  readonly installHint?: string | undefined;
  readonly provideClusterInfo: boolean;
  /** The cluster's `client.authentication.k8s.io/exec` extension. */
  readonly clusterConfig?: unknown;
}

export interface OidcProvider {
  readonly issuer: string;
  readonly clientId: string;
  readonly clientSecret?: Secret | undefined;
  readonly idToken?: Secret | undefined;
  readonly refreshToken?: Secret | undefined;
  readonly ca?: PemSource | undefined;
  /** Where refreshed tokens are saved. */
  readonly user: EntryPlace;
}

/** Only what kubectl would use: a plugin that a token overrules, for example, is absent. */
export interface Login {
  /** Beside `tokenFile`, it serves only while that file cannot be read. */
  readonly token?: Secret | undefined;
  readonly tokenFile?: string | undefined;
  /** `username:password` */
  readonly basic?: Secret | undefined;
  readonly certificate?: { readonly cert: PemSource; readonly key: PemSource } | undefined;
  readonly plugin?: ExecPlugin | undefined;
  readonly oidc?: OidcProvider | undefined;
}

export interface EntryPlace {
  readonly name: string;
  readonly file: string;
}

/** kubectl's flags, with absolute paths. */
export interface Overrides extends Omit<KubeconfigOptions, 'kubeconfig' | 'server' | 'token'> {
  /** It can hold a password. */
  readonly server?: Secret | undefined;
  readonly token?: Secret | undefined;
}

/** A key that kubectl passes over without a word, and that is nearly one which it knows. */
export interface Typo extends EntryPlace {
  readonly kind: string;
  readonly key: string;
  readonly hint: string;
}

export const describeTypo = ({ key, hint }: Typo): string => `It has the unknown key "${key}". ${hint}`;

/** How a remote was resolved. It stays true for a copy with another `context` and `basePath`. */
export interface RemoteSource {
  /** Every file that was looked for, in order. */
  readonly files: readonly string[];
  readonly context: string | undefined;
  readonly overrides: Overrides;
  readonly cluster: EntryPlace | undefined;
  readonly user: EntryPlace | undefined;
  /** The full URL, after `--server`. */
  readonly server: string;
  /** The URL in the cluster entry, which is the one that the entry's login is meant for. */
  readonly entryServer: string | undefined;
  /** The user has a login, but kubectl sends none over plain HTTP, and neither do we. */
  readonly loginWithheld: boolean;
  readonly typos: readonly Typo[];
}

/** One cluster and the login for it, as plain data. Making one opens no socket. */
export interface Remote extends ServerUrl {
  readonly context: string;
  readonly namespace: string;
  readonly impersonation?: Impersonation | undefined;
  readonly tls: TlsSettings;
  readonly login: Login;
  readonly proxyUrl?: Secret | undefined;
  readonly disableCompression: boolean;
  readonly source: RemoteSource;
}
