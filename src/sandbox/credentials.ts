import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { KeyPair } from '../pki/authority.js';

/** What the front and the API servers of one sandbox share. */
export interface Credentials {
  readonly ca: string;
  readonly serving: KeyPair;
  /** Logs in to each API server as `sandbox-admin`, who may do everything. */
  readonly adminToken: string;
}

/** Names the files that `createCredentials` writes, for an API server that runs in their folder. */
export const CREDENTIAL_FLAGS = [
  '--tls-cert-file=serving.crt',
  '--tls-private-key-file=serving.key',
  '--token-auth-file=tokens.csv',
  '--service-account-key-file=accounts.key',
  '--service-account-signing-key-file=accounts.key',
];

export async function createCredentials(folder: string): Promise<Credentials> {
  const { createAuthority } = await import('../pki/authority.js');
  const authority = await createAuthority('kdevproxy sandbox');
  const serving = await authority.issueServer(['127.0.0.1', 'localhost']);
  const adminToken = randomBytes(24).toString('hex');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const files = {
    'serving.crt': serving.cert,
    'serving.key': serving.key,
    'tokens.csv': `${adminToken},sandbox-admin,sandbox-admin,system:masters\n`,
    'accounts.key': privateKey.export({ type: 'sec1', format: 'pem' }),
  };
  for (const [name, content] of Object.entries(files)) {
    await writeFile(join(folder, name), content, { mode: 0o600 });
  }
  return { ca: authority.cert, serving, adminToken };
}
