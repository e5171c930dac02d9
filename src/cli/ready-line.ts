import type { Proxy } from '../proxy/api.js';
import type { Invocation } from './command.js';

/** What `--json` prints when the proxy is ready. */
export function readyJson({ kubeconfigPath, clusters, inspectorUrl }: Proxy): string {
  return JSON.stringify({
    kubeconfig: kubeconfigPath,
    clusters: clusters.map(({ context, server, url }) => ({ context, server, url })),
    inspector: inspectorUrl,
  });
}

export function tellOfPage({ inspectorUrl }: Proxy, tell: Invocation['tell']): void {
  if (inspectorUrl) tell(`live page: ${inspectorUrl}`, { inspector: inspectorUrl });
}
