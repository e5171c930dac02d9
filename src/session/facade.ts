import { KdevproxyError } from '../base/errors.js';
import type { Cluster } from '../cluster/cluster.js';
import type { LocalKubeconfig } from '../cluster/kubeconfig/local.js';
import { faults } from '../features/faults/feature.js';
import type { Run } from '../features/feature.js';
import { rbac } from '../features/rbac/feature.js';
import { record } from '../features/record/feature.js';
import type { Listener } from '../http/listener/local-side.js';
import type { ProxiedCluster, Proxy } from './api.js';
import { loadKubeConfig, openDirect } from './direct.js';
import type { ActiveFeatures } from './features.js';

export type ServedCluster = Cluster & Pick<Listener, 'url' | 'address'>;

interface Parts {
  readonly served: readonly ServedCluster[];
  readonly kubeconfig: LocalKubeconfig;
  readonly kubeconfigPath: string;
  readonly features: ActiveFeatures;
  readonly env: () => Proxy['env'];
  readonly run: Run;
}

/** What the library's callers get, and nothing more. */
export function publicProxy(parts: Parts): Proxy {
  const { served, kubeconfig, kubeconfigPath, features, env, run } = parts;
  const close = () => run.cleanup.close();
  const { history, inspectorUrl } = features.of(record);
  const clusters = served.map((each): ProxiedCluster => {
    const { context, server, url, namespace } = each;
    const { direct } = run.cleanup.use(openDirect(each, history, run.logger));
    const kubeConfig = () => loadKubeConfig({ ...kubeconfig, 'current-context': context });
    return { context, server, url, namespace, kubeConfig, direct };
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
