import type { Proxy } from '../proxy/api.js';

/** What `--json` prints when the proxy is ready. */
export function readyJson({ kubeconfigPath, clusters, inspectorUrl }: Proxy): string {
  return JSON.stringify({
    kubeconfig: kubeconfigPath,
    clusters: clusters.map(({ context, server, url }) => ({ context, server, url })),
    inspector: inspectorUrl,
  });
}
