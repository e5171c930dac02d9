/** Where a cluster is. Only `http/upstream/` joins `basePath` to a request. */
export interface ServerUrl {
  /** Scheme, host and port: `https://rancher.example`. */
  readonly origin: string;
  /** As the kubeconfig spells it, without a trailing slash: `/k8s/clusters/c-m-abc`, or empty. */
  readonly basePath: string;
}

export function serverOf({ origin, basePath }: ServerUrl): string {
  return origin + basePath;
}
