/** One call through the proxy, with its secrets removed. Parts that it does not have are empty strings. */
export interface Call {
  /** Counts from 1, in the order of the answers, across all clusters of one proxy. */
  readonly id: number;
  /** When the call began, in ISO 8601 and UTC. */
  readonly time: string;
  /** The kubeconfig context of the cluster that it went to. */
  readonly context: string;
  /**
   * As in RBAC: get, list, watch, create, update, patch, delete or deletecollection. For a path that is
   * no resource, such as `/version`, the method in lower case.
   */
  readonly verb: string;
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  /** The plural, as in `configmaps`. */
  readonly resource: string;
  readonly subresource: string;
  readonly namespace: string;
  /** For a create, the name in the body or the one that the server generated. */
  readonly name: string;
  readonly method: string;
  /** Without the cluster's prefix and the query. */
  readonly path: string;
  /** The parameters that are known to be harmless, such as `labelSelector`, as they were sent. */
  readonly query: string;
  /** A write that the caller or the `dryRun` guard kept from being stored. */
  readonly dryRun: boolean;
  /** The HTTP status that the caller got; 0 if the connection closed first. */
  readonly status: number;
  /** Until the answer began, so a watch counts as done once it is open. */
  readonly durationMs: number;
  /** Why it failed, for people to read. */
  readonly error: string;
  /** The first word of its `User-Agent`, as in `kubectl/v1.34.3`. */
  readonly caller: string;
  /** It was answered from what the proxy held already. */
  readonly cached: boolean;
}

/** The error event that ended a watch whose own status was good. */
export type WatchFailure = Pick<Call, 'status' | 'error'>;

/** Renewing a Lease is a write too, but one that goes on all day. */
export type CallKind = 'read' | 'renewal' | 'write';

/**
 * The values of some fields, or a function that decides. `resource` takes the spellings that a fault takes,
 * such as `Site` or `sites/status`, and `caller` may leave out the version.
 */
export type CallMatch = Partial<Call> | ((call: Call) => boolean);

export type ObjectAddress = Pick<Call, 'context' | 'group' | 'resource' | 'namespace' | 'name'>;

/** The same for every call to one object, whichever version or subresource it goes through. */
export function objectKey({ context, group, resource, namespace, name }: ObjectAddress): string {
  return JSON.stringify([context, group, resource, resource === 'namespaces' ? '' : namespace, name]);
}
