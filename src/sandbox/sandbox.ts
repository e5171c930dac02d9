import type { RancherControls } from './front/controls.js';
import type { OpenSandbox } from './open.js';

export interface Sandbox extends RancherControls, AsyncDisposable {
  /** A self-contained kubeconfig whose current context is the first downstream cluster. */
  readonly kubeconfigPath: string;
  /** The management cluster, `local`, and then the downstream clusters. A context's name is its id. */
  readonly clusters: readonly { readonly context: string; readonly server: string }[];
  /** Stops every program and removes the kubeconfig and, without `state`, the data. */
  close(): Promise<void>;
}

/** What the library's callers get, and nothing more. `close` may cover more than the sandbox itself. */
export function publicSandbox(
  { kubeconfigPath, clusters, controls }: OpenSandbox,
  close: () => Promise<void>,
): Sandbox {
  return { kubeconfigPath, clusters, ...controls, close, [Symbol.asyncDispose]: close };
}
