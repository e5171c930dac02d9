import { KdevproxyError } from '../../base/errors.js';
import { bufferIfSmall } from '../../kube/body.js';
import type { Answer } from '../../kube/client.js';
import type { ApiResponse } from '../../kube/handler.js';
import { headerValue, type RawHeaders } from '../../kube/headers.js';
import { missingLogin } from '../kubeconfig/no-login.js';
import type { Remote } from '../kubeconfig/remote.js';
import { loginAdvice } from './login-advice.js';

export interface Explanation {
  readonly message: string;
  readonly hint: string;
}

/** Rancher's own errors are short. Only this much of a body is looked at. */
export const TELLING_BYTES = 4096;

const UNKNOWN_CLUSTER: Explanation = {
  message: 'Rancher does not know this cluster',
  hint: 'It may have been deleted or made anew under another id. `kdevproxy clusters` lists the ids.',
};
const HIDDEN_CLUSTER: Explanation = {
  message: 'Rancher does not know this cluster, or does not let you use it',
  hint: '`kdevproxy clusters` lists the clusters that you can use.',
};
const UNKNOWN_USER: Explanation = {
  message: 'Rancher impersonates only its own users, and only those who may use this cluster',
  hint: "Give --as such a user's id, as in u-abc12, or use --service-account.",
};
const NOT_PROVISIONED: Explanation = {
  message: 'Rancher knows this cluster, but it is not provisioned or not available yet',
  hint: 'Wait until Rancher shows the cluster as Active.',
};
const AGENT_DISCONNECTED: Explanation = {
  message: "Rancher cannot reach this cluster: the cluster's agent is disconnected",
  hint: 'Check that the cluster is up and cattle-cluster-agent is running, or use an Authorized Cluster Endpoint context.',
};
const TOO_LARGE: Explanation = {
  message: 'Rancher refuses a request body over its limit, which is 1 MiB by default',
  hint: "An administrator can raise Rancher's setting public-api-body-limit. An Authorized Cluster Endpoint's context has no such limit.",
};
const MISSING_ACCOUNT: Explanation = {
  message: 'the service account does not exist, and Rancher impersonates only one that does',
  hint: 'Check its namespace and name, or create it.',
};

/**
 * Whether the token is one of Rancher's own and valid: nothing where another server answers. A service
 * account's token gets false even where it works.
 */
export function rancherAuthenticated(headers: RawHeaders): boolean | undefined {
  const value = headerValue(headers, 'x-api-cattle-auth');
  return value === undefined ? undefined : value !== 'false';
}

/** Every answer of an API server has this header, and none that Rancher gives itself. */
export const isFromApiServer = (headers: RawHeaders): boolean =>
  headerValue(headers, 'audit-id') !== undefined;

/** False for what is surely an API server's own answer, so that its body needs no look. */
export function mayBeFromRancher({ status, headers }: Omit<Answer, 'body'>): boolean {
  return status >= 401 && !isFromApiServer(headers);
}

const startOf = (body: Buffer) => body.toString('utf8', 0, TELLING_BYTES);
const hasRancherShape = (text: string) => /"Code"\s*:\s*\{|"type"\s*:\s*"error"/.test(text);
/** In JSON or protobuf. It tells an API server's answer where a load balancer has dropped `Audit-Id`. */
const isKubernetesStatus = (text: string) => text.startsWith('k8s\0') || /"kind"\s*:\s*"Status"/.test(text);

/** Since 2.9, Rancher answers an expired token with 403, as it does a missing right. */
export function isExpiredToken(answer: Answer): boolean {
  const { status, headers } = answer;
  const authenticated = rancherAuthenticated(headers);
  if ((status !== 401 && status !== 403) || authenticated) return false;
  const text = startOf(answer.body);
  if (status === 401) return authenticated === false || hasRancherShape(text);
  // A working token of a service account can meet these, and has the header false all the same.
  if (isFromApiServer(headers) || isKubernetesStatus(text) || text.includes('to impersonate')) return false;
  return authenticated === false || (hasRancherShape(text) && text.includes('system:unauthenticated'));
}

/** Whether the answer turns the credential down, as opposed to the action. It may read a short body. */
export async function judgeAnswer(
  answer: ApiResponse,
): Promise<{ response: ApiResponse; isRejection: boolean }> {
  if (answer.status !== 403 || !mayBeFromRancher(answer) || rancherAuthenticated(answer.headers)) {
    return { response: answer, isRejection: answer.status === 401 };
  }
  const body = await bufferIfSmall(answer.body, TELLING_BYTES);
  return {
    response: { ...answer, body },
    isRejection: Buffer.isBuffer(body) && isExpiredToken({ ...answer, body }),
  };
}

/** Rancher impersonates a service account by asking for its token, and reports a failure of that as its own. */
export const namesMissingAccount = (text: string): boolean =>
  /unable to create token for impersonated ServiceAccount: .* not found/.test(text);

const isOverLimit = (status: number | undefined, text: string) =>
  status === 500 && text.includes('request body too large');

/** The cause and the way on, if one of our own calls failed on Rancher's limit. */
export function bodyLimitHint(error: unknown): string | undefined {
  const isIt = error instanceof KdevproxyError && isOverLimit(error.status, error.message);
  return isIt ? `${TOO_LARGE.message}. ${TOO_LARGE.hint}` : undefined;
}

function refusedLogin(remote: Remote): Explanation {
  const missing = missingLogin(remote);
  if (missing) return { message: `Rancher wants a login, but ${missing.cause}`, hint: missing.hint };
  return {
    message: 'Rancher does not accept the token: it has expired or was revoked',
    hint: loginAdvice(remote, 'Rancher'),
  };
}

/** What one of Rancher's own error answers means. Nothing for any other answer. */
export function explainRancherAnswer(
  answer: Answer,
  remote: Remote,
  impersonated?: string,
): Explanation | undefined {
  if (isExpiredToken(answer)) return refusedLogin(remote);
  if (!mayBeFromRancher(answer)) return undefined;
  const { status } = answer;
  const text = startOf(answer.body);
  if (status >= 500 && text.includes('cluster agent disconnected')) return AGENT_DISCONNECTED;
  if (status === 500 && namesMissingAccount(text)) return MISSING_ACCOUNT;
  if (isOverLimit(status, text)) return TOO_LARGE;
  if (status === 403 && text.includes('to impersonate')) return undefined;
  if (status === 503 && text.includes('ClusterUnavailable')) return NOT_PROVISIONED;

  const fromRancher =
    hasRancherShape(text) || (rancherAuthenticated(answer.headers) && !isKubernetesStatus(text));
  if (!fromRancher || !/cluster/i.test(text)) return undefined;
  if (status === 403 && impersonated && text.includes(`User \\"${impersonated}\\" cannot get`))
    return UNKNOWN_USER;
  return status === 404 ? UNKNOWN_CLUSTER : status === 403 ? HIDDEN_CLUSTER : undefined;
}
