import { randomBytes } from 'node:crypto';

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
}

/** All that the front knows. It is read anew for each request, so a change takes effect at once. */
export interface FrontModel {
  /** By id. */
  readonly clusters: Map<string, FrontCluster>;
  /** A token that is deleted here has expired. One with a `scope` is good for that cluster only. */
  readonly tokens: Map<
    string,
    { readonly scope: string | undefined; readonly expiresAt?: number | undefined }
  >;
  /** Of `/v3/clusters`. */
  pageSize: number;
  /** Follows Rancher also where that would break programs that were written for the sandbox of 0.1.0. */
  isStrict: boolean;
  /** Hears of each call that goes on to an API server. */
  onRelay?: (id: string, method: string, target: string) => void;
}

export function mintToken(model: FrontModel, scope?: string, expiresAt?: number): string {
  const token = `kubeconfig-${randomBytes(4).toString('hex')}:${randomBytes(27).toString('hex')}`;
  model.tokens.set(token, { scope, expiresAt });
  return token;
}

/** `id` is that of the cluster in the request's path, if it has one. */
export function acceptsToken({ tokens }: FrontModel, token: string, id: string | undefined): boolean {
  const grant = tokens.get(token);
  return grant !== undefined && (grant.scope ?? id) === id && Date.now() < (grant.expiresAt ?? Infinity);
}
