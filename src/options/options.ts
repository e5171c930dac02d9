import type { Logger } from '../logger.js';

/** A flag that repeats takes one value or a list. */
export type OneOrMany<T = string> = T | readonly T[];

export function listOf(value: OneOrMany | undefined): readonly string[] {
  return typeof value === 'string' ? [value] : (value ?? []);
}

/** What every function of the library takes beside its settings. */
export interface CommonOptions {
  /** Nothing is printed without one. */
  readonly logger?: Logger | undefined;
  /** Aborts a start, and closes what has started. */
  readonly signal?: AbortSignal | undefined;
}

/** Which cluster, and as whom. These have the meaning of kubectl's flags. */
export interface KubeconfigOptions {
  readonly kubeconfig?: string | undefined;
  readonly namespace?: string | undefined;
  readonly cluster?: string | undefined;
  readonly user?: string | undefined;
  readonly server?: string | undefined;
  readonly token?: string | undefined;
  readonly certificateAuthority?: string | undefined;
  readonly clientCertificate?: string | undefined;
  readonly clientKey?: string | undefined;
  readonly tlsServerName?: string | undefined;
  readonly insecureSkipTlsVerify?: boolean | undefined;
}

export interface TargetOptions extends KubeconfigOptions {
  /** The kubeconfig's current context by default. */
  readonly contexts?: OneOrMany | undefined;
  /** Names or ids of clusters behind the Rancher that the context points at. */
  readonly rancherCluster?: OneOrMany | undefined;
  /** Starts a sandbox and targets its downstream cluster. */
  readonly sandbox?: boolean | undefined;
}

/** How the cluster is reached. */
export interface RouteOptions {
  readonly proxyUrl?: string | undefined;
  readonly ignoreProxyEnv?: boolean | undefined;
  /** `[user@]host[:port]` */
  readonly bastion?: string | undefined;
  /** `KEY=VALUE`, as for ssh's `-o`. */
  readonly bastionOption?: OneOrMany | undefined;
  /** Files with certificates to trust beside the kubeconfig's. */
  readonly extraCa?: OneOrMany | undefined;
  /** The TCP keep-alive period as a Go duration, such as `30s`. */
  readonly keepalive?: string | undefined;
}

export interface ListenerOptions {
  /** Further clusters count up from here. A free port by default. */
  readonly port?: number | undefined;
  readonly address?: string | undefined;
  readonly unixSocket?: string | undefined;
  /** HTTPS and a bearer token. On by default. */
  readonly secure?: boolean | undefined;
  readonly writeKubeconfig?: string | undefined;
}

/** As `kubectl proxy` has them. Patterns are regular expressions, separated by commas. */
export interface FilterOptions {
  readonly acceptHosts?: string | undefined;
  readonly acceptPaths?: string | undefined;
  readonly rejectPaths?: string | undefined;
  readonly rejectMethods?: string | undefined;
  readonly disableFilter?: boolean | undefined;
  readonly apiPrefix?: string | undefined;
  readonly www?: string | undefined;
  readonly wwwPrefix?: string | undefined;
}

export interface Pin {
  readonly server?: string | undefined;
  readonly uid: string;
}

export interface GuardOptions {
  readonly allowManagement?: boolean | undefined;
  /** The UID that the `kube-system` namespace must have. */
  readonly expectUid?: string | undefined;
  /** Such a UID for each of several clusters, by context name, as `pin` stores them. */
  readonly pins?: Readonly<Record<string, Pin>> | undefined;
  readonly readOnly?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  readonly writeNamespace?: OneOrMany | undefined;
}

export interface IdentityOptions {
  readonly as?: string | undefined;
  readonly asGroup?: OneOrMany | undefined;
  readonly asUid?: string | undefined;
  /** `NAMESPACE/NAME` */
  readonly serviceAccount?: string | undefined;
  readonly rbacOut?: string | undefined;
  readonly rbacCheck?: OneOrMany | undefined;
  /** `RESOURCE/NAME` */
  readonly owner?: string | undefined;
}

export interface SeeingOptions {
  /** A JSON Lines file that gets one line for each call. */
  readonly record?: string | undefined;
  readonly inspect?: boolean | undefined;
  readonly inspectPort?: number | undefined;
}

export interface RunnerOptions {
  /** Paths to watch beside the operator's own, or `false` to watch nothing. */
  readonly watch?: OneOrMany | boolean | undefined;
  /** Patterns as in `.gitignore`. */
  readonly ignore?: OneOrMany | undefined;
  readonly poll?: boolean | undefined;
  /** Milliseconds. */
  readonly debounce?: number | undefined;
  /** Run through `sh -c` in the working folder. */
  readonly build?: string | undefined;
  /** Seconds between SIGTERM and SIGKILL. */
  readonly grace?: number | undefined;
  /** `KEY=VALUE` entries, or an object. They win over `envFile`. */
  readonly env?: OneOrMany | Readonly<Record<string, string>> | undefined;
  readonly envFile?: OneOrMany | undefined;
  readonly crds?: OneOrMany | undefined;
  readonly overwriteCrds?: boolean | undefined;
  readonly webhooks?: string | undefined;
  /** On by default. */
  readonly releaseLeases?: boolean | undefined;
}
