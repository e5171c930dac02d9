import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { CleanupStack } from '../cleanup.js';
import { KdevproxyError } from '../errors.js';
import { systemReason } from '../files/text.js';
import { type LocalKubeconfig, removeKubeconfig, writeKubeconfig } from '../kubeconfig/local.js';
import type { ListenerOptions } from '../options/options.js';

async function privateFolder(cleanup: CleanupStack): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'kdevproxy-')).catch((cause: unknown) => {
    throw new KdevproxyError('INVALID_FILE', `cannot make a folder in ${tmpdir()}: ${systemReason(cause)}`, {
      hint: 'Set TMPDIR to a folder that you can write to.',
      cause,
    });
  });
  cleanup.defer(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/** Writes the kubeconfig for clients, and gives its absolute path. */
export async function publishKubeconfig(
  config: LocalKubeconfig,
  options: ListenerOptions,
  cleanup: CleanupStack,
): Promise<string> {
  const path = resolve(options.writeKubeconfig || join(await privateFolder(cleanup), 'kubeconfig.json'));
  await writeKubeconfig(path, config);
  // With no CA or token in it, the file would fit whatever has the port tomorrow.
  if (options.writeKubeconfig && options.secure === false) cleanup.defer(() => removeKubeconfig(path));
  return path;
}
