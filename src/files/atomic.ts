import { randomUUID } from 'node:crypto';
import { mkdir, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { KdevproxyError } from '../errors.js';
import { systemReason } from './text.js';

/**
 * Readers see the old file or the new one, never a part. Folders are created and a symbolic link is
 * followed. Without `mode`, an existing file keeps its own.
 */
export async function writeFileAtomically(path: string, content: string, mode?: number): Promise<void> {
  const destination = await realpath(path).catch(() => path);
  const existing = await stat(destination).catch(() => undefined);
  const draft = `${destination}.${randomUUID()}.tmp`;
  try {
    // Renaming over a device such as /dev/stdout would replace it.
    if (existing && !existing.isFile()) return await writeFile(path, content);
    await mkdir(dirname(destination), { recursive: true });
    await writeFile(draft, content, { mode: mode ?? existing?.mode, flag: 'wx' });
    await rename(draft, destination);
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {});
    throw new KdevproxyError('INVALID_FILE', `cannot write ${path}: ${systemReason(cause)}`, {
      hint: 'Choose a path in a folder that you can write to.',
      cause,
    });
  }
}
