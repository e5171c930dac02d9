import { loadKubeconfig } from './load.js';
import { hasLogin } from './login.js';
import type { Remote } from './remote.js';
import { resolveRemote } from './resolve.js';

export type Reloaded =
  | { readonly kind: 'current'; readonly remote: Remote }
  /** What the files hold now may be meant for another server. */
  | { readonly kind: 'moved'; readonly reason: string };

/**
 * Resolves the remote's own context again, whatever `current-context` has become. Rejects while the files
 * are missing, broken or half written.
 */
export async function reloadRemote(original: Remote): Promise<Reloaded> {
  const { files, context, overrides, server, entryServer, user } = original.source;
  const config = await loadKubeconfig(files);
  if (config.found.length > 0 && context !== undefined && !config.entries.context.has(context)) {
    return { kind: 'moved', reason: `the context "${context}" is gone from the kubeconfig` };
  }
  const remote = resolveRemote(config, context, overrides);
  const now = remote.source;
  if (now.server !== server || now.entryServer !== entryServer) {
    return { kind: 'moved', reason: `the kubeconfig now points at ${now.entryServer ?? 'no server'}` };
  }
  // Names such as "admin" recur, and an earlier file's entry hides a later one's.
  if (user && now.user && now.user.file !== user.file && now.user.file !== now.cluster?.file) {
    return { kind: 'moved', reason: `the user "${now.user.name}" now comes from ${now.user.file}` };
  }
  if (hasLogin(original.login) && !hasLogin(remote.login)) {
    return { kind: 'moved', reason: 'the kubeconfig no longer has a login for this context' };
  }
  return { kind: 'current', remote };
}
