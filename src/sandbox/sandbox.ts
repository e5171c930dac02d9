import type { RancherControls } from './front/controls.js';

export interface SandboxControls extends RancherControls {
  /**
   * Returns every cluster to how it was after the start, finalizers or not, with its agent connected and the
   * token valid. CRDs that a later proxy's `crds` installed stay.
   */
  reset(): Promise<void>;
}

export interface Sandbox extends SandboxControls, AsyncDisposable {
  /** A self-contained kubeconfig whose current context is the first downstream cluster. */
  readonly kubeconfigPath: string;
  /** The management cluster, `local`, and then the downstream clusters. A context's name is its id. */
  readonly clusters: readonly { readonly context: string; readonly server: string }[];
  /** Stops every program and removes the kubeconfig and, without `state`, the data. */
  close(): Promise<void>;
}
