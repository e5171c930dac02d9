import { KdevproxyError } from '../base/errors.js';
import type { Cluster } from '../cluster/cluster.js';
import { faults } from '../features/faults/feature.js';
import { rbac } from '../features/rbac/feature.js';
import { record } from '../features/record/feature.js';
import type { LocalKubeconfig } from '../kubeconfig/local.js';
import type { Listener } from '../listener/local-side.js';
import type { ProxiedCluster, Proxy } from './api.js';
import type { ActiveFeatures } from './features.js';

export type ServedCluster = Cluster & Pick<Listener, 'url' | 'address'>;

interface Parts {
  readonly served: readonly ServedCluster[];
  readonly kubeconfig: LocalKubeconfig;
  readonly kubeconfigPath: string;
  readonly features: ActiveFeatures;
  readonly env: () => Proxy['env'];
  readonly close: () => Promise<void>;
}

/** What the library's callers get, and nothing more. */
export function publicProxy(parts: Parts): Proxy {
  const { served, kubeconfig, kubeconfigPath, features, env, close } = parts;
  const { history, inspectorUrl } = features.of(record);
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
    get env() {
      return env();
    },
    clusters,
    inspectorUrl: inspectorUrl(),
    get failedChecks() {
      return features.of(rbac).missing();
    },
    cluster,
    calls: (match) => history.calls(match),
    nextCall: (match, options) => history.next(match, options),
    addFault: features.of(faults).addFault,
    close,
    [Symbol.asyncDispose]: close,
  };
}
