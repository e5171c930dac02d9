import { appendFile, readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { explain, KdevproxyError } from '../../base/errors.js';
import { checkWritable, writeFileAtomically } from '../../base/files/atomic.js';
import { type FileKind, MIB, readTextFile, systemReason } from '../../base/files/text.js';
import type { Logger } from '../../base/logger.js';
import { Turns } from '../../base/turns.js';
import type { UsedPermission } from '../../kube/permission.js';
import { HEADING, renderMarkers, renderRoles } from './render.js';

const SAVE_DELAY_MS = 500;
/** Where one of these is redirected to a file, that file has other output too and must not be replaced. */
const OPEN_DESCRIPTOR = /^\/dev\/(stdout|stderr|fd\/\d+)$/;
const GO_FILE: FileKind = { noun: 'Go file', code: 'INVALID_FILE', maxBytes: 32 * MIB };

/** The file of `--rbac-out`. */
export interface RoleFile {
  /** Saves soon, so that a crash loses little. */
  changed(): void;
  close(): Promise<void>;
}

/** The package of the folder's other files, or else the folder's name. */
async function goPackageIn(folder: string): Promise<string> {
  const sources = (await readdir(folder)).filter((name) => /(?<!_test)\.go$/.test(name));
  for (const name of sources.toSorted()) {
    const found = /^package (\w+)/m.exec(await readTextFile(join(folder, name), GO_FILE).catch(() => ''));
    if (found) return found[1]!;
  }
  return /^[a-z]\w*$/.exec(basename(folder).replaceAll('-', ''))?.[0] ?? 'rbac';
}

async function refuseGoSource(path: string): Promise<void> {
  const text = await readTextFile(path, GO_FILE);
  if (!text.trim() || text.includes(HEADING)) return;
  throw new KdevproxyError('INVALID_FILE', `--rbac-out would replace the Go source in ${path}`, {
    hint: 'Name a new file beside it, such as rbac_markers.go.',
  });
}

async function append(path: string, text: string): Promise<void> {
  await appendFile(path, text).catch((cause: unknown) => {
    const hint = 'Give --rbac-out a file.';
    throw new KdevproxyError('INVALID_FILE', `cannot write ${path}: ${systemReason(cause)}`, { hint, cause });
  });
}

/** Checks that the file can be written. It is first touched when there is something to say. */
export async function openRoleFile(
  given: string,
  permissions: () => readonly UsedPermission[],
  logger: Logger,
): Promise<RoleFile> {
  const path = resolve(given);
  const isDescriptor = OPEN_DESCRIPTOR.test(path);
  if (!isDescriptor) await checkWritable(path);
  const existing = await stat(path).catch(() => undefined);
  const isGo = path.endsWith('.go');
  if (isGo && existing?.isFile()) await refuseGoSource(path);
  const goPackage = isGo ? await goPackageIn(dirname(path)) : undefined;
  const write = isDescriptor ? append : writeFileAtomically;
  const save = () =>
    write(path, goPackage ? renderMarkers(permissions(), goPackage) : renderRoles(permissions()));

  // A pipe or a terminal would get every draft.
  let savesDrafts = !isDescriptor && (existing?.isFile() ?? true);
  let timer: NodeJS.Timeout | undefined;
  const saves = new Turns();
  function saveDraft(): void {
    timer = undefined;
    saves.take(save).catch((error: unknown) => logger.warn(explain(error)));
  }

  return {
    changed() {
      if (savesDrafts) timer ??= setTimeout(saveDraft, SAVE_DELAY_MS).unref();
    },
    async close() {
      savesDrafts = false;
      clearTimeout(timer);
      await saves.take(save);
      const count = permissions().length;
      logger.info(`wrote ${count} ${count === 1 ? 'permission' : 'permissions'} to ${given}`);
    },
  };
}
