import { onceEach } from '../../base/logger.js';
import type { Manifest } from '../../files/manifests.js';
import { listOf } from '../../options/options.js';
import { ManifestPath } from '../../project/render.js';
import type { WatchRoot } from '../../watch/ignore-rules.js';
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
  refresh(signal: AbortSignal | undefined): Promise<void>;
}

export async function openFileCheck(options: RbacOptions, run: Run): Promise<FileCheck> {
  const { rbacCheck, serviceAccount, namespace, asGroup } = options;
  const say = onceEach(run.logger);
  const warn = (message: string) => say(`--rbac-check: ${message}`);
  const rendering = {
    kinds: RBAC_KINDS,
    namespace,
    environment: run.userEnvironment,
    warn,
  };
  const paths = listOf(rbacCheck).map((path) => new ManifestPath(path, rendering));
  const user = serviceAccount ? `system:serviceaccount:${serviceAccount.replace('/', ':')}` : options.as;
  const context = {
    account: user ? accountOfUser(user) : undefined,
    groups: listOf(asGroup),
    where: listOf(rbacCheck).join(', '),
    warn,
  };
  const check = new RoleCheck(run.logger);
  let known: (readonly Manifest[])[] = [];

  async function refresh(signal: AbortSignal | undefined): Promise<void> {
    const read = await Promise.all(paths.map((path) => path.read(signal)));
    if (read.every((manifests, index) => manifests === known[index])) return;
    check.use(rolesAmong(read.flat(), context));
    known = read;
  }

  const areComplete = await Promise.all(paths.map((path) => path.isComplete()));
  if (!run.hasGenerator || !areComplete.includes(false)) await refresh(run.signal);
  return { check, inputs: (await Promise.all(paths.map((path) => path.watchRoots()))).flat(), refresh };
}
