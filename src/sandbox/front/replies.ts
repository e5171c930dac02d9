import { explain } from '../../base/errors.js';

/** An answer that Rancher gives itself. Few of them are a Kubernetes `Status`. */
export interface Reply {
  readonly status: number;
  readonly type?: string;
  readonly location?: string;
  readonly body: string;
}

export const textReply = (status: number, body: string): Reply => ({
  status,
  type: 'text/plain; charset=utf-8',
  body,
});

export const jsonReply = (status: number, value: object): Reply => ({
  status,
  type: 'application/json',
  body: JSON.stringify(value),
});

export const redirect = (location: string): Reply => ({ status: 307, location, body: '' });

/** The form that errors have under `/v3`. */
export const v3Error = (status: number, message: string): Reply =>
  jsonReply(status, { type: 'error', status: String(status), message });

/** The form that errors have under `/k8s/clusters`: JSON that is labelled as text. */
export const routerError = (status: number, code: string, message: string): Reply =>
  textReply(status, `${JSON.stringify({ Code: { Code: code, Status: status }, Message: message })}\n`);

export const mayNotUse = (id: string, user = 'system:unauthenticated'): Reply =>
  routerError(
    403,
    'Forbidden',
    `clusters.management.cattle.io "${id}" is forbidden: User "${user}" cannot get ` +
      'resource "clusters" in API group "management.cattle.io" at the cluster scope',
  );

export const unreachable = (cause: unknown): Reply =>
  textReply(500, `error trying to reach service: ${explain(cause)}`);

export const AGENT_DISCONNECTED = unreachable('cluster agent disconnected');

export const noSuchAccount = (name: string): Reply =>
  textReply(
    500,
    `unable to create token for impersonated ServiceAccount: can't create token: serviceaccounts "${name}" not found`,
  );
