import type { Manifest } from '../../base/files/manifests.js';
import { ignore } from '../../base/ignore.js';
import { onceEach } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import { ManifestPath } from '../../project/rendering/render.js';
import type { WatchRoot } from '../../runner/watcher/ignore-rules.js';
import type { Run } from '../feature.js';
import { accountOfUser } from './bindings.js';
import { RoleCheck } from './check.js';
import type { RbacOptions } from './options.js';
import { RBAC_KINDS, rolesAmong } from './role-manifests.js';

/** A check against the paths of `--rbac-check`. */
export interface FileCheck {
  readonly check: RoleCheck;
  readonly inputs: readonly WatchRoot[];
  /** Reads the roles again if they have changed, as they do when a generator runs. */
  refresh(podAccount: string | undefined, signal: AbortSignal | undefined): Promise<void>;
}

const userOf = (account: string) => `system:serviceaccount:${account.replace('/', ':')}`;

export async function openFileCheck(options: RbacOptions, run: Run): Promise<FileCheck> {
  const { rbacCheck, serviceAccount, namespace, asGroup, deployment } = options;
  const say = onceEach(run.logger);
  const warn = (message: string) => say(`--rbac-check: ${message}`);
  const rendering = {
    kinds: RBAC_KINDS,
    namespace,
    environment: run.userEnvironment,
    warn,
  };
  const paths = listOf(rbacCheck).map((path) => new ManifestPath(path, rendering));
  const named = serviceAccount ? userOf(serviceAccount) : options.as;
  const check = new RoleCheck(run.logger);
  let known: (readonly Manifest[])[] = [];

  async function refresh(podAccount: string | undefined, signal: AbortSignal | undefined): Promise<void> {
    const read = await Promise.all(paths.map((path) => path.read(signal)));
    if (read.every((manifests, index) => manifests === known[index])) return;
    const user = named ?? (podAccount && userOf(podAccount));
    const context = {
      account: user ? accountOfUser(user) : undefined,
      groups: listOf(asGroup),
      where: listOf(rbacCheck).join(', '),
    };
    // Until the Deployment has been read, the files are only looked at for mistakes.
    if (!user && deployment) return void rolesAmong(read.flat(), { ...context, warn: ignore });
    check.use(rolesAmong(read.flat(), { ...context, warn }));
    known = read;
  }

  const areComplete = await Promise.all(paths.map((path) => path.isComplete()));
  if (!run.hasGenerator || !areComplete.includes(false)) await refresh(undefined, run.signal);
  const inputs = (await Promise.all(paths.map((path) => path.watchRoots()))).flat();
  return { check, inputs, refresh };
}
