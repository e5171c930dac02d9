import type { RancherControls } from './front/controls.js';

export interface SandboxControls extends RancherControls {
  /**
   * Returns every cluster to the last `snapshot()`, or else to how it was after the start, finalizers or not, with its
   * agent connected and the token valid. The CRDs and webhooks that a later proxy installed stay. Fails if an
   * operator keeps undoing it.
   */
  reset(): Promise<void>;
  /** Makes the clusters' present objects what `reset()` returns to. */
  snapshot(): Promise<void>;
}

export interface Sandbox extends SandboxControls, AsyncDisposable {
  /** A self-contained kubeconfig whose current context is the first downstream cluster. */
  readonly kubeconfigPath: string;
  /** The management cluster, `local`, and then the downstream clusters. A context's name is its id. */
  readonly clusters: readonly { readonly context: string; readonly server: string }[];
  /** Stops every program and removes the kubeconfig and, without `state`, the data. */
  close(): Promise<void>;
}
