import { headerValue, type RawHeaders } from '../kube/headers.js';

export interface RancherAnswer {
  readonly status: number;
  readonly headers: RawHeaders;
  readonly body: Buffer;
}

export interface Explanation {
  readonly message: string;
  readonly hint: string;
}

/** Rancher's own errors are short. Only this much of a body is looked at. */
export const TELLING_BYTES = 4096;

const EXPIRED: Explanation = {
  message: 'Rancher does not accept the token: it has expired or was revoked',
  hint: 'Log in to Rancher again and save the new kubeconfig over the old one; a running proxy picks it up.',
};
const UNKNOWN_CLUSTER: Explanation = {
  message: 'Rancher does not know this cluster',
  hint: 'It may have been deleted or made anew under another id. `kdevproxy clusters` lists the ids.',
};
const HIDDEN_CLUSTER: Explanation = {
  message: 'Rancher does not know this cluster, or does not let you use it',
  hint: '`kdevproxy clusters` lists the clusters that you can use.',
};
const NOT_PROVISIONED: Explanation = {
  message: 'Rancher knows this cluster, but it is not provisioned or not available yet',
  hint: 'Wait until Rancher shows the cluster as Active.',
};
const AGENT_DISCONNECTED: Explanation = {
  message: "Rancher cannot reach this cluster: the cluster's agent is disconnected",
  hint: 'Check that the cluster is up and cattle-cluster-agent is running, or use an Authorized Cluster Endpoint context.',
};

/** Whether Rancher took the token: nothing where another server answers. */
export function rancherAuthenticated(headers: RawHeaders): boolean | undefined {
  const value = headerValue(headers, 'x-api-cattle-auth');
  return value === undefined ? undefined : value !== 'false';
}

/** False for what is surely an API server's own answer, so that its body needs no look. */
export function mayBeFromRancher({ status, headers }: Omit<RancherAnswer, 'body'>): boolean {
  return status >= 401 && headerValue(headers, 'audit-id') === undefined;
}

const startOf = (body: Buffer) => body.toString('utf8', 0, TELLING_BYTES);
const hasRancherShape = (text: string) => /"Code"\s*:\s*\{|"type"\s*:\s*"error"/.test(text);

/** Since 2.9, Rancher answers an expired token with 403, as it does a missing right. */
export function isExpiredToken({ status, headers, body }: RancherAnswer): boolean {
  if (status !== 401 && status !== 403) return false;
  const authenticated = rancherAuthenticated(headers);
  if (authenticated !== undefined) return !authenticated;
  const text = startOf(body);
  return hasRancherShape(text) && (status === 401 || text.includes('system:unauthenticated'));
}

/** What one of Rancher's own error answers means. Nothing for any other answer. */
export function explainRancherAnswer(answer: RancherAnswer): Explanation | undefined {
  if (!mayBeFromRancher(answer)) return undefined;
  if (isExpiredToken(answer)) return EXPIRED;
  const { status } = answer;
  const text = startOf(answer.body);
  if (status >= 500 && text.includes('cluster agent disconnected')) return AGENT_DISCONNECTED;
  if (status === 503 && text.includes('ClusterUnavailable')) return NOT_PROVISIONED;

  const isStatus = /"kind"\s*:\s*"Status"/.test(text);
  const fromRancher = hasRancherShape(text) || (rancherAuthenticated(answer.headers) && !isStatus);
  if (!fromRancher || !/cluster/i.test(text)) return undefined;
  return status === 404 ? UNKNOWN_CLUSTER : status === 403 ? HIDDEN_CLUSTER : undefined;
}
