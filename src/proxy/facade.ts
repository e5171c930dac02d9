import { KdevproxyError } from '../errors.js';
import type { Faults } from '../features/faults/faults.js';
import type { LocalCluster, LocalKubeconfig } from '../kubeconfig/local.js';
import type { ProxiedCluster, Proxy } from './api.js';
import type { Identity } from './identity.js';
import type { Seeing } from './seeing.js';

interface Parts {
  readonly served: readonly (LocalCluster & { readonly server: string })[];
  readonly kubeconfig: LocalKubeconfig;
  readonly kubeconfigPath: string;
  readonly identity: Identity;
  readonly seeing: Seeing;
  readonly faults: Faults;
  readonly close: () => Promise<void>;
}

/** What the library's callers get, and nothing more. */
export function publicProxy({
  served,
  kubeconfig,
  kubeconfigPath,
  identity,
  seeing,
  faults,
  close,
}: Parts): Proxy {
  const clusters = served.map(({ context, server, url, namespace }): ProxiedCluster => {
    async function kubeConfig() {
      const { KubeConfig } = await import('@kubernetes/client-node');
      const config = new KubeConfig();
      config.loadFromString(JSON.stringify({ ...kubeconfig, 'current-context': context }));
      return config;
    }
    return { context, server, url, namespace, kubeConfig };
  });

  function cluster(context = clusters[0]!.context): ProxiedCluster {
    const found = clusters.find((candidate) => candidate.context === context);
    if (found) return found;
    throw new KdevproxyError(
      'UNKNOWN_CONTEXT',
      `this proxy does not serve the context ${JSON.stringify(context)}`,
      {
        hint: `It serves ${clusters.map((each) => each.context).join(', ')}.`,
      },
    );
  }

  return {
    kubeconfigPath,
    env: { KUBECONFIG: kubeconfigPath, K8S_AUTH_KUBECONFIG: kubeconfigPath, KDEVPROXY_URL: cluster().url },
    clusters,
    inspectorUrl: seeing.inspectorUrl,
    get failedChecks() {
      return identity.failedChecks;
    },
    cluster,
    calls: (match) => seeing.calls(match),
    nextCall: (match, options) => seeing.nextCall(match, options),
    addFault: (rule) => faults.add(rule),
    close,
    [Symbol.asyncDispose]: close,
  };
}
