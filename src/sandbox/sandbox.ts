import { checkOptionNames } from '../options/check.js';
import type { CommonOptions } from '../options/options.js';

export interface SandboxOptions extends CommonOptions {
  /** The ids of the downstream clusters. One, `c-m-sandbox`, by default. */
  readonly clusters?: readonly string[] | undefined;
}

export interface Sandbox extends AsyncDisposable {
  /** A self-contained kubeconfig whose current context is the first downstream cluster. */
  readonly kubeconfigPath: string;
  /** The management cluster, `local`, and then the downstream clusters. A context's name is its id. */
  readonly clusters: readonly { readonly context: string; readonly server: string }[];
  /** Stops every program and removes the data and the kubeconfig. */
  close(): Promise<void>;
}

const OPTION_NAMES = ['clusters', 'logger', 'signal'];

/** Starts real API servers, one for each cluster, behind a front that has the shape of Rancher. */
export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  checkOptionNames(options, OPTION_NAMES);
  const { openSandbox } = await import('./open.js');
  const sandbox = await openSandbox(options);
  const { kubeconfigPath, close } = sandbox;
  return { kubeconfigPath, clusters: sandbox.clusters, close, [Symbol.asyncDispose]: close };
}
