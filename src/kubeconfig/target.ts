/** Where a cluster is. Only `upstream/` joins `basePath` to a request. */
export interface ServerUrl {
  /** Scheme, host and port: `https://rancher.example`. */
  readonly origin: string;
  /** As the kubeconfig spells it, without a trailing slash: `/k8s/clusters/c-m-abc`, or empty. */
  readonly basePath: string;
}

export function serverOf({ origin, basePath }: ServerUrl): string {
  return origin + basePath;
}

/** The kubeconfig's `as` fields. */
export interface Impersonation {
  readonly user: string;
  readonly uid?: string | undefined;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/** One cluster and the login for it, as plain data. Making one opens no socket. */
export interface Target extends ServerUrl {
  readonly context: string;
  readonly namespace: string;
  readonly impersonation?: Impersonation | undefined;
}
