import { randomUUID } from 'node:crypto';
import { chmod, mkdir, readlink, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { codeOf, KdevproxyError } from '../errors.js';
import { ignore } from '../ignore.js';
import { systemReason } from './text.js';

const MAX_LINKS = 40;

const draftOf = (path: string) => `${path}.${randomUUID()}.tmp`;

function unwritable(path: string, cause: unknown): KdevproxyError {
  return new KdevproxyError('INVALID_FILE', `cannot write ${path}: ${systemReason(cause)}`, {
    hint: 'Choose a path in a folder that you can write to.',
    cause,
  });
}

/** Node's recursive mkdir never returns for a path under /proc. */
async function makeFolder(folder: string): Promise<void> {
  if (await stat(folder).catch(() => undefined)) return;
  await makeFolder(dirname(folder));
  await mkdir(folder).catch((error: unknown) => {
    if (codeOf(error) !== 'EEXIST') throw error;
  });
}

/** The file that a write to `path` goes to. Unlike `realpath`, it follows a link to a file that is not there yet. */
export async function followLinks(path: string): Promise<string> {
  let current = path;
  for (let links = 0; links < MAX_LINKS; links++) {
    const next = await readlink(current).catch(() => undefined);
    if (next === undefined) return current;
    current = resolve(await realpath(dirname(current)), next);
  }
  throw unwritable(path, new Error('its symbolic links form a loop'));
}

/**
 * Readers see the old file or the new one, never a part. Folders are created and a symbolic link is
 * followed. Without `mode`, an existing file keeps its own.
 */
export async function writeFileAtomically(path: string, content: string, mode?: number): Promise<void> {
  const destination = await followLinks(path);
  const existing = await stat(path).catch(() => undefined);
  const draft = draftOf(destination);
  try {
    // Renaming over a device such as /dev/stdout would replace it.
    if (existing && !existing.isFile()) return await writeFile(path, content);
    await makeFolder(dirname(destination));
    await writeFile(draft, content, { mode: mode ?? existing?.mode, flag: 'wx' });
    // The umask has narrowed the mode, which would lock others out of a shared file.
    if (existing && mode === undefined) await chmod(draft, existing.mode);
    await rename(draft, destination);
  } catch (cause) {
    await rm(draft, { force: true }).catch(ignore);
    throw unwritable(path, cause);
  }
}

/** Fails now if writing `path` would fail later. Only a real write tells that for every file system. */
export async function checkWritable(path: string): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  if (existing?.isDirectory()) throw unwritable(path, new Error('it is a folder'));
  if (existing && !existing.isFile()) return;
  const probe = draftOf(await followLinks(path));
  try {
    await makeFolder(dirname(probe));
    await writeFile(probe, '', { flag: 'wx' });
    await rm(probe);
  } catch (cause) {
    throw unwritable(path, cause);
  }
}
