import { randomBytes } from 'node:crypto';
import type { RequestInfo } from '../../kube/request-info.js';
import type { LargeCrds } from '../large-crds.js';

export interface Backend {
  readonly url: string;
  readonly ca: string;
  readonly token: string;
}

export interface FrontCluster {
  /** The display name, which need not be unique. */
  name: string;
  state: 'active' | 'agent-disconnected' | 'not-provisioned';
  backend: Backend;
  dropsImpersonation: boolean;
  /** Rancher's "JWT Authentication", which an administrator must enable. */
  takesAccountTokens: boolean;
}

/** What a token is good for. */
export interface Grant {
  /** The one cluster where it counts. */
  readonly scope?: string | undefined;
  readonly expiresAt?: number | undefined;
  /** Whose it is, unless an administrator's, and the cluster that this user belongs to. */
  readonly user?: { readonly name: string; readonly cluster: string };
}

/** A call that goes on to an API server. */
export interface RelayedCall extends RequestInfo {
  readonly id: string;
  readonly target: string;
}

/** All that the front knows. It is read anew for each request, so a change takes effect at once. */
export interface FrontModel {
  /** By id. */
  readonly clusters: Map<string, FrontCluster>;
  /** A token that is deleted here has expired. */
  readonly tokens: Map<string, Grant>;
  /** Of `/v3/clusters`. */
  pageSize: number;
  /** Rancher's setting `public-api-body-limit`, in bytes. */
  bodyLimit: (call: RelayedCall) => number;
  /** Each hears of a call, and may hold it back for a while. `over` resolves when the call has ended. */
  readonly beforeRelay: ((call: RelayedCall, over: Promise<unknown>) => Promise<unknown> | void)[];
  /** Answers, in the server's place, an administrator's create of a large CRD that kdevproxy installs. */
  readonly largeCrdsOf?: (backend: Backend) => LargeCrds | undefined;
}

export function mintToken(model: FrontModel, grant: Grant = {}): string {
  const token = `kubeconfig-${randomBytes(4).toString('hex')}:${randomBytes(27).toString('hex')}`;
  model.tokens.set(token, grant);
  return token;
}

/** `id` is that of the cluster in the request's path, if it has one. */
export function grantOf({ tokens }: FrontModel, token: string, id: string | undefined): Grant | undefined {
  const grant = tokens.get(token);
  return grant && (grant.scope ?? id) === id && Date.now() < (grant.expiresAt ?? Infinity)
    ? grant
    : undefined;
}
