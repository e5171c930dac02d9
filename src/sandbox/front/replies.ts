import { MANAGEMENT_ID } from '../../rancher/cluster-id.js';
import type { FrontCluster, FrontModel } from './model.js';

/** An answer that Rancher gives itself. Few of them are a Kubernetes `Status`. */
export interface Reply {
  readonly status: number;
  readonly type: string;
  readonly body: string;
}

export const textReply = (status: number, body: string): Reply => ({
  status,
  type: 'text/plain; charset=utf-8',
  body,
});

const jsonReply = (status: number, value: object): Reply => ({
  status,
  type: 'application/json',
  body: JSON.stringify(value),
});

/** The form that errors have under `/v3`. */
export const v3Error = (status: number, message: string): Reply =>
  jsonReply(status, { type: 'error', status: String(status), message });

/** The form that errors have under `/k8s/clusters`: JSON that is labelled as text. */
export const routerError = (status: number, code: string, message: string): Reply =>
  textReply(status, `${JSON.stringify({ Code: { Code: code, Status: status }, Message: message })}\n`);

export const unauthenticated = (id: string): Reply =>
  routerError(
    403,
    'Forbidden',
    `clusters.management.cattle.io "${id}" is forbidden: User "system:unauthenticated" cannot get ` +
      'resource "clusters" in API group "management.cattle.io" at the cluster scope',
  );

const LISTED_STATES = {
  active: 'active',
  'agent-disconnected': 'unavailable',
  'not-provisioned': 'provisioning',
} satisfies Record<FrontCluster['state'], string>;

/** One page of `/v3/clusters`. The `marker` is the id that the page starts with. */
export function clusterPage({ clusters, pageSize }: FrontModel, url: URL): Reply {
  const all = [...clusters].map(([id, { name, state }]) => ({
    type: 'cluster',
    id,
    name,
    state: LISTED_STATES[state],
    internal: id === MANAGEMENT_ID,
  }));
  const wanted = Math.floor(Number(url.searchParams.get('limit')));
  const limit = wanted > 0 ? Math.min(wanted, pageSize) : pageSize;
  const marked = all.findIndex(({ id }) => id === url.searchParams.get('marker'));
  const start = Math.max(marked, 0);
  const following = all[start + limit];
  const query = following && new URLSearchParams({ limit: String(limit), marker: following.id }).toString();
  return jsonReply(200, {
    type: 'collection',
    resourceType: 'cluster',
    pagination: { limit, total: all.length, next: query && `${url.origin}/v3/clusters?${query}` },
    data: all.slice(start, start + limit),
  });
}
