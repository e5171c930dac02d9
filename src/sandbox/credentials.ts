import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { writeFileAtomically } from '../base/files/atomic.js';
import type { KeyPair } from '../base/pki/authority.js';
import { MANAGEMENT_ID } from '../cluster/rancher/cluster-id.js';
import type { Sandbox } from './sandbox.js';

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

/** The same for a controller manager. */
export const CONTROLLER_CREDENTIAL_FLAGS = [
  '--kubeconfig=controllers.json',
  '--service-account-private-key-file=accounts.key',
];

const newToken = () => randomBytes(24).toString('hex');

/** It signs ServiceAccount tokens. Secrets hold such tokens, so it lasts as long as the clusters' data. */
async function accountsKeyIn(folder: string): Promise<string> {
  const path = join(folder, 'accounts.key');
  if (!existsSync(path)) {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    await writeFileAtomically(path, privateKey.export({ type: 'sec1', format: 'pem' }).toString(), 0o600);
  }
  return readFile(path, 'utf8');
}

/** A kubeconfig in which one token is for all of the clusters. */
export function renderKubeconfig(clusters: Sandbox['clusters'], ca: string, token: string): string {
  const trust = { 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: clusters.map(({ context: name, server }) => ({ name, cluster: { server, ...trust } })),
    users: [{ name: 'sandbox', user: { token } }],
    contexts: clusters.map(({ context: name }) => ({ name, context: { cluster: name, user: 'sandbox' } })),
    'current-context': clusters.find(({ context }) => context !== MANAGEMENT_ID)?.context,
  };
  return `${JSON.stringify(kubeconfig, undefined, 2)}\n`;
}

export async function createCredentials(folder: string, stateFolder = folder): Promise<Credentials> {
  const { createAuthority } = await import('../base/pki/authority.js');
  const authority = await createAuthority('kdevproxy sandbox');
  const serving = await authority.issueServer(['127.0.0.1', 'localhost']);
  const [adminToken, controllerToken] = [newToken(), newToken()];
  const files = {
    'serving.crt': serving.cert,
    'serving.key': serving.key,
    'tokens.csv':
      `${adminToken},sandbox-admin,sandbox-admin,system:masters\n` +
      `${controllerToken},system:kube-controller-manager,controllers,system:masters\n`,
    'accounts.key': await accountsKeyIn(stateFolder),
    // `--master` gives the server.
    'controllers.json': renderKubeconfig([{ context: 'own', server: '' }], authority.cert, controllerToken),
  };
  for (const [name, content] of Object.entries(files)) {
    await writeFile(join(folder, name), content, { mode: 0o600 });
  }
  return { ca: authority.cert, serving, adminToken };
}
