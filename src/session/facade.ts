import { KdevproxyError } from '../base/errors.js';
import { localKubeconfig } from '../cluster/kubeconfig/local.js';
import type { SharedFeatures } from '../features/shared.js';
import type { ProxiedCluster, Proxy } from './api.js';
import { loadKubeConfig, openDirect } from './direct.js';
import type { OpenSeat, Seat } from './seat.js';

/** What the library's callers get, and nothing more. */
export function publicProxy({ served, serving }: OpenSeat, seat: Seat, shared: SharedFeatures): Proxy {
  const { kubeconfigPath, launches, run } = seat;
  const close = () => run.cleanup.close();
  const kubeconfig = localKubeconfig(served, serving.access);
  const { history, inspectorUrl } = shared.calls;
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
      return launches.ownEnvironment();
    },
    clusters,
    inspectorUrl: inspectorUrl(),
    get failedChecks() {
      return shared.permissions.missing();
    },
    cluster,
    calls: (match) => history.calls(match),
    nextCall: (match, options) => history.next(match, options),
    addFault: shared.addFault,
    close,
    [Symbol.asyncDispose]: close,
  };
}
