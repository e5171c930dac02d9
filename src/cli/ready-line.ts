import { shellQuoted } from '../base/logger.js';
import type { Proxy } from '../session/api.js';
import type { OpenProxy } from '../session/open.js';
import type { Invocation } from './command.js';

/** What `--json` prints when the proxy is ready. */
export function readyJson({ kubeconfigPath, clusters, inspectorUrl }: Proxy): string {
  return JSON.stringify({
    kubeconfig: kubeconfigPath,
    clusters: clusters.map(({ context, server, url }) => ({ context, server, url })),
    inspector: inspectorUrl,
  });
}

export const exportLine = (kubeconfig: string): string => `export KUBECONFIG=${shellQuoted(kubeconfig)}`;

export function tellOfAddresses({ proxy, sandbox }: OpenProxy, { tell, settings }: Invocation): void {
  const { inspectorUrl, kubeconfigPath } = proxy;
  if (inspectorUrl) tell(`live page: ${inspectorUrl}`, { inspector: inspectorUrl });
  if (!sandbox) return;
  const kubeconfig = settings.writeKubeconfig ? kubeconfigPath : sandbox.kubeconfigPath;
  settings.logger.info(`to reach the sandbox from another terminal: ${exportLine(kubeconfig)}`, {
    kubeconfig,
  });
}
