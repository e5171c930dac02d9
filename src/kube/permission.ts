/** One thing that the authorizer was asked for. */
export interface UsedPermission {
  readonly verb: string;
  readonly group: string;
  /** With its subresource, as in `deployments/status`, or a non-resource URL such as `/metrics`. */
  readonly resource: string;
  /** Empty when the whole cluster was meant. */
  readonly namespace: string;
}
