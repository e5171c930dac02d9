import { MANAGEMENT_ID } from '../../rancher/cluster-id.js';
import type { FrontCluster, FrontModel } from './model.js';
import type { Relay } from './relay.js';
import { clusterPage, type Reply, routerError, textReply, unauthenticated, v3Error } from './replies.js';
import type { Call } from './server.js';

const CLUSTER_TARGET = /^\/k8s\/clusters\/([^/?]+)\/?(.*)$/s;
/** What Rancher passes on to its own cluster. `/readyz`, for one, is not among it. */
const MANAGEMENT_TARGET = /^\/(api|apis|openapi|version)([/?]|$)/;
const JWT = /^[\w-]+\.[\w-]+\.[\w-]+$/;
const NOT_FOUND = textReply(404, '404 page not found\n');

export interface Route {
  /** The value of `X-API-Cattle-Auth`. */
  readonly authenticated: boolean;
  readonly action: Reply | Relay;
}

function outage({ state }: FrontCluster): Reply | undefined {
  if (state === 'not-provisioned') return routerError(503, 'ClusterUnavailable', 'cluster not provisioned');
  if (state === 'agent-disconnected')
    return textReply(500, 'error trying to reach service: cluster agent disconnected');
  return undefined;
}

function routeV3(model: FrontModel, request: Call['request'], token: string): Route {
  const grant = model.tokens.get(token);
  if (!grant || grant.scope) {
    return { authenticated: false, action: v3Error(401, 'Unauthorized 401: must authenticate') };
  }
  const url = new URL(`https://127.0.0.1:${request.socket.localPort}${request.url}`);
  const lists = request.method === 'GET' && /^\/v3\/clusters\/?$/.test(url.pathname);
  const action = lists ? clusterPage(model, url) : v3Error(404, 'the sandbox serves only GET /v3/clusters');
  return { authenticated: true, action };
}

function routeCluster(model: FrontModel, id: string, target: string, token: string): Route {
  const grant = model.tokens.get(token);
  const cluster = model.clusters.get(id);
  const isManagement = id === MANAGEMENT_ID;
  const isOurs = grant !== undefined && (grant.scope ?? id) === id;
  // A ServiceAccount's token is for the downstream API server to judge.
  const isAccount = cluster !== undefined && !isManagement && JWT.test(token);
  if (!isOurs && !isAccount) return { authenticated: false, action: unauthenticated(id) };

  const reply = (action: Reply): Route => ({ authenticated: true, action });
  if (!cluster) return reply(routerError(404, 'NotFound', `cluster "${id}" not found`));
  if (isManagement && !MANAGEMENT_TARGET.test(target)) return reply(NOT_FOUND);
  const relay = {
    id,
    backend: isOurs ? cluster.backend : { ...cluster.backend, token },
    target,
    dropsImpersonation: isManagement || cluster.dropsImpersonation,
  };
  return { authenticated: true, action: outage(cluster) ?? relay };
}

/** Decides what Rancher would do with a request. The target is cut, never decoded. */
export function route(model: FrontModel, request: Call['request']): Route {
  const target = request.url ?? '';
  const token = /^Bearer +(.*)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '';
  if (/^\/v3([/?]|$)/.test(target)) return routeV3(model, request, token);
  const [, id = MANAGEMENT_ID, rest] = CLUSTER_TARGET.exec(target) ?? [];
  return routeCluster(model, id, rest === undefined ? target : `/${rest}`, token);
}
