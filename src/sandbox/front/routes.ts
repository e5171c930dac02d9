import { MANAGEMENT_ID } from '../../cluster/rancher/cluster-id.js';
import { type FrontCluster, type FrontModel, type Grant, grantOf } from './model.js';
import type { Relay } from './relay.js';
import {
  AGENT_DISCONNECTED,
  mayNotUse,
  noSuchAccount,
  redirect,
  type Reply,
  routerError,
  textReply,
  v3Error,
} from './replies.js';
import type { Call } from './server.js';
import { answerV3 } from './v3.js';

const CLUSTER_TARGET = /^\/k8s\/(?:clusters|proxy)\/([^/?]+)\/?(.*)$/s;
/** What Rancher passes on to its own cluster. `/readyz`, for one, is not among it. */
const MANAGEMENT_TARGET = /^\/(api|apis|openapi|version)([/?]|$)/;
const BARE_DISCOVERY = /^\/apis?(?=\?|$)/;
const V3_TARGET = /^\/v3(?:\/clusters\/([^/?]+))?([/?]|$)/;
const JWT = /^[\w-]+\.[\w-]+\.[\w-]+$/;
const ACCOUNT_USER = /^system:serviceaccount:([^:]+):([^:]+)$/;

const NOT_FOUND = textReply(404, '404 page not found\n');
const MUST_AUTHENTICATE = v3Error(401, 'Unauthorized 401: must authenticate');

type Request = Call['request'];

export interface Route {
  /** The value of `X-API-Cattle-Auth`, which is true for Rancher's own tokens only. */
  readonly authenticated: boolean;
  readonly action: Reply | Promise<Reply> | Relay;
}

function outage({ state }: FrontCluster): Reply | undefined {
  if (state === 'not-provisioned') return routerError(503, 'ClusterUnavailable', 'cluster not provisioned');
  return state === 'agent-disconnected' ? AGENT_DISCONNECTED : undefined;
}

/** Rancher stands in for a service account with that account's token, so it must exist and gains no groups. */
function impersonation(
  { dropsImpersonation }: FrontCluster,
  { headers }: Request,
): Pick<Relay, 'dropped' | 'check'> {
  if (dropsImpersonation) return { dropped: /^impersonate-/ };
  const [, namespace, name] = ACCOUNT_USER.exec(String(headers['impersonate-user'])) ?? [];
  if (!namespace || !name) return {};
  const target = `/api/v1/namespaces/${encodeURIComponent(namespace)}/serviceaccounts/${encodeURIComponent(name)}`;
  return {
    dropped: /^impersonate-(group|extra)/,
    check: { target, failure: 404, reply: noSuchAccount(name) },
  };
}

function asGranted(
  { user }: Grant,
  request: Request,
  id: string,
  cluster: FrontCluster | undefined,
  target: string,
): Reply | Relay {
  const wanted = request.headers['impersonate-user']?.toString();
  // Rancher asks the management cluster, where only administrators have that right.
  if (user && wanted && wanted !== user.name)
    return v3Error(
      403,
      `not allowed to impersonate ${ACCOUNT_USER.test(wanted) ? 'service account' : 'user'}`,
    );
  if (user && user.cluster !== id) return mayNotUse(id, user.name);
  if (!cluster) return routerError(404, 'NotFound', `clusters.management.cattle.io "${id}" not found`);
  const identity = user ? { user: user.name, dropped: /^impersonate-/ } : impersonation(cluster, request);
  return outage(cluster) ?? { id, backend: cluster.backend, target, ...identity };
}

function toDownstream(model: FrontModel, request: Request, id: string, target: string, token: string): Route {
  const cluster = model.clusters.get(id);
  const grant = grantOf(model, token, id);
  if (grant) return { authenticated: true, action: asGranted(grant, request, id, cluster, target) };
  const refusal = mayNotUse(id);
  if (cluster?.state !== 'active' || !cluster.takesAccountTokens || !JWT.test(token))
    return { authenticated: false, action: refusal };
  // A service account's token is good if the cluster says so.
  const check = { target: '/version', failure: 401, reply: refusal };
  return { authenticated: false, action: { id, backend: { ...cluster.backend, token }, target, check } };
}

/** `id` is absent at the bare root, where a token that is scoped to `local` does not count. */
function toManagement(
  model: FrontModel,
  request: Request,
  id: string | undefined,
  target: string,
  token: string,
): Route {
  const v3 = V3_TARGET.exec(target);
  const grant = grantOf(model, token, id ?? v3?.[1]);
  const authenticated = grant !== undefined;
  if (v3)
    return { authenticated, action: grant ? answerV3(model, request, target, grant) : MUST_AUTHENTICATE };
  const backend = model.clusters.get(MANAGEMENT_ID)?.backend;
  if (!backend || !MANAGEMENT_TARGET.test(target)) return { authenticated, action: NOT_FOUND };
  if (BARE_DISCOVERY.test(target))
    return { authenticated, action: redirect(target.replace(BARE_DISCOVERY, '$&/')) };
  if (!token && !target.startsWith('/version'))
    return { authenticated, action: textReply(401, 'not authorized\n') };
  // A token that Rancher does not know is left to the API server.
  const login = authenticated ? backend : { ...backend, token };
  const action = {
    id: MANAGEMENT_ID,
    backend: login,
    target,
    dropped: /^impersonate-/,
    user: grant?.user?.name,
  };
  return { authenticated, action };
}

/** Decides what Rancher would do with a request. The target is cut, never decoded. */
export function route(model: FrontModel, request: Request): Route {
  const { url = '', headers } = request;
  const token = /^Bearer +(.*)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
  const [, id, rest] = CLUSTER_TARGET.exec(url) ?? [];
  const target = rest === undefined ? url : `/${rest}`;
  return id === undefined || id === MANAGEMENT_ID
    ? toManagement(model, request, id, target, token)
    : toDownstream(model, request, id, target, token);
}
