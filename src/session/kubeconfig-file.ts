import { join, resolve } from 'node:path';
import { type LocalKubeconfig, removeKubeconfig, writeKubeconfig } from '../cluster/kubeconfig/local.js';
import type { Run } from '../features/feature.js';
import type { ListenerOptions } from '../http/listener/options.js';

/** Writes the kubeconfig for clients, and gives its absolute path. */
export async function publishKubeconfig(
  config: LocalKubeconfig,
  options: ListenerOptions,
  { workspace, cleanup }: Run,
  sandboxKubeconfig?: string,
): Promise<string> {
  const path = resolve(options.writeKubeconfig || join(workspace.folder(), 'kubeconfig.json'));
  await writeKubeconfig(path, config, sandboxKubeconfig);
  // With no CA or token in it, the file would fit whatever has the port tomorrow.
  if (options.writeKubeconfig && options.secure === false) cleanup.defer(() => removeKubeconfig(path));
  return path;
}
