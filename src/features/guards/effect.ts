import type { ApiRequest } from '../../kube/handler.js';
import { isConnecting, isReview, isWrite } from '../../kube/request-info.js';

/** What a request can do. `connect` reaches into a pod, a service or a node, where anything can happen. */
export type Effect = 'read' | 'write' | 'connect' | 'unknown';

export type GuardedCall = Pick<ApiRequest, 'method' | 'info' | 'upgrade'>;

/** Any other path may be a gateway's way into some cluster, as Rancher's `/k8s/clusters/...` is. */
const INFORMATIONAL_PATH =
  /^\/(?:$|api(?:\/|$)|apis(?:\/|$)|(?:version|openapi|healthz|livez|readyz|metrics|openid|\.well-known)(?:\/|$))/;

export function effectOf({ method, info, upgrade }: GuardedCall): Effect {
  const isGet = method === 'GET' || method === 'HEAD';
  if (info.ambiguous) return 'unknown';
  if (isConnecting(info)) return 'connect';
  if (!info.resource) return isGet && !upgrade && INFORMATIONAL_PATH.test(info.path) ? 'read' : 'unknown';
  if (upgrade) {
    const streams = info.verb === 'watch' || (info.group === '' && info.subresource === 'log');
    return isGet && streams && upgrade.toLowerCase() === 'websocket' ? 'read' : 'connect';
  }
  if (isGet || isReview(info)) return 'read';
  return isWrite(info) ? 'write' : 'unknown';
}
