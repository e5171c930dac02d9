import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Draft, Substitute } from '../../../pod/volumes.js';
import type { Run } from '../../feature.js';

const CERTIFICATE = /cert|tls/i;

async function filesIn(folder: string): Promise<Draft[]> {
  const names = await readdir(folder);
  return Promise.all(names.map(async (path) => ({ path, content: await readFile(join(folder, path)) })));
}

async function issue(): Promise<Draft[]> {
  const { localServingFiles } = await import('../../../base/pki/authority.js');
  const pems = Object.entries(await localServingFiles('kdevproxy'));
  return pems.map(([path, pem]) => ({ path, content: Buffer.from(pem) }));
}

/**
 * A sandbox has no cert-manager to fill the Secrets of serving certificates. They get those that its
 * webhooks were registered with, or else new ones.
 */
export function sandboxCertificates(
  { isSandbox, logger }: Run,
  servingCerts: () => string | undefined,
): Substitute {
  let issued: Promise<Draft[]> | undefined;
  const told = new Set<string>();
  /** What the operator puts into these is for its Service's name, and not for this machine. */
  const wereEmpty = new Set<string>();
  return async (name, mountPath, sources) => {
    if (!isSandbox || !CERTIFICATE.test(name + mountPath)) return undefined;
    const folder = servingCerts();
    const isForWebhooks = folder !== undefined && /webhook/i.test(name + mountPath);
    if (!isForWebhooks && !wereEmpty.has(name)) {
      const stored = await sources.get('Secret', { name, optional: true }, mountPath);
      if (stored?.files.size) return undefined;
      if (stored) wereEmpty.add(name);
    }
    if (!told.has(name)) logger.info(`a certificate for this machine stands in for the Secret ${name}`);
    told.add(name);
    return folder ? filesIn(folder) : (issued ??= issue());
  };
}
