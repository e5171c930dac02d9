import { writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { type Manifest, manifestsIn } from '../../base/files/manifests.js';
import { capabilityFlags } from './helm.js';
import { findTool, inScratchFolder, missingRenderer, render, type Rendering } from './renderers.js';

/**
 * What kustomize runs as helm. Many of its releases refuse any Helm but 3, though they work with 4, and have no
 * flags for the cluster. Ours come first, so that a kustomization's own `kubeVersion` wins.
 */
const HELM_WRAPPER = `#!/bin/sh
set -f
case $1 in
  version) echo v3.0.0 ;;
  template) shift; exec "$KDEVPROXY_HELM" template $KDEVPROXY_HELM_FLAGS "$@" ;;
  *) exec "$KDEVPROXY_HELM" "$@" ;;
esac
`;

/** Nothing if there is neither kustomize nor kubectl. */
export async function renderKustomization(
  rendering: Rendering,
  hasCharts: boolean,
): Promise<Manifest[] | undefined> {
  const { path, folder, env, cluster, signal } = rendering;
  const kustomize = findTool('kustomize', folder, env);
  const program = kustomize ?? findTool('kubectl', folder, env);
  if (!program) return undefined;
  const verb = kustomize ? 'build' : 'kustomize';
  const shown = `${basename(program)} ${verb} ${path}`;
  if (!hasCharts) return manifestsIn(await render(program, [verb, folder], shown, rendering), path, signal);

  const helm = findTool('helm', folder, env);
  if (!helm) throw missingRenderer(path, 'helm');
  return inScratchFolder(async (scratch) => {
    const wrapper = join(scratch, 'helm');
    await writeFile(wrapper, HELM_WRAPPER, { mode: 0o700 });
    const added = { KDEVPROXY_HELM: helm, KDEVPROXY_HELM_FLAGS: capabilityFlags(cluster).join(' ') };
    const args = [verb, folder, '--enable-helm', `--helm-command=${wrapper}`];
    const text = await render(program, args, `${shown} --enable-helm`, {
      ...rendering,
      env: { ...env, ...added },
    });
    return manifestsIn(text, path, signal);
  });
}
